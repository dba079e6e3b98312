/* Lists of globs under gitignore's rules: the last match wins, '!' negates, a pattern with no inner '/' matches at
 * any depth, and whatever matches a directory matches all beneath it. Paths are relative, without a trailing '/'. */
#pragma once

#include "protocol/base/error.h"
#include "protocol/base/strv.h"

struct glob_list;

/* A malformed or over-long pattern is ERROR_INVALID_PARAMS, and is named. */
int glob_list_new(const struct strv *patterns, struct glob_list **ret, struct error *err);
bool glob_list_matches(const struct glob_list *list, const char *path, bool is_directory);
void glob_list_free(struct glob_list *list);
