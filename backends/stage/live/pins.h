/* The names in one tree that programs in the workspace watch with inotify. A watch is on an inode, and an overlay that
 * has forgotten a name may give it another inode next time, which leaves the watcher deaf. So the keeper holds each
 * such name open. Runs as the caller. */
#pragma once

#include "backends/masks/source_tree.h"
#include "protocol/wire/mount_requests.h"

/* Beyond this, or a quarter of the worker's descriptors, a name is known to be watched but is not held. */
#define LIMIT_PINS 50000

struct pin {
    char *path;
    uint64_t inode;
    int fd;
};

/* Zero-initialised is empty. */
struct pins {
    struct pin *items; /* sorted by path */
    size_t count;
    size_t capacity;
    struct strv former;      /* were watched lately, and so are the first place to look for a new watch */
    struct inode_set sought; /* the inodes of the last update, found or not */
};

/* Pins what the census has of this tree, and lets go of the rest. */
void pins_update(struct pins *pins, int view_fd, const struct census *census, size_t tree);
/* A name that the host has deleted is in no listing, so the next update looks for a watch on it by name. */
void pins_suggest(struct pins *pins, const char *path);
bool pins_have(const struct pins *pins, const char *path);
/* Whether a change to the path concerns a watch: on itself, or on its directory. */
bool pins_concern(const struct pins *pins, const char *path);
/* Lets go of the sorted `paths` and all beneath them, until an update finds them again. */
void pins_release(struct pins *pins, const struct strv *paths);
void pins_free(struct pins *pins);
