/* Copies a tree with several threads, keeping modes, modification times, holes, hard links, and the outlines of files'
 * attributes (file_access.h). Never follows a link. The tree is in use meanwhile: entries may come and go. Runs as the
 * caller. */
#pragma once

#include "backends/layers/fs/progress.h"
#include "protocol/wire/mask_set.h"

/* One set-up, under one deadline. */
struct setup_clock {
    const struct progress *progress;
    struct strv *warnings; /* of what was unreadable or a device, and so is left out */
    int64_t timeout_ms;    /* 0 is none */
    int64_t started_ms;
    const char *phase;
    int64_t total; /* 0 while unknown */
    int64_t done;
};

/* Reports progress; fails when the time is up or the client has gone. */
int setup_clock_tick(struct setup_clock *clock, int64_t done, struct error *err);

/* Each may be NULL. */
struct tree_copy_options {
    struct setup_clock *clock;
    const struct mask_set *masks; /* the content of a masked entry is never read */
    const char *only;             /* the one path to copy, with all beneath it; its directory must exist */
    bool is_layer;                /* of an overlay: its whiteouts and opaque directories stay so */
    const int *host_fd;           /* the tree whose default ACLs the directories get */
};

/* Nothing that is copied may exist in `to_fd` yet. After a failure, the caller removes what is there. */
int tree_copy(int from_fd, int to_fd, const struct tree_copy_options *options, struct error *err);
