/* Lists of globs under gitignore's rules: the last match wins, '!' negates, a pattern with no inner '/' matches at
 * any depth, and whatever matches a directory matches all beneath it. Paths are relative, without a trailing '/'.
 * As on a command line, a leading "./" is the root, and a leading '#' is an ordinary character. */
#pragma once

#include <sys/types.h>

#include "protocol/base/error.h"
#include "protocol/base/strv.h"

#define LIMIT_GLOB_BYTES 4095
#define GLOB_NONE (-1)
#define GLOB_NEGATED (-2)

struct glob_list;

/* A malformed or over-long pattern is ERROR_INVALID_PARAMS, and is named. */
int glob_list_new(const struct strv *patterns, struct glob_list **ret, struct error *err);
bool glob_list_matches(const struct glob_list *list, const char *path, bool is_directory);
/* For walks, which have seen the parents already: the index of the pattern that selects this very entry, or else
 * GLOB_NEGATED or GLOB_NONE. */
ssize_t glob_list_select(const struct glob_list *list, const char *path, bool is_directory);
/* False when no pattern can select anything strictly beneath `directory`. */
bool glob_list_reaches_beneath(const struct glob_list *list, const char *directory);
void glob_list_free(struct glob_list *list);

/* A new pattern that matches the relative `path` and nothing else. */
char *glob_for_path(const char *path);

static inline void glob_list_release(struct glob_list **list)
{
    glob_list_free(*list);
    *list = NULL;
}

#define cleanup_glob_list CLEANUP(glob_list_release)
