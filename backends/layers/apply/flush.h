/* Gets a set of paths to the disk: one by one while they are few, so that a small apply does not wait for what others
 * have written, and else with their whole file system. */
#pragma once

#include "protocol/base/strv.h"

struct flush {
    int root_fd;
    struct strv paths;
    bool whole;
};

/* A file, or a directory whose entries changed. */
void flush_add(struct flush *flush, const char *path);
/* The directory that holds `path`. */
void flush_add_parent(struct flush *flush, const char *path);
/* Leaves the set empty. */
int flush_run(struct flush *flush);
