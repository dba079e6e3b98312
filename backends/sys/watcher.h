/* Tells whether what was read from a directory or a file may have changed since. Whenever it cannot know (no events,
 * no watches left, a lost event, a new mount, a file system that others can write behind the kernel's back), the
 * answer is yes. One thread at a time may use a watcher. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

struct watcher;
struct inode_watch;

/* A claim to know one inode. Zero-initialised knows nothing. */
struct lease {
    struct inode_watch *watch;
    uint64_t taken_at;
};

/* All of a process's watches together take at most half of what the user may have. */
bool watch_budget_take(void);
void watch_budget_return(void);

/* What ends a lease on a directory. */
enum watch_depth {
    WATCH_NAMES,            /* an entry comes or goes */
    WATCH_NAMES_AND_WRITES, /* that, or a file in it is closed after writing */
};

/* A change of the mounts at or beneath `source` ends every lease. */
struct watcher *watcher_new(const char *source, enum watch_depth depth);
/* Takes in the kernel's events. Returns false when every lease is as valid as it was before. */
bool watcher_poll(struct watcher *watcher);
/* Every lease must have been dropped. */
void watcher_free(struct watcher *watcher);

/* Call it before reading `fd`, whose status is `status`. Replaces what `lease` held. */
void lease_take(struct watcher *watcher, struct lease *lease, int fd, const struct stat *status);
bool lease_is_valid(const struct watcher *watcher, const struct lease *lease);
void lease_drop(struct watcher *watcher, struct lease *lease);

/* The leases on all that one result was made from. Zero-initialise all but `watcher`. */
struct lease_list {
    struct watcher *watcher;
    struct lease *items;
    size_t count;
    size_t capacity;
};

/* Takes a lease on `fd` and then gives its status. A negative `fd` is returned, and ends the list's validity. Without a
 * `list`, only gives the status. */
int lease_list_add(struct lease_list *list, int fd, struct stat *ret_status);
bool lease_list_is_valid(const struct lease_list *list);
void lease_list_free(struct lease_list *list);

/* A number that changes whenever the file does. */
static inline int64_t status_stamp(const struct stat *status)
{
    uint64_t changed_ns = (uint64_t)status->st_ctim.tv_sec * 1000000000 + (uint64_t)status->st_ctim.tv_nsec;
    return (int64_t)(changed_ns ^ ((uint64_t)status->st_size << 40) ^ (status->st_ino << 20));
}
