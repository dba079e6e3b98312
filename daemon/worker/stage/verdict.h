/* Plans the apply of chosen changes, and puts what stands in its way into JSON. */
#pragma once

#include "backends/layers/apply.h"
#include "backends/layers/rewrite.h"
#include "daemon/worker/stage/review.h"

#define LIMIT_PATHS_LISTED 1000 /* in workspace.changes */
#define LIMIT_PATHS_IN_ERROR 50000

/* What leaves each tree's layers. */
struct settled {
    struct dropped trees[LIMIT_STAGE_TREES];
};

void settled_free(struct settled *settled);
#define cleanup_settled CLEANUP(settled_free)

/* Fills `settled` and the plans of `apply` from the review's changes. */
int verdict_plan(const struct review *review, struct settled *settled, struct apply *apply, struct error *err);
/* Sets `conflicts`, to at most `limit` of them, and adds their paths to `paths` unless that is NULL. Returns how many
 * there are. */
size_t json_set_conflicts(struct json_object *object, const struct apply *apply, size_t limit, struct strv *paths);
/* ERROR_CONFLICT, with the details, if the plans have any. With `force`, only locked files count. */
int verdict_refuse_conflicts(struct job *job, struct apply *apply, bool force, struct error *err);
