/* A layer is a directory of files, an index that says what each path was and is, and the saved content of bases. The
 * index is sorted and mapped, so a look-up costs the same in a layer of any size. A large index is amended through a
 * small second one, so an update costs what changed. Runs as the caller. */
#pragma once

#include "backends/layers/fs/files.h"
#include "protocol/base/error.h"

#define STORE_FORMAT 2
#define NOT_SAVED (-1)
/* The base of a text is saved up to LIMIT_MERGE_BYTES, and that of git's index or refs up to this. */
#define LIMIT_GIT_BASE_BYTES (64L * 1024 * 1024)
/* After its last scan, a top layer with more entries is frozen, which spares reading its files for their digests. */
#define FREEZE_ENTRIES 128

enum entry_flag {
    ENTRY_BASE_UNKNOWN = 1 << 0, /* the host changed the path, and the writer may not have seen that */
    ENTRY_COVERS = 1 << 1,       /* hides all that lower layers hold beneath it; those paths have entries */
    ENTRY_MASKED = 1 << 2,       /* was masked when it was written */
    /* No change, but the host's version as a live mount shows it: carried in, or applied. It goes before the next
     * mount. */
    ENTRY_MIRROR = 1 << 3,
    ENTRY_MERGED = 1 << 4,   /* the staged file has the host's edits merged in */
    ENTRY_REMOVED = 1 << 5,  /* only in amendments: the layer no longer has the path */
    ENTRY_BORROWED = 1 << 6, /* a mirror with no file of its own: a frozen layer has that */
    /* Even if it is no change, the workspace keeps this version, whatever the host does: see stage/checkout.h. */
    ENTRY_RETAINED = 1 << 7,
    ENTRY_UNRESOLVED = 1 << 8, /* the file was given conflict markers, and may still have them */
};

/* Stored as it is. */
struct entry {
    struct node staged;
    struct node base;
    uint64_t stamp;   /* names the staged content; 0 when that is the base's, or there is none */
    int64_t since_ns; /* when the run that first changed the path began */
    int64_t saved_at; /* where the base's content starts among the layer's bases, or NOT_SAVED */
    uint32_t path_at;
    uint32_t flags;
};

bool entry_is_change(const struct entry *entry);

/* For content that no scan has found. */
static inline uint64_t entry_new_stamp(void)
{
    return (uint64_t)arc4random() << 32 | arc4random() | 1;
}

static inline bool entry_is_kept(const struct entry *entry)
{
    return entry_is_change(entry) || entry->flags & ENTRY_RETAINED;
}

/* Whether a change that the policy holds back is worth keeping. A deletion is not, nor is a write over a mask. */
static inline bool entry_is_work(const struct entry *entry)
{
    return node_exists(&entry->staged) && !(entry->flags & ENTRY_MASKED);
}

/* Where layers live: their files, and their indexes and bases. The two differ for a layer in memory. */
struct layer_dirs {
    int files_fd;
    int records_fd;
};

struct layer {
    char *name;
    struct layer_dirs layer_dirs;
    int files_fd; /* opened on first use, like the next */
    int bases_fd;
    int64_t bases_size;
    struct buffer unwritten_bases; /* the end of the bases; written in large pieces */
    bool damaged;                  /* its index is unreadable, and it looks empty */
    /* Saved from a live workspace. Its deletions are only in its index, so it must be rewritten before a mount. */
    bool is_loose;

    /* Amendments that override the members below; NULL if there are none. Code that reads `entries` or `count` itself
     * calls layer_fold() first. */
    struct layer *recent;
    uint64_t serial; /* names this index, so that amendments to an earlier one are ignored */
    bool is_written; /* this index, its amendments aside */

    const struct entry *entries;
    size_t count;
    /* Entries that only hide the host's version: the masked ones, and those that are no change and lead to none. */
    const uint32_t *idle;
    size_t idle_count;
    int64_t bytes;
    const char *paths;
    size_t paths_size;

    struct buffer index; /* mapped where its capacity is 0 */
};

/* A layer without an index is empty. */
int layer_open(struct layer_dirs layer_dirs, const char *name, struct layer **ret, struct error *err);
void layer_release(struct layer **pointer);
#define cleanup_layer CLEANUP(layer_release)
int layer_remove(struct layer_dirs layer_dirs, const char *name);

const char *layer_path(const struct layer *layer, const struct entry *entry);
const struct entry *layer_find(const struct layer *layer, const char *path);

/* Goes through a layer's entries, as amended, in the order of their paths. */
struct layer_pass {
    const struct layer *layer;
    size_t at;
    size_t recent_at;
    bool shows_removals;
};

/* Begins at the first entry whose path is not less than `path`. */
struct layer_pass layer_pass_from(const struct layer *layer, const char *path);
/* The entry at which the pass stands, or NULL at the end. */
const struct entry *layer_pass_peek(struct layer_pass *pass);
const struct entry *layer_pass_next(struct layer_pass *pass);

/* The size of the files that only mirror the host's. */
int64_t layer_mirror_bytes(const struct layer *layer);

/* Borrowed; or a negative errno. */
int layer_files(struct layer *layer);

/* Both return the entry's `saved_at`; without room for it, a base is not saved and cannot be merged. */
int64_t layer_save_base(struct layer *layer, const struct buffer *content);
int64_t layer_adopt_base(struct layer *layer, struct layer *from, const struct entry *entry);
int layer_read_base(struct layer *layer, const struct entry *entry, struct buffer *out);

/* The next index of a layer. Entries come in the order of their paths. */
struct index_draft {
    struct buffer entries;
    struct buffer paths;
};

void index_draft_add(struct index_draft *draft, const char *path, const struct entry *entry);
void index_draft_free(struct index_draft *draft);
#define cleanup_index_draft CLEANUP(index_draft_free)

/* A layer that is stored nowhere. Uses the draft up, and takes `files_fd`, which may be -1. */
struct layer *layer_in_memory(struct index_draft *draft, int files_fd);

/* The next four change the index in memory, after which no entry or path from it is valid. */
/* Makes the draft the whole index, using it up. Returns false if that was empty and stays so. */
bool layer_adopt(struct layer *layer, struct index_draft *draft);
/* Adds, replaces and removes the draft's entries, and leaves the others. Returns whether anything changed. */
bool layer_amend(struct layer *layer, const struct index_draft *draft);
bool layer_amend_one(struct layer *layer, const char *path, const struct entry *entry);
void layer_fold(struct layer *layer);

int layer_write(struct layer *layer, bool durable, struct error *err);
/* Stores the index beside the one in force, until layer_conclude_proposal() adopts or drops it. */
int layer_write_proposal(struct layer *layer, struct error *err);
int layer_conclude_proposal(struct layer_dirs layer_dirs, const char *name, bool adopt);
/* Gives the stored index a second name, under which layer_open() finds it as it is now. */
int layer_link_index(const struct layer *layer, int dir_fd, const char *name);
void layer_unlink_index(int dir_fd, const char *name);
