/* Takes what a workspace did to the refs of a git directory over to the host's, which may have moved too. Runs as the
 * caller. */
#pragma once

#include "backends/git/commits.h"
#include "backends/git/refs.h"

/* One version of a git directory's refs. */
struct ref_state {
    struct ref_set refs;
    struct ref_logs logs;
};

void ref_state_free(struct ref_state *state);

struct ref_merge {
    struct commit_graph *graph;
    const struct ref_state *base;
    const struct ref_state *workspace;
    const struct ref_state *host;

    /* The result. Where there is a conflict, the edits take the workspace's side. */
    struct ref_edits edits;
    struct strv conflicts; /* refs; the next runs beside it */
    struct strv reasons;
    bool head_stays; /* both sides checked something else out */
};

void ref_merge_run(struct ref_merge *merge);
void ref_merge_free(struct ref_merge *merge);
#define cleanup_ref_merge CLEANUP(ref_merge_free)

/* Adds the names that the two have differently, sorted. */
void refs_list_differences(const struct ref_set *a, const struct ref_set *b, struct strv *out);
/* Adds the commits of the entries that `log` has and `other` lacks, the newest first. */
void ref_log_list_lacking(struct ref_logs log, struct ref_logs other, struct id_list *out);
