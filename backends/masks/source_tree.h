/* The directories of a source in memory, each with the entries that a rule applies to. A refresh reads again only the
 * directories whose lease has ended. Runs as the caller. */
#pragma once

#include "backends/masks/mask_rules.h"
#include "backends/sys/watcher.h"

#define LIMIT_SOURCE_DEPTH 2048
#define LIMIT_SOURCE_ENTRIES 2000000 /* directories and masked entries together; other files do not count */

enum finding {
    FINDING_HARMLESS,
    FINDING_TRACKED, /* a preset's secret, but git has the same bytes */
    FINDING_CONCEALED,
};

/* Inode numbers; inode_set_find() needs them sorted. */
struct inode_set {
    uint64_t *items;
    size_t count;
    size_t capacity;
};

struct tree_entry {
    char *name;
    uint64_t inode; /* see inode_key() */
    mode_t type;    /* the S_IFMT bits */
    struct ruling ruling;
    enum finding finding;             /* the survey's to set */
    struct tree_directory *directory; /* NULL for anything else, and where no rule reaches */
};

struct tree_directory {
    struct lease lease;
    dev_t device;
    mode_t mode;
    bool unknown; /* it could not be listed, though a command might get in */
    bool has_git;
    char *in_other_group;       /* the name of one entry, or NULL: see `notes_groups` */
    struct tree_entry *entries; /* sorted by name */
    size_t entry_count;
    struct inode_set plain; /* the regular files that are not among the entries, for finding hard links */
};

struct source_tree {
    struct mask_rules *rules;
    struct watcher *watcher;
    struct tree_directory root;
    size_t size;              /* how many entries there are in all */
    bool fully_watched;       /* false: refresh it even when the watcher has seen nothing */
    struct inode_set secrets; /* the concealed files, as of the last survey */
    bool notes_groups;        /* it looks for entries that are the caller's, and have another of the caller's groups */
    size_t other_group_count; /* of the directories that hold one */
};

/* Returns 1 when something changed that can bear on the masks, else 0. After a failure the tree can only be freed. */
int source_tree_refresh(struct source_tree *tree, int source_fd, struct error *err);
/* The path of such an entry as a new string, or NULL. */
char *source_tree_find_other_group(const struct source_tree *tree);
void source_tree_free(struct source_tree *tree);

/* One number for a file, whatever its name. A clash between devices is unlikely, and could only mask too much. */
static inline uint64_t inode_key(dev_t device, uint64_t inode)
{
    return inode ^ (device * UINT64_C(0x9e3779b97f4a7c15));
}

void inode_set_sort(struct inode_set *set);
const uint64_t *inode_set_find(const struct inode_set *set, uint64_t inode);
/* Whether one of the directory's plain files has an inode number in `set`. */
bool tree_directory_has_any(const struct tree_directory *directory, const struct inode_set *set);

/* Appends `name` to the relative path in `path`, and returns the size to truncate it to afterwards. */
size_t path_push(struct buffer *path, const char *name);
