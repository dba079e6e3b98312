/* The operations that go back in a workspace's history. Each opens the stage itself. Where they need a file that the
 * history has not kept, they refuse and name it; with `force`, they leave it as it is. Runs as the caller. */
#pragma once

#include "backends/git/pack.h"
#include "backends/stage/ops/edit.h"
#include "backends/stage/ops/span.h"

/* `point` is a checkpoint, a step or a run. */
int rewind_roll_back(const struct stage_spec *spec, const char *point, bool force, struct report *out,
                     struct error *err);

struct fork_point {
    const char *name; /* NULL: the present */
    /* The state before that run, as nearly as the history has kept it. What it lacks is added to `warnings`. */
    bool is_before;
    struct strv *warnings;
};

/* Makes the workspace `id` from that point. */
int rewind_fork(const struct stage_spec *spec, const char *id, const struct fork_point *point, bool keeps_home,
                struct error *err);
/* revert.c: takes back a step or a run, and keeps the later ones. */
int rewind_revert(const struct stage_spec *spec, const char *name, bool force, struct report *out, struct error *err);

/* For the files of this module. */
/* Opens the stage with all that was written until now in a step, and its history. */
int rewind_open(const struct stage_spec *spec, const char *action, struct stage *stage, struct span *span,
                struct error *err);
/* `report->paths` has the files that were not kept. `done` says what was not: "reverted". */
int rewind_check_unkept(struct report *report, const char *done, bool force, struct error *err);
