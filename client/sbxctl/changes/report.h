/* What the verbs say after an apply, or when there are no changes. */
#pragma once

#include "client/sbxctl/target.h"

/* On stdout: "Applied 3 changes ...", merges and warnings, from the result of workspace.apply. */
void report_apply(const struct cli *cli, struct json_object *result);
/* The source has no workspace `default`. Prints `text`, or under --json an empty result with the list `key`,
 * points to other workspaces that do hold changes, and exits. */
_Noreturn void report_nothing(struct cli *cli, const char *text, const char *key);
/* Mentions the source's other workspaces that hold changes, if there are any. */
void report_other_workspaces(struct cli *cli);
