/* Which files a repository tracks, read from its index alone: no configuration is read and nothing is run. */
#pragma once

#include "backends/git/index.h"
#include "backends/sys/watcher.h"

/* The repository that governs a directory of the source. Its index is read when the first question is asked. */
struct git_tracking {
    const char *source;
    struct lease_list *leases; /* may be NULL */
    char *directory;           /* relative to the source; for "", a repository above the source counts too */

    bool loaded;
    bool unreadable;  /* there is an index, but it could not be read */
    char *prefix;     /* from a repository above to the source, with a last '/'; else NULL */
    char *index_path; /* absolute */
    int64_t stamp;    /* changes with the index */
    struct index_file index;
};

/* The git directory, as a new string, or NULL. Sets `prefix`; call it once, and ask nothing else then. */
char *git_tracking_find_repository(struct git_tracking *tracking);
/* `path` is relative to the source. NULL when git does not track it. In a directory that a sparse index does not spell
 * out, it is that directory's entry. */
const struct index_entry *git_tracking_find(struct git_tracking *tracking, const char *path);
/* Whether git has these very bytes for the entry, line ends aside. */
bool git_entry_has_content(const struct index_entry *entry, const char *content, size_t size);
void git_tracking_free(struct git_tracking *tracking);
