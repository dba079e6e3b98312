/* One inotify instance that watches every directory of a workspace's trees twice: on the host, and through the mount.
 * Runs as the caller. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "protocol/base/strv.h"

enum watch_side {
    SIDE_HOST,
    SIDE_VIEW,
};

/* One side of one tree. */
struct watch_root {
    enum watch_side side;
    size_t tree;
    int fd;
};

struct watches {
    int fd;                /* -1 when no instance was to be had */
    pthread_mutex_t *lock; /* guards `points` */
    void *points;          /* a tsearch(3) tree */
    long count;
};

void watches_open(struct watches *watches, pthread_mutex_t *lock);
/* Closing an instance waits for the kernel, for some milliseconds. */
void watches_close(struct watches *watches);

/* Watches the directory `path` and all beneath it. Returns false if one had to be left out. Unless it is NULL,
 * `out_touched` gets the directories whose change time is after `since_ns`. Both calls take the lock. */
bool watches_add(struct watches *watches, const struct watch_root *root, const char *path, int64_t since_ns,
                 struct strv *out_touched);
/* Stops watching the sorted `paths` and all beneath them. A watch keeps the overlay's idea of a directory alive. */
void watches_remove(struct watches *watches, const struct watch_root *root, const struct strv *paths);

/* `path` is NULL when events were lost. `mask` is inotify's. */
typedef void watch_event_fn(void *context, enum watch_side side, size_t tree, const char *path, uint32_t mask);

/* With the lock held: passes on every event that is waiting. */
void watches_read(struct watches *watches, watch_event_fn *handle, void *context);
