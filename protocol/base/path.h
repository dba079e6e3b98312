/* Relative paths as text: no trailing slash, and "" is the top. Pure. */
#pragma once

#include "protocol/base/strv.h"

/* The length of the directory part of `path`, without the slash; 0 at the top. */
size_t path_parent_length(const char *path);
/* The directory of an absolute path, as a new string. */
char *path_absolute_parent(const char *path);
const char *path_name(const char *path);
char *path_join(const char *directory, const char *name);
/* What follows the first component, or NULL. */
const char *path_after_first(const char *path);
/* Whether `path` is `place` or lies beneath it, on a file system that ignores case too. */
bool path_is_within_any_case(const char *path, const char *place);
/* Whether `path` is one of `directories`, or lies beneath one. */
bool path_is_within_any(const char *path, const struct strv *directories);

/* For arrays of structures that begin with a pointer to their path. An empty array may be NULL. */
int path_table_compare(const void *a, const void *b);
void path_table_sort(void *items, size_t count, size_t size);
void *path_table_find(const void *items, size_t count, size_t size, const char *path);

bool paths_contain(const struct strv *sorted, const char *path);
/* Whether `path` or a directory above it is among them. */
bool paths_cover(const struct strv *sorted, const char *path);
