/* The verbs. Each is defined in the file of its name, under verbs/. */
#pragma once

#include "client/sbxctl/cli.h"

extern const struct verb verb_run, verb_shell, verb_stop, verb_status, verb_diff, verb_review, verb_apply, verb_discard,
    verb_undo, verb_new, verb_ls, verb_checkpoint, verb_rollback, verb_fork, verb_export, verb_gc, verb_log, verb_show,
    verb_kill, verb_approve, verb_deny, verb_policy, verb_doctor, verb_mcp;

struct verb_group {
    const char *heading;
    const struct verb *verbs[8]; /* ends with NULL */
};

/* Ends with a NULL heading. */
extern const struct verb_group verb_groups[];

/* Shared by approve and deny. Returns the exit code. */
int approval_decide(struct cli *cli, const char *id, bool allow);
