/* Carries plans out on the host, all or nothing, and never through a link. Runs as the caller. */
#pragma once

#include "backends/layers/journal.h"
#include "backends/layers/plan.h"

struct apply {
    int durable_fd;
    const struct progress *progress;
    char *name;
    const char *workspace;
    const char *reverts; /* for an undo: its record */
    struct plan_of_tree plans[LIMIT_JOURNAL_ROOTS];
    size_t plan_count;
    bool is_live; /* commands may write the top layers meanwhile: a file that they do is ERROR_BUSY */
    char *raced;  /* after a conflict in apply_run(): the path */
};

/* Takes the locks of the trees, which last until those are closed, and repairs what was interrupted there. */
int apply_lock(int durable_fd, const struct tree *trees, size_t count, const struct progress *progress,
               struct error *err);
/* Conflicts in the plans are the caller's to refuse; here they are overruled. */
int apply_run(struct apply *apply, struct error *err);
int apply_refuse_restless(const char *path, struct error *err);
void apply_free(struct apply *apply);
#define cleanup_apply CLEANUP(apply_free)
