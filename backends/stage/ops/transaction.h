/* The operations that take changes out of a workspace, or back out of its source. Each opens the stage itself, and
 * leaves the source and the layers wholly old or wholly new. Runs as the caller; every call may wait. */
#pragma once

#include "backends/stage/ops/parts.h"

struct apply_options {
    struct change_filter filter;
    struct hunk_choice hunks;
    const char *revision; /* that was reviewed; may be NULL, like the next two */
    const char *branch;
    const char *message;
    bool dry_run;
    bool allow_sensitive;
    bool accept_unsynced;
    bool force;
};

int transaction_apply(const struct stage_spec *spec, const struct apply_options *options, struct report *out,
                      struct error *err);
/* `revision` may be NULL. */
int transaction_discard(const struct stage_spec *spec, const struct change_filter *filter, const char *revision,
                        struct report *out, struct error *err);
/* The end of that, for an open review: takes `review->dropped` out of the layers, as a step. `subject` may be NULL. */
int transaction_drop(struct review *review, enum history_kind kind, const char *subject, struct report *out,
                     struct error *err);
/* reversal.c: takes back the workspace's last apply or redo, or else its last undo. The workspace may be gone. */
int transaction_reverse(const struct stage_spec *spec, enum reversal kind, bool force, struct report *out,
                        struct error *err);

/* For the files of this module. */
/* refusals.c: why an apply must not go ahead. Each returns 0 if it may. */
int refuse_other_revision(const struct review *review, const char *revision, const char *done, struct report *report,
                          struct error *err);
int refuse_unfit(const struct review *review, const struct apply_options *options, struct report *report,
                 struct error *err);
/* `ref` names the commits. */
int refuse_contents(const char *ref, const struct contents *contents, bool allows_sensitive, struct report *report,
                    struct error *err);
int refuse_git_changes(const struct git_review *git, bool allows_sensitive, struct report *report, struct error *err);
int refuse_sensitive(const struct change_list *list, struct report *report, struct error *err);
int refuse_conflicts(const struct apply *apply, const char *done, bool force, struct report *report, struct error *err);
/* apply_run(), which reports a path that the host wrote at the last moment. */
int transaction_carry_out(struct apply *apply, struct report *report, struct error *err);
