/* Finds the source without running git, which a project's configuration can make execute anything. */
#pragma once

#include "client/sbxctl/cli.h"

/* The directory of -C, else the enclosing git work tree, else the current directory: canonical. */
char *source_find(struct cli *cli);
/* The current directory relative to `source`, as a new string; empty at its top and outside it. */
char *source_subdirectory(const char *source);
/* What follows `source` in a path that lies within it. */
const char *source_relative(const char *source, const char *path);
/* A new string: `path`, taken from the current directory if it is relative. It need not exist. */
char *path_make_absolute(struct cli *cli, const char *path);
/* The same, but with -C taken from the source, which must be located. */
char *source_argument_path(struct cli *cli, const char *path);
