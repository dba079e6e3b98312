/* Turns what the rules say of a source's entries into masks. First each entry is examined, by its content and by what
 * git knows of it; then the masks are collected, with those on hard links and with whole directories as one. */
#pragma once

#include "backends/masks/source_tree.h"
#include "protocol/wire/mask_set.h"

struct survey {
    struct mask_set masks;
    struct strv warnings;
    struct lease_list leases; /* the survey holds while these do and the tree has not changed */
};

/* `out` must be freed even after a failure. */
int survey_make(struct source_tree *tree, const char *source, int source_fd, struct survey *out, struct error *err);
void survey_free(struct survey *survey);
