/* The operations that take changes out of a workspace, or back out of its source. Each opens the stage itself, and
 * leaves the source and the layers wholly old or wholly new. Runs as the caller; every call may wait. */
#pragma once

#include "backends/stage/ops/review.h"

struct apply_options {
    struct change_filter filter;
    const char *revision; /* that was reviewed; may be NULL */
    bool dry_run;
    bool allow_sensitive;
    bool accept_unsynced;
    bool force;
};

/* Zero-initialised is empty. */
struct transaction_report {
    struct summary summary;
    struct strv merged;
    struct strv warnings;
    bool is_pending; /* see stage_is_pending() */

    /* What a refusal is about. */
    struct conflict_list conflicts;
    struct strv paths;
    char *revision; /* the present one, if another was reviewed */
    bool is_unsynced;
};

void transaction_report_free(struct transaction_report *report);
#define cleanup_transaction_report CLEANUP(transaction_report_free)

int transaction_apply(const struct stage_spec *spec, const struct apply_options *options,
                      struct transaction_report *out, struct error *err);
/* `revision` may be NULL. */
int transaction_discard(const struct stage_spec *spec, const struct change_filter *filter, const char *revision,
                        struct transaction_report *out, struct error *err);
/* Takes back the workspace's last apply or redo, or else its last undo. The workspace may be gone. */
int transaction_reverse(const struct stage_spec *spec, enum reversal kind, bool force, struct transaction_report *out,
                        struct error *err);
