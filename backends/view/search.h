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
#define LIMIT_SEARCH_LINKS 1024 /* among the settings, that are reported */
#define LIMIT_SEARCH_ROOTS 2048
#define LIMIT_SEARCH_DEPTH 64

enum search_scope {
    SEARCH_HOME,       /* what the view borrows, and the dot-entries that it makes writable */
    SEARCH_READ_PATHS, /* what it shows for filesystem.read */
    SEARCH_REACHED,    /* what links, variables and tools lead to; a root may be a file, and may be a secret itself */
};

struct place {
    char *path;
    char *alias; /* the entry among the home's settings that it stands for, or NULL */
    mode_t type;
    enum view_reason reason; /* of a finding: why it is to be hidden; or REASON_LINK */
};

struct places {
    struct place *items;
    size_t count;
    size_t capacity;
};

/* Copies the strings. */
void places_add(struct places *places, const struct place *place);
void places_free(struct places *places);
#define cleanup_places CLEANUP(places_free)
#define PLACES_EACH(each, list) \
    for (const struct place *each = (list)->items; each && each < (list)->items + (list)->count; each++)

struct search_request {
    enum search_scope scope;
    int round; /* of the searches of one scope for one view: each has a cache of its own */
    enum policy_preset preset;
    const char *home; /* may be NULL */
    const struct view *view;
    const struct places *roots;
};

/* Appends the findings, among them the links in the home's settings that lead out of their directory, and each root
 * that was not searched to its end. */
void search_run(const struct search_request *request, struct places *out, struct strv *out_unsearched);
