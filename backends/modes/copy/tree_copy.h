/* Copies a tree with several threads, keeping modes, modification times, holes and hard links. Never follows a link.
 * The tree is in use meanwhile: entries may come and go. Runs as the caller. */
#pragma once

#include <stdint.h>

#include "protocol/wire/mask_set.h"

struct tree_copy_options {
    const struct mask_set *masks; /* may be NULL; the content of a masked entry is never read */
    struct strv *skipped;         /* may be NULL; receives the paths that could not be read, or that are devices */
    const char *only;             /* NULL, or the one path to copy, with all beneath it; its directory must exist */
    void *context;
    /* May be NULL. Called now and then, by one thread at a time; a negative result, with `err` set, ends the copy. */
    int (*tick)(void *context, int64_t entries, struct error *err);
};

/* Nothing that is copied may exist in `to_fd` yet. After a failure, the caller removes what is there. */
int tree_copy(int from_fd, int to_fd, const struct tree_copy_options *options, struct error *err);
