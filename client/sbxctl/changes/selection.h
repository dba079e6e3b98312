/* From what the user types, where they stand, to the protocol's globs, which are relative to the source. */
#pragma once

#include "client/sbxctl/target.h"

#define EXCLUDE_OPTION(cli) OPTION_LIST('x', "exclude", "GLOB", &(cli)->exclude, "Leave out what matches")
#define NO_IGNORED_OPTION(cli) OPTION_FLAG(0, "no-ignored", &(cli)->drops_ignored, "Leave out what git ignores")

#define GIT_GLOB ".git" /* every git directory, a linked one too */

#define GLOB_DETAILS \
    "Globs follow gitignore rules, as if written in the current directory: 'a.c' matches\n" \
    "at any depth below it, './a.c' and 'src/a.c' only there. Quote them for the shell."

/* New params with the open workspace, and the selection that `words` and the options make. With `anchored` the
 * words are paths: a bare name means the one here, not one at any depth. Fails for a path outside the source. */
struct json_object *selection_params(struct cli *cli, const struct strv *words, bool anchored);
/* Appends the globs that the words stand for. */
void selection_globs(struct cli *cli, const struct strv *words, bool anchored, struct strv *out);
/* Whether the word is a path that the host has. Such a word is no slip, even where it selects nothing. */
bool selection_is_on_host(const struct cli *cli, const char *word);
/* Sets `require`, so that any other word must match one of the changes that `params` are about. */
void selection_require(struct cli *cli, const struct strv *words, bool anchored, struct json_object *params);
/* Whether one of the words spells out a git directory. */
bool selection_names_git(const struct strv *words);
/* As target_open_optional(), but without a workspace it fails if an operand is not on the host. */
bool selection_open(struct cli *cli);
/* Fails if there are operands, and the `summary` of `result` shows that they selected nothing. */
void selection_check(struct cli *cli, struct json_object *result);
