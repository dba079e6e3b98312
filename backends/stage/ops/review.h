/* A workspace's changes, chosen and judged, for whoever shows or applies them. Runs as the caller. */
#pragma once

#include "backends/layers/changes/git_review.h"
#include "backends/layers/rewrite.h"
#include "backends/stage/ops/report.h"
#include "backends/stage/ops/span.h"

/* Zero-initialised is closed. */
struct review {
    struct stage stage;
    struct span span; /* open if the changes are those of a span */
    struct change_list changes;
    char *revision; /* of all the changes, selected or not */

    /* Filled by review_judge(). */
    struct sensitivity sensitivity;
    struct glob_list *excluded;
    struct git_inquiry inquiry;
    enum object_check object_check;
    int64_t listed_ns; /* a command can set a file's other times, but not make its change time earlier than this */
    bool selects_all;
    struct git_review git; /* by review_git() */

    /* Filled by review_plan(). */
    struct dropped dropped[TREE_ROLE_COUNT]; /* what is to leave each tree's layers */
    struct apply apply;
};

/* Which changes are meant. Zero-initialised means the pending ones. */
struct review_scope {
    const char *step; /* or a run; otherwise the next two count */
    struct point_name from;
    struct point_name to;
};

/* Opens the stage, and lists the changes. `scope` may be NULL. */
int review_open(const struct stage_spec *spec, const struct review_scope *scope, struct review *out, struct error *err);
/* Lists the pending changes anew, from a stage that is open and whose indexes are up to date. */
void review_list(struct review *review, bool takes_revision);
/* Says which are sensitive and which are ignored, and keeps those that the filter selects. */
int review_judge(struct review *review, const struct change_filter *filter, struct error *err);
/* After that: finds out what the pending ones in git directories mean. */
void review_git(struct review *review);
/* ERROR_CONFLICT unless `revision` is NULL or the present one. `done` says what was not: "applied". */
int review_check_revision(const struct review *review, const char *revision, const char *done, struct error *err);
/* Works out what applying the changes would do to the host. Only reads. `parts` may be NULL. */
int review_plan(struct review *review, const struct parts *parts, struct error *err);
/* Plans, and sets each change's `conflict`. A source that cannot be examined has none: the apply will say why. */
void review_mark_conflicts(struct review *review);
void review_close(struct review *review);
#define cleanup_review CLEANUP(review_close)
