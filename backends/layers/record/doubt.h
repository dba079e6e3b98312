/* A process can read a file, and write its copy back after the host has edited that file. The host's present version is
 * then not the base of the write, and taking it for one would revert the edit. Given the versions that a writer may
 * have started from, these decide whether the choice among them matters. Runs as the caller. */
#pragma once

#include "backends/layers/tree.h"

/* A version of a host's file that a command opened. */
struct host_version {
    struct node node;
    struct buffer text;
    bool has_text; /* false if it was not kept, or is neither text nor git's index */
    bool was_read;
    bool is_present; /* the host still has it */
};

/* What the writer of one path may have seen of it, where the host has changed that path lately. */
struct exposure {
    char *path;
    struct host_version *versions; /* the oldest first */
    size_t count;

    bool changed_under_writer; /* the writer had begun before the workspace was shown the base */
    bool is_behind;            /* the host has made a change that the workspace has yet to be shown */
    bool was_written_first;    /* before that change was made */
    bool was_only_copied_up;   /* no command has written it, as far as events tell */
    bool overrides_times;      /* all this is known for sure, so the file's times need not be asked */

    bool was_in_doubt; /* an earlier judgement set ENTRY_BASE_UNKNOWN, and the next may lift it */
    bool is_in_doubt;  /* the same after this one */
};

/* Sorted by path; zero-initialised is empty. */
struct exposures {
    struct exposure *items;
    size_t count;
    size_t capacity;
};

/* `exposures` may be NULL. */
struct exposure *exposures_find(const struct exposures *exposures, const char *path);
void exposures_free(struct exposures *exposures);

/* For a path's first entry, whose base is the host's present version. Returns true after putting an earlier version in
 * its place, from which the staged file was certainly made. */
bool doubt_choose_base(const struct tree *tree, const char *path, struct entry *entry, struct exposure *exposure);

/* Reads the content of the entry's base from the host, or from the exposure, which may be NULL. */
bool doubt_read_base(const struct tree *tree, const char *path, const struct entry *entry,
                     const struct exposure *exposure, struct buffer *out);

/* Sets ENTRY_BASE_UNKNOWN unless every version leads to the same result. `base_content` may be NULL. */
void doubt_judge(const struct tree *tree, const char *path, struct entry *entry, const struct buffer *base_content,
                 struct exposure *exposure);
