/* From what the user types, where they stand, to the protocol's globs, which are relative to the source. */
#pragma once

#include "client/sbxctl/target.h"

#define EXCLUDE_OPTION(cli) OPTION_LIST('x', "exclude", "GLOB", &(cli)->exclude, "Leave out what matches")
#define NO_IGNORED_OPTION(cli) OPTION_FLAG(0, "no-ignored", &(cli)->drops_ignored, "Leave out what git ignores")

#define GLOB_DETAILS \
    "Globs follow gitignore rules, as if written in the current directory: 'a.c' matches\n" \
    "at any depth below it, './a.c' and 'src/a.c' only there. Quote them for the shell."

/* New params with the open workspace, and the selection that `words` and the options make. With `anchored` the
 * words are paths: a bare name means the one here, not one at any depth. Fails for a path outside the source. */
struct json_object *selection_params(struct cli *cli, const struct strv *words, bool anchored);
/* Fails if there are operands, and the `summary` of `result` shows that they selected nothing. */
void selection_check(struct cli *cli, struct json_object *result);
