/* Changes a workspace's pending work from outside. The new entries are gathered in a loose layer, and the workspace is
 * then switched to that layer over its present ones, as a rollback switches it to a checkpoint's. Runs as the caller.
 */
#pragma once

#include "backends/stage/history.h"
#include "backends/stage/ops/report.h"

struct edited_path {
    char *path;
    struct entry entry;
};

/* Zero-initialise all but `stage`. */
struct edit {
    struct stage *stage;
    struct layer *layers[TREE_ROLE_COUNT];
    struct {
        struct edited_path *items;
        size_t count;
        size_t capacity;
    } paths[TREE_ROLE_COUNT];
};

/* What a path is to hold. */
struct new_version {
    struct entry entry;           /* its `staged` needs only a mode and a time, unless the content comes from `fd` */
    const struct buffer *content; /* of a file or a link; or NULL, and then */
    int fd;                       /* this has it */
    struct buffer base;           /* the content of the entry's base, if `has_base` */
    bool has_base;
};

void new_version_free(struct new_version *version);
#define cleanup_new_version CLEANUP(new_version_free)
/* Makes what the host has at the path the version's base; in a snapshot with `as_seen`, what that has. */
void new_version_base_on_host(struct new_version *version, const struct tree *tree, const char *path, bool as_seen);

/* Each path is given once. A version that is its base makes no change. */
int edit_put(struct edit *edit, size_t tree, const char *path, const struct new_version *version, struct error *err);
/* The host's version is to show through again. */
void edit_drop(struct edit *edit, size_t tree, const char *path);
/* Names in `out` the edit's layers over those of `beneath`, which hold the present state. */
int edit_finish(struct edit *edit, const struct checkpoint *beneath, struct checkpoint *out, struct error *err);
/* Makes it the workspace's state, and a step. `subject` may be NULL. */
int edit_commit(struct edit *edit, enum history_kind kind, const char *subject, struct report *report,
                struct error *err);
void edit_free(struct edit *edit);
#define cleanup_edit CLEANUP(edit_free)

/* What edit_commit() does with the layers: swaps them in, or under live processes goes through the mount. `step` names
 * the paths that may differ. */
int stage_switch(struct stage *stage, const struct checkpoint *layers, struct history_edit *step,
                 enum history_kind kind, const char *subject, struct report *report, struct error *err);
