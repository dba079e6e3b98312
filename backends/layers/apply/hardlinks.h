/* Keeps hard links through an apply: the first name of a staged file is written, and its other names link to that. */
#pragma once

#include "backends/layers/tree.h"

struct hardlink {
    struct node staged;
    char *path; /* on the host; NULL until one name is there */
    struct node written;
    const char *eldest; /* a name under which the host has an earlier version, or NULL; borrowed */
};

struct hardlinks {
    struct hardlink *items;
    size_t count;
    size_t capacity;
};

/* A file that only gained a name is on the host already. */
void hardlinks_gather(const struct tree *tree, struct hardlinks *out);
/* NULL for a file with one name. */
struct hardlink *hardlinks_find(const struct hardlinks *hardlinks, const struct node *staged);
void hardlink_set(struct hardlink *hardlink, const char *path, const struct node *written);
/* False where the file must be copied after all. `hardlink` may be NULL. */
bool hardlink_link(const struct hardlink *hardlink, int root_fd, mode_t mode, int dir_fd, const char *name,
                   struct node *ret);
void hardlinks_free(struct hardlinks *hardlinks);
