/* Paths on the host with their links resolved, whether or not they exist. Runs as the caller. */
#pragma once

#include <sys/types.h>

#include "protocol/base/buffer.h"
#include "protocol/base/strv.h"

#define LIMIT_LINKS_IN_A_PATH 40

/* Resolves the absolute `path` as far as it exists, and adds the rest as it is spelled. Links under /proc, which
 * depend on who asks, are not followed. It is quicker for a path in the resolved directory `known`.
 * `steps` gets each entry that was passed on the way, and `links` each link. Each of the three may be NULL. */
int host_path_resolve(const char *known, const char *path, struct strv *steps, struct strv *links, char **ret);
/* The S_IFMT bits of what is at `path`, which is not followed; 0 for nothing. */
mode_t host_path_type(const char *path);
/* Appends a regular file, through any links; -EINVAL for anything else, which is neither opened nor waited on. */
int host_file_read(const char *path, size_t limit, struct buffer *out);
