/* What changes inside git directories mean: which refs moved, and what the new commits and the index would bring to the
 * host. Runs as the caller. */
#pragma once

#include "backends/layers/changes/judge.h"
#include "backends/layers/repository/git_dir.h"

#define LIMIT_NEW_COMMITS 10000 /* of one ref; more are not looked into, and count as sensitive */
#define LIMIT_COMMITS_NAMED 20

enum ref_op {
    REF_CREATED,
    REF_ADVANCED,
    REF_REWRITTEN,
    REF_DELETED,
    REF_OP_COUNT,
};

extern const char *const ref_op_names[REF_OP_COUNT];

/* The newest of some commits. */
struct commit_names {
    struct object_id ids[LIMIT_COMMITS_NAMED];
    struct strv subjects;
    size_t total;
};

/* What some commits, or an index, hold. */
struct contents {
    struct strv sensitive; /* paths in the source, sorted */
    struct strv excluded;  /* those of them that the filter's `exclude` matches */
    bool is_unread;        /* in part, as it is beyond a limit */
    bool is_incomplete;    /* it needs objects that the host would not have */
};

struct ref_change {
    char *ref;
    char *git_dir; /* as globs spell it; NULL for the source's own */
    enum ref_op op;
    struct object_id old;
    struct object_id new;
    struct commit_names commits; /* that no ref had */
    struct commit_names dropped; /* that it had, and no ref has any more */
    struct contents contents;
};

static inline bool ref_change_is_sensitive(const struct ref_change *change)
{
    return change->op >= REF_REWRITTEN || change->contents.sensitive.count > 0 || change->contents.is_unread;
}

/* Zero-initialised is empty. */
struct git_review {
    struct ref_change *items;
    size_t count;
    size_t capacity;
    char *checked_out;    /* the source's new branch or commit, if HEAD was moved to one */
    struct strv unstaged; /* sorted: sensitive paths that were excluded, and so are not taken from an index */
    char *incomplete;     /* a ref or an index for which that holds of its contents */
};

/* The criteria of a review. */
struct git_inquiry {
    struct sensitivity *sensitivity;
    const struct tree *source;
    const struct glob_list *excluded; /* may be NULL */
};

/* Looks into the changes of `list` that lie in `tree`, and marks those sensitive that bring something sensitive. */
void git_review_add(struct git_review *review, const struct git_inquiry *inquiry, struct change_list *list,
                    const struct tree *tree);
void git_review_free(struct git_review *review);

/* Looks into the commits that `tip` leads to and none of `known` does. `out_names` may be NULL. */
void git_inspect_commits(struct git_dir *dir, const struct git_inquiry *inquiry, const struct object_id *tip,
                         const struct id_list *known, struct commit_names *out_names, struct contents *out);
void contents_free(struct contents *contents);
