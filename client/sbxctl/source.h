/* Finds the source without running git, which a project's configuration can make execute anything. */
#pragma once

#include "protocol/base/error.h"

/* `directory` if it is not NULL, else the enclosing git work tree, else the current directory: canonical. */
int source_find(const char *directory, char **ret, struct error *err);
/* The current directory relative to `source`, as a new string; empty at its top and outside it. */
char *source_subdirectory(const char *source);
/* What follows `source` in a path that lies within it. */
const char *source_relative(const char *source, const char *path);
/* A new string: `path`, taken from the current directory if it is relative. It need not exist. */
int path_make_absolute(const char *path, char **ret, struct error *err);
