/* A workspace's pending changes, chosen and judged, for whoever shows or applies them. Runs as the caller. */
#pragma once

#include "backends/layers/apply/apply.h"
#include "backends/layers/changes/change_list.h"
#include "backends/layers/rewrite.h"
#include "backends/stage/stage.h"

#define LIMIT_PATHS_LISTED 1000 /* of conflicts or warnings in a result */

/* Zero-initialised is closed. */
struct review {
    struct stage stage;
    struct change_list changes; /* judged and selected */
    bool is_unjudged;           /* set beforehand by whoever needs neither `sensitive` nor `ignored` */
    char *revision;             /* of all the changes, selected or not */

    /* Filled by review_plan(). */
    struct dropped dropped[TREE_ROLE_COUNT]; /* what is to leave each tree's layers */
    struct apply apply;
};

int review_open(const struct stage_spec *spec, const struct change_filter *filter, struct review *out,
                struct error *err);
/* Lists the changes anew, from a stage that is open and whose indexes are up to date. */
int review_list(struct review *review, const struct change_filter *filter, struct error *err);
/* ERROR_CONFLICT unless `revision` is NULL or the present one. `done` says what was not: "applied". */
int review_check_revision(const struct review *review, const char *revision, const char *done, struct error *err);
/* Works out what applying the changes would do to the host. Only reads. */
int review_plan(struct review *review, struct error *err);
/* Plans, and sets each change's `conflict`. A source that cannot be examined has none: the apply will say why. */
void review_mark_conflicts(struct review *review);
void review_close(struct review *review);
#define cleanup_review CLEANUP(review_close)
