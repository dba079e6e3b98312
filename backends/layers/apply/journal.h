/* The journal that makes an apply or an undo all or nothing. Runs as the caller.
 *
 * Everything new is first built under a temporary name beside its place. Each step then swaps one name, so no file is
 * ever missing or torn. The journal's file name is its phase, which tells recovery what to do:
 *
 *     begun      temporaries are being built      remove them
 *     swapping   all are on the disk              swap the rest
 *     reverting  a swap failed                    swap back
 *     done       the old files are temporaries    remove them */
#pragma once

#include "backends/layers/fs/progress.h"
#include "backends/layers/tree.h"

#define LIMIT_LOCK_WAIT_MS 120000

enum step_kind {
    STEP_CREATE,
    STEP_REPLACE,
    STEP_REMOVE,
    STEP_MODE, /* of a directory, which its owner can write until the end */
};

struct step {
    enum step_kind kind;
    size_t root;
    char *path;
    struct node old;
    uint64_t fingerprint; /* of what an old directory holds */
    mode_t mode;          /* for STEP_MODE */
};

enum journal_phase {
    JOURNAL_BEGUN,
    JOURNAL_SWAPPING,
    JOURNAL_REVERTING,
    JOURNAL_DONE,
    JOURNAL_PHASE_COUNT,
};

struct journal {
    int durable_fd;
    char *name;    /* also of the undo record that it leaves */
    char *reverts; /* for an undo or a redo, the record that it uses up */
    struct strv roots;
    int root_fds[TREE_ROLE_COUNT]; /* borrowed */
    struct step *steps;
    size_t count;
    size_t capacity;
    enum journal_phase phase;
    int64_t crashed_ns; /* in a recovery that reverts, when that phase began */
    bool has_skipped;   /* a recovery has left a path to the host */
    const char *raced;  /* after -ESTALE, the path that the host wrote at the last moment */
};

struct temporary {
    char fresh[64];
    char old[64]; /* where the old file goes on a file system that cannot exchange two names */
};

void journal_add(struct journal *journal, struct step step);
struct temporary journal_temporary(const struct journal *journal, size_t step);
void journal_free(struct journal *journal);
#define cleanup_journal CLEANUP(journal_free)

/* Writes the journal and opens up the directories. Whatever it returns, journal_conclude() must follow. */
int journal_begin(struct journal *journal, struct error *err);
/* With `result` 0, carries the steps out, and if that fails or `result` is an error, leaves everything as it was. */
int journal_conclude(struct journal *journal, int result, struct error *err);

/* Waits for the other applies to the directory, of any process. The lock ends with the descriptor. */
int root_lock(int root_fd, const char *path, const struct progress *progress, struct error *err);
/* Concludes the interrupted journals and returns how many. With `locked`, only those of these roots, whose locks the
 * caller holds. */
int journal_recover(int durable_fd, const struct strv *locked, struct error *err);
/* Whether the apply called `name` has taken effect. */
bool journal_succeeded(int durable_fd, const char *name);
bool journal_is_open(int durable_fd, const char *name);

/* For the files of this module: one step, which each may be asked to take again after a crash. */
int step_swap(struct journal *journal, size_t index, struct cursor *cursor, bool resumed);
int step_revert(const struct journal *journal, size_t index, struct cursor *cursor);
int step_clean(const struct journal *journal, size_t index, struct cursor *cursor);
int step_set_mode(const struct journal *journal, size_t index, mode_t mode);
