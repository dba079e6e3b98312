/* Keeps hard links through an apply: the first name of a staged file is written, and its other names link to that. */
#pragma once

#include "backends/changes/tree.h"

struct twin {
    struct node staged;
    char *path; /* on the host; NULL until one name is there */
    struct node written;
};

struct twins {
    struct twin *items;
    size_t count;
    size_t capacity;
};

/* A file that only gained a name is on the host already. */
void twins_gather(const struct tree *tree, struct twins *out);
/* NULL for a file with one name. */
struct twin *twins_find(const struct twins *twins, const struct node *staged);
void twin_set(struct twin *twin, const char *path, const struct node *written);
/* False where the file must be copied after all. `twin` may be NULL. */
bool twin_link(const struct twin *twin, int root_fd, mode_t mode, int dir_fd, const char *name, struct node *ret);
void twins_free(struct twins *twins);
