/* The paths of one source that a policy masks or protects at one moment. */
#pragma once

#include <sys/types.h>

#include "protocol/base/pass.h"
#include "protocol/policy/policy.h"

#define LIMIT_MASKS 100000

struct mask {
    char *path;          /* relative to the source */
    enum mask_mode mode; /* filesystem.protect gives MASK_READONLY */
    mode_t file_mode;    /* the real entry's type; for a stand-in, its permissions too */
    int64_t stamp;       /* changes when the stand-in or a mirrored parent would, and with it the set's encoding */
};

/* Sorted by path; zero-initialised is empty. Masks lie beneath one another only under MASK_READONLY. */
struct mask_set {
    struct mask *items;
    size_t count;
    size_t capacity;
    /* For git_quiet.h: each index that tracks a masked file, and the top of its work tree. */
    struct strv git_indexes;
    struct strv git_tops;
};

/* Copies the path. mask_set_sort() must follow unless the paths came in order. */
void mask_set_add(struct mask_set *set, const struct mask *mask);
void mask_set_sort(struct mask_set *set);
struct mask_set mask_set_copy(const struct mask_set *set);

/* The mask on `path` or on a directory above it, or NULL. One that conceals wins over MASK_READONLY. */
const struct mask *mask_set_find(const struct mask_set *set, const char *path);
/* Whether that mask is there, and is not MASK_READONLY. */
bool mask_set_conceals(const struct mask_set *set, const char *path);
/* A mask strictly beneath `directory`, or NULL. */
const struct mask *mask_set_find_beneath(const struct mask_set *set, const char *directory);
/* Whether both mask the same paths in the same modes. */
bool mask_set_same_paths(const struct mask_set *a, const struct mask_set *b);

/* Mode copy stores this encoding. */
void pass_mask_set(struct pass pass, struct mask_set *set);
void mask_set_free(struct mask_set *set);

#define cleanup_mask_set CLEANUP(mask_set_free)

/* Fills the empty directory `layer_fd` with an overlay layer that, laid over the source, gives every mask but
 * MASK_READONLY: whiteouts, stand-ins, marked git indexes, and parents that mirror the source's. */
int mask_layer_build(const struct mask_set *set, int source_fd, int layer_fd, struct error *err);
/* Creates what stands in for the entry as `name` in `dir_fd`. A mount cannot make a name vanish, so MASK_HIDE reads as
 * MASK_EMPTY here. */
int mask_stand_in_create(const struct mask *mask, int source_fd, int dir_fd, const char *name, struct error *err);
