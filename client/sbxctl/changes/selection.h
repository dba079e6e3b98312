/* From what the user types, where they stand, to the protocol's globs, which are relative to the source. */
#pragma once

#include "client/sbxctl/target.h"

struct selection {
    struct strv include;
    struct strv exclude;
    bool anchored; /* operands are paths: a bare name means the one here, not one at any depth */
};

#define EXCLUDE_OPTION(selection) OPTION_LIST('x', "exclude", "GLOB", &(selection)->exclude, "Leave out what matches")

#define GLOB_DETAILS \
    "Globs follow gitignore rules, as if written in the current directory: 'a.c' matches\n" \
    "at any depth below it, './a.c' and 'src/a.c' only there. Quote them for the shell."

/* Sets `include` and `exclude`, after target_locate(). Fails for a path outside the source. */
int selection_set(struct cli *cli, const struct target *target, const struct selection *selection,
                  struct json_object *params);
/* Reports that the globs selected nothing, and returns the exit code. */
int selection_fail_empty(struct cli *cli, const struct selection *selection);
void selection_free(struct selection *selection);
#define cleanup_selection CLEANUP(selection_free)

/* A new glob that matches the first `length` bytes of a path in the source, all beneath it, and nothing else. */
char *glob_of_path(const char *path, size_t length);
