/* What the verbs say when changes have been settled, or when there are none. */
#pragma once

#include "client/sbxctl/target.h"

/* On stdout: "Applied 3 changes ...", merges and warnings, from the result of workspace.apply. */
void settle_report_apply(const struct target *target, struct json_object *result);
/* The source has no workspace `default`. Prints `text`, or under --json an empty result with the list `key`, and
 * points to other workspaces that do hold changes. Returns the exit code. */
int settle_report_nothing(struct cli *cli, const struct target *target, const char *text, const char *key);
/* Mentions the source's other workspaces that hold changes, if there are any. */
void settle_mention_others(struct cli *cli, const struct target *target);
