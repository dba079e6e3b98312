/* What a sandbox that is built ahead of its run has taken for granted about the host's files. Its init notes each fact
 * before it acts on it. When the run comes, the worker looks at every one again; both do so as the caller. */
#pragma once

#include <stdint.h>

#include "protocol/base/buffer.h"
#include "protocol/base/strv.h"

#define LIMIT_PREMISES_BYTES (1024L * 1024)

enum premise {
    PREMISE_PLACE, /* where the path leads, or why nowhere; the mode; and for a directory, which one it is */
    PREMISE_STATE, /* that, and that nothing about the file or the directory has changed */
    PREMISE_BOUND, /* for what a mount holds on to: the place of a directory, the state of anything else */
    PREMISE_NAMES, /* the entries of a directory */
    PREMISE_TIME,  /* see premises_expire() */
};

/* Zero-initialised is empty, and ignores what it is told. */
struct premises {
    bool wanted;
    bool spoilt; /* the sandbox depends on something that cannot be checked */
    /* The tops of its overlays. An overlay remembers every directory that is walked through, so beneath these the
     * whole way to a path is a premise too. */
    struct strv overlaid;
    struct strv ways; /* noted already */
    struct buffer encoded;
};

/* `path` is absolute. */
void premises_add(struct premises *premises, enum premise kind, const char *path);
void premises_add_beneath(struct premises *premises, enum premise kind, const char *directory, const char *relative);
/* They hold no longer than until this time of monotonic_ms(). */
void premises_expire(struct premises *premises, int64_t deadline_ms);
void premises_free(struct premises *premises);

/* False also for an encoding that is empty or malformed. */
bool premises_hold(const char *encoded, size_t size);
