/* The refs of one git directory and their logs, in either of git's two ways to store them. A linked worktree's
 * directory has refs of its own, HEAD among them. Runs as the caller. */
#pragma once

#include "backends/git/files.h"
#include "backends/git/object_id.h"

#define LIMIT_REF_FILE_BYTES (256L * 1024 * 1024) /* for packed refs, a log, and all of a reftable's tables */
#define LIMIT_REFS 1000000                        /* and as many entries of logs */

#define HEAD_REF "HEAD"
#define STASH_REF "refs/stash"
#define BRANCH_PREFIX "refs/heads/"
#define PACKED_REFS_FILE "packed-refs"
#define REFTABLE_LIST_FILE "reftable/tables.list"

struct git_format {
    size_t id_size;
    bool is_reftable;
};

/* With neither an id nor a target it is deleted, or broken. */
struct ref {
    char *name;
    struct object_id id;
    char *target; /* of a symbolic ref */
};

/* Sorted by name. Zero-initialised is empty. */
struct ref_set {
    struct ref *items;
    size_t count;
    size_t capacity;
};

struct log_entry {
    char *ref;
    uint64_t number; /* rises from each entry of a ref to its next */
    struct object_id old;
    struct object_id new;
    struct buffer rest; /* who, when and why, as the format spells it */
};

/* Sorted by ref, then by number. Zero-initialised is empty. */
struct ref_logs {
    struct log_entry *items;
    size_t count;
    size_t capacity;
};

/* Errors are those of `files`, and -EBADMSG. */
int refs_read(const struct git_files *files, struct git_format format, struct ref_set *out);
/* Only those in "packed-refs". */
int refs_read_packed(const struct git_files *files, size_t id_size, struct ref_set *out);
/* The logs of the sorted `names`; in a reftable, all. */
int ref_logs_read(const struct git_files *files, struct git_format format, const struct strv *names,
                  struct ref_logs *out);

/* What is to change in a git directory. */
struct ref_edits {
    struct ref_set refs;
    struct strv logged;   /* sorted: the refs whose logs are replaced */
    struct ref_logs logs; /* by these, in their order */
};

/* Adds the files that make the edits in `files`, and leave every other ref as it is. */
int refs_write(const struct git_files *files, struct git_format format, const struct ref_edits *edits,
               struct git_writes *out);
/* Appends the `rest` of a log entry. */
void ref_log_spell(struct git_format format, const char *name, const char *email, int64_t time, const char *message,
                   struct buffer *out);

const struct ref *refs_find(const struct ref_set *refs, const char *name);
/* Copies the ref, and keeps the set sorted. It replaces one of its name. */
void refs_put(struct ref_set *refs, const struct ref *ref);
/* Either may be NULL, which is like a deleted one. */
bool ref_same(const struct ref *a, const struct ref *b);
/* Follows `ref`, which may be NULL, through the symbolic ones of `refs`. Each step puts its name in `name`. */
struct object_id refs_resolve(const struct ref_set *refs, const struct ref *ref, const char **name);
/* Whether git takes this for the full name of a ref. */
bool ref_name_is_valid(const char *name);
/* Another ref that cannot exist beside `name`, as one of the two would be a directory; or NULL. */
const struct ref *refs_find_in_the_way(const struct ref_set *refs, const char *name);

/* The entries of one ref, which borrow from `logs`. */
struct ref_logs ref_log_of(const struct ref_logs *logs, const char *ref);
struct log_entry *ref_logs_add(struct ref_logs *logs, const struct log_entry *entry);

void ref_set_free(struct ref_set *refs);
void ref_logs_free(struct ref_logs *logs);
void ref_edits_free(struct ref_edits *edits);
#define cleanup_ref_set CLEANUP(ref_set_free)
#define cleanup_ref_logs CLEANUP(ref_logs_free)
#define cleanup_ref_edits CLEANUP(ref_edits_free)

/* For the files of this module. */
/* ref_files.c and reftable.c: the calls above for each format. */
int ref_files_read(const struct git_files *files, size_t id_size, struct ref_set *out);
int ref_files_read_logs(const struct git_files *files, size_t id_size, const struct strv *names, struct ref_logs *out);
int ref_files_write(const struct git_files *files, size_t id_size, const struct ref_edits *edits,
                    struct git_writes *out);
/* Either of the two may be NULL. */
int reftable_read(const struct git_files *files, size_t id_size, struct ref_set *out_refs, struct ref_logs *out_logs);
int reftable_write(const struct git_files *files, size_t id_size, const struct ref_edits *edits,
                   struct git_writes *out);
/* Adds the paths of the tables that make up the reftable, the oldest first. */
int reftable_list(const struct git_files *files, struct strv *out);
/* Sorts `newer`, and moves it into `refs`, where it replaces those of the same name. False if it has a name twice. */
bool refs_overlay(struct ref_set *refs, struct ref_set *newer);
