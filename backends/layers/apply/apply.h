/* Carries plans out on the host, all or nothing, and never through a link. Runs as the caller. */
#pragma once

#include "backends/layers/apply/undo.h"

struct apply {
    int durable_fd;
    const struct progress *progress;
    char *name;
    const char *workspace;
    const struct undo *reverts; /* for an undo or a redo: its record */
    struct plan_of_tree plans[TREE_ROLE_COUNT];
    size_t plan_count;
    bool is_live;        /* commands may write the top layers meanwhile: a file that they do is ERROR_BUSY */
    bool is_final;       /* no record is kept from which it could be taken back */
    bool could_not_keep; /* after a failure of apply_run(): it was that record which failed */
    char *raced;         /* after a conflict in apply_run(): the path */
};

/* Zero-initialised is empty. The three lists run side by side. */
struct conflict_list {
    struct strv paths;
    struct strv reasons;
    struct strv roots; /* "" in the source */
    size_t total;      /* with those that were not listed */
};

/* With `force`, only the firm ones. */
void apply_list_conflicts(const struct apply *apply, bool force, size_t limit, struct conflict_list *out);
void conflict_list_add(struct conflict_list *list, const struct tree *tree, const char *path, const char *reason,
                       size_t limit);
void conflict_list_free(struct conflict_list *list);

/* Takes the locks of the trees, which last until those are closed, and repairs what was interrupted there. */
int apply_lock(int durable_fd, const struct tree *trees, size_t count, const struct progress *progress,
               struct error *err);
/* Conflicts in the plans are the caller's to refuse; here they are overruled. */
int apply_run(struct apply *apply, struct error *err);
int apply_refuse_restless(const char *path, struct error *err);
void apply_free(struct apply *apply);
#define cleanup_apply CLEANUP(apply_free)
