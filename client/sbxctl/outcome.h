/* How a run ended: as an exit code, and in words. */
#pragma once

#include "client/sbxctl/format.h"
#include "client/sbxctl/print.h"

int outcome_exit_code(struct json_object *run);
/* "exit 0", "killed by SIGTERM", "timed out" */
struct phrase outcome_phrase(struct json_object *run);
enum style outcome_style(struct json_object *run);
void outcome_print_denial(FILE *out, struct json_object *denial);
/* The first of them. */
void outcome_print_denials(FILE *out, struct json_object *run);
