/* The verbs, which are defined under verbs/ and in mcp/server.c, and what each of them is written with. */
#pragma once

#include "client/sbxctl/format.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/target.h"

extern const struct verb verb_run, verb_shell, verb_why, verb_stop, verb_status, verb_diff, verb_review, verb_apply,
    verb_resolve, verb_history, verb_revert, verb_discard, verb_undo, verb_redo, verb_new, verb_ls, verb_checkpoint,
    verb_rollback, verb_fork, verb_export, verb_gc, verb_log, verb_show, verb_kill, verb_approve, verb_deny,
    verb_policy, verb_doctor, verb_mcp;

struct verb_group {
    const char *heading;
    const struct verb *verbs[9]; /* ends with NULL */
};

/* Ends with a NULL heading. */
extern const struct verb_group verb_groups[];
