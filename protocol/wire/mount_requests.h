/* What may be asked of the process that holds a workspace's mounts (daemon/launcher/mount_helper.c), in messages of
 * message.h. It answers each request with the same type, or with MOUNT_FAILED and an errno. */
#pragma once

#include "protocol/base/pass.h"
#include "protocol/wire/message.h"

#define LIMIT_CENSUS_PROCESSES 4096
#define LIMIT_CENSUS_PATHS 4096     /* held by one process */
#define LIMIT_CENSUS_WATCHES 500000 /* in all */

enum mount_request {
    /* Comes first. A strv: the path at which sandboxes see each tree. The answer's fds are the trees' roots. */
    MOUNT_OPEN_TREES = 300,
    /* Makes the trees forget the names that they have looked up, but for those that are in use. */
    MOUNT_FORGET_NAMES,
    /* An int: whether to give details. The answer is a census. */
    MOUNT_TAKE_CENSUS,
    MOUNT_FAILED,
};

/* A process of the workspace. The counters include the children that it has waited for. */
struct resident {
    int64_t pid;
    int64_t started;       /* in clock ticks since boot */
    int64_t command_began; /* in microseconds since boot: see command_mark.h */
    int64_t disk_bytes;    /* written to files on a disk; -1 if it does not let anybody see */
    int64_t any_bytes;     /* written to anything */
    int64_t child_faults;  /* changes whenever a child of its has ended */
    char *name;
    struct strv held; /* a detail: the absolute paths in the trees that it has open, runs, or stands in */
};

/* Zero-initialised is empty. */
struct census {
    struct resident *residents; /* sorted by pid */
    size_t count;
    size_t capacity;
    bool is_partial; /* a limit was reached */

    /* Details. */
    struct strv mount_points; /* absolute paths in the trees that a sandbox has mounted something on */
    struct buffer watches;    /* a struct census_watch for each inotify watch on the trees */
};

struct census_watch {
    int64_t pid;
    uint64_t tree;
    uint64_t inode;
};

struct resident *census_add(struct census *census);
const struct resident *census_find(const struct census *census, int64_t pid);
/* The next process after `last`, which may be NULL, that holds `path` or something beneath it; or NULL. */
const struct resident *census_find_holder(const struct census *census, const char *path, const struct resident *last);
bool census_has_mount_within(const struct census *census, const char *path);
void pass_census(struct pass pass, struct census *census);
void census_free(struct census *census);
#define cleanup_census CLEANUP(census_free)

/* The worker's requests. Each waits for the answer, and returns a negative errno. */
int mount_helper_open_trees(int helper_fd, const struct strv *paths, struct fd_list *out);
int mount_helper_forget_names(int helper_fd);
int mount_helper_take_census(int helper_fd, bool with_details, struct census *out);
