/* What a sandbox that is built ahead of its run has taken for granted about the host's files. Its init notes each fact
 * before it acts on it. When the run comes, the worker looks at every one again; both do so as the caller. */
#pragma once

#include <stdbool.h>

#include "protocol/base/buffer.h"

#define LIMIT_PREMISES_BYTES (1024L * 1024)

enum premise {
    PREMISE_PLACE, /* where the path leads, or why nowhere; the mode; and for a directory, which one it is */
    PREMISE_STATE, /* that, and that nothing about the file or the directory has changed */
    PREMISE_BOUND, /* for what a mount holds on to: the place of a directory, the state of anything else */
    PREMISE_NAMES, /* the entries of a directory */
};

/* Zero-initialised is empty, and ignores what it is told. */
struct premises {
    bool wanted;
    bool spoilt; /* the sandbox depends on something that cannot be checked */
    struct buffer encoded;
};

/* `path` is absolute. */
void premises_add(struct premises *premises, enum premise kind, const char *path);
void premises_add_beneath(struct premises *premises, enum premise kind, const char *directory, const char *relative);
/* False also for an encoding that is empty or malformed. */
bool premises_hold(const char *encoded, size_t size);
