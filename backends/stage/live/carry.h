/* Changes single paths of a live workspace through its mount, so that processes see the change as they would on any
 * file system, and records each in the top layer's index. Commands go on writing meanwhile: a file is exchanged first
 * and examined afterwards, and goes back if somebody was at work in it. Runs as the caller.
 *
 * Every call may change the index, so none takes a path or an entry that points into it. Errors are negative errno:
 * -ETXTBSY for a file that is open for writing, and -EAGAIN for one that either side has just changed. */
#pragma once

#include "backends/stage/stage.h"

struct carrier {
    struct stage *stage;
    struct tree *tree;
    int view_fd;
    const struct strv *mount_points; /* sorted and absolute; removing one would undo a mask, and is -EBUSY */
    bool overrules;                  /* what commands have written or hold open: the user has asked for that */
    int scratch_fd;
    int intents_fd;
    bool has_amended;
};

struct carrier carrier_start(struct stage *stage, size_t index, int view_fd, const struct strv *mount_points);
/* Stores the index, whatever the `result` of the work. Returns the first failure. */
int carrier_finish(struct carrier *carrier, int result, struct error *err);

/* A file or link to put into the workspace. */
struct cargo {
    struct node node;
    int fd;                       /* of its content; or -1, and then */
    const struct buffer *content; /* this is */
    /* Its entry, but for `staged`. With ENTRY_MIRROR and no digest in the base, that is taken from the copy. */
    struct entry entry;
    bool keeps_inode;  /* the host wrote its file in place, so whoever has the old one open is to see the new bytes */
    bool is_bound;     /* a sandbox has a read-only mount on it, which replacing it would undo */
    bool is_announced; /* somebody watches it */
};

int carry_file(struct carrier *carrier, const char *path, const struct cargo *cargo);
/* Makes the directory, or gives it the mode of `entry->staged`. */
int carry_directory(struct carrier *carrier, const char *path, const struct entry *entry);
/* Removes the path with all beneath it. `entry` records a deletion; with NULL, the host has no such path either. */
int carry_removal(struct carrier *carrier, const char *path, const struct entry *entry);

/* Puts a whiteout over a name that the layers do not have, or with `hides` false takes that away again. This leaves the
 * overlay's cache behind, so it must forget its names afterwards. */
int carry_screen(struct carrier *carrier, const char *path, bool hides);

/* Two events for watchers, about what the workspace shows rightly already. */
int carry_news_of_removal(struct carrier *carrier, const char *path, bool was_directory);
int carry_news_of_directory(struct carrier *carrier, const char *path);

/* Changes an entry and no file. */
void carry_entry(struct carrier *carrier, const char *path, const struct entry *entry);
