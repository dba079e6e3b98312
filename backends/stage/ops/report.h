/* What an operation on a workspace's changes has done, or why it refused. */
#pragma once

#include "backends/layers/apply/apply.h"
#include "backends/layers/changes/change_list.h"

#define LIMIT_PATHS_LISTED 1000 /* of conflicts or warnings in a result */
#define LIMIT_PATHS_IN_ERROR 50000

/* Zero-initialised is empty. */
struct report {
    struct summary summary;
    struct strv merged;
    struct strv warnings;
    bool is_pending; /* see stage_is_pending() */
    int64_t step;    /* that it has added to the history, or 0 */
    char *commit;    /* of the branch that it has made, or NULL */

    /* What a refusal is about. */
    struct conflict_list conflicts;
    struct strv paths;
    char *revision; /* the present one, if another was reviewed */
    bool is_unsynced;
};

/* Raises ERROR_CONFLICT for the report's conflicts, of which there must be one. `done` says what was not: "applied". */
int report_refuse_conflicts(struct report *report, const char *done, struct error *err);
/* Names the first of the paths, and counts the rest. A new string. */
char *report_name_paths(const struct strv *paths);
void report_free(struct report *report);
#define cleanup_report CLEANUP(report_free)
