/* Searches directories outside the source for secrets, sockets and FIFOs. The rules are the source's (backends/masks);
 * under the home's dot-entries, files of settings are also read for passwords and tokens.
 *
 * A search goes breadth first, so what a limit leaves out is the deepest. What it has read is kept and watched: while
 * nothing changes, another search costs one poll, and after a change only the changed directories are read again. Runs
 * as the caller, on any thread. */
#pragma once

#include "protocol/policy/policy.h"
#include "protocol/wire/view.h"

/* For one search. */
#define LIMIT_SEARCH_DIRECTORIES 16384
#define LIMIT_SEARCH_UNWATCHED 256 /* directories that cannot be watched, and so are read for every run */
#define LIMIT_SEARCH_NAMES 1000000
#define LIMIT_SEARCH_FILES 16384 /* whose content is read */
#define LIMIT_SEARCH_FINDINGS 8192
#define LIMIT_SEARCH_DEPTH 64

enum search_scope {
    SEARCH_HOME,       /* what the view borrows, and the dot-entries that it makes writable */
    SEARCH_READ_PATHS, /* what it shows for filesystem.read */
};

struct search_request {
    enum search_scope scope;
    enum policy_preset preset;
    const char *home; /* may be NULL */
    const struct view *view;
    const struct strv *roots;
};

/* Adds a VIEW_HIDDEN entry for each finding, and to `unsearched` each root that was not searched to its end. */
void search_run(const struct search_request *request, struct view *out);
