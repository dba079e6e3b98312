#include "backends/layers/apply/journal.h"

#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "backends/layers/apply/fault.h"
#include "backends/layers/apply/flush.h"
#include "backends/layers/apply/undo.h"
#include "backends/layers/layer.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/pass.h"

#define JOURNAL_DIR "journal"
#define LIMIT_JOURNAL_BYTES (2048L * 1024 * 1024)
#define LEAST_STEP_BYTES 72 /* in the file */
#define LOCK_POLL_US 2000

static const char *const phase_names[JOURNAL_PHASE_COUNT] = {"begun", "swapping", "reverting", "done"};

static char *file_of(const char *name, enum journal_phase phase)
{
    return xasprintf(JOURNAL_DIR "/%s.%s", name, phase_names[phase]);
}

void journal_add(struct journal *journal, struct step step)
{
    assert(step.root < TREE_ROLE_COUNT);
    journal->steps = array_reserve(journal->steps, &journal->capacity, journal->count + 1, sizeof(step));
    journal->steps[journal->count++] = step;
}

static void pass_step(struct pass pass, void *item)
{
    struct step *step = item;
    PASS_RANGE(pass, &step->kind, STEP_CREATE, STEP_MODE);
    PASS_COUNT(pass, &step->root);
    PASS_INT(pass, &step->mode);
    PASS_INT(pass, &step->old.mode);
    PASS_INT(pass, &step->old.inode);
    PASS_INT(pass, &step->old.size);
    PASS_INT(pass, &step->old.mtime_ns);
    PASS_INT(pass, &step->fingerprint);
    pass_string(pass, &step->path);
}

static void pass_journal(struct pass pass, struct journal *journal)
{
    PASS_RANGE(pass, &(int){STORE_FORMAT}, 1, STORE_FORMAT);
    pass_string(pass, &journal->reverts);
    pass_strv(pass, &journal->roots);
    PASS_ARRAY(pass, &journal->steps, &journal->count, pass.in ? pass.in->size / LEAST_STEP_BYTES : 0, pass_step);
}

void journal_free(struct journal *journal)
{
    pass_journal(PASS_FREE, journal);
    free(journal->name);
}

static int decode(const struct buffer *bytes, struct journal *journal)
{
    struct record record = {.data = buffer_string(bytes), .size = bytes->size};
    pass_journal(PASS_READ(&record), journal);
    record.failed |= journal->roots.count == 0 || journal->roots.count > TREE_ROLE_COUNT;
    for (size_t i = 0; i < journal->count; i++)
        record.failed |= !journal->steps[i].path || journal->steps[i].root >= journal->roots.count;
    return record_end(&record);
}

int journal_begin(struct journal *journal, struct error *err)
{
    assert(journal->phase == JOURNAL_BEGUN);
    cleanup_buffer struct buffer bytes = {0};
    pass_journal(PASS_WRITE(&bytes), journal);
    cleanup_free char *file = file_of(journal->name, JOURNAL_BEGUN);
    cleanup_fd int dir_fd = directory_ensure(journal->durable_fd, JOURNAL_DIR);
    int r = dir_fd < 0 ? dir_fd : fault_step();
    if (r == 0)
        r = file_replace(dir_fd, path_name(file), &bytes, true);
    if (r < 0)
        return error_set(err, r, "cannot write the journal to the state directory");

    for (size_t i = 0; i < journal->count; i++) {
        const struct step *step = &journal->steps[i];
        if (step->kind == STEP_MODE &&
            ((r = fault_step()) < 0 || (r = step_set_mode(journal, i, step->old.mode | S_IRWXU)) < 0))
            return error_set(err, r, "cannot change the mode of %s", step->path);
    }
    return 0;
}

static int enter_phase(struct journal *journal, enum journal_phase phase, struct error *err)
{
    cleanup_free char *from = file_of(journal->name, journal->phase);
    cleanup_free char *to = file_of(journal->name, phase);
    int r = fault_step();
    if (r == 0 && renameat(journal->durable_fd, from, journal->durable_fd, to) < 0)
        r = -errno;
    if (r == 0) {
        journal->phase = phase;
        struct flush flush = {journal->durable_fd};
        flush_add(&flush, JOURNAL_DIR);
        r = flush_run(&flush);
    }
    return r < 0 ? error_set(err, r, "cannot write the journal to the state directory") : 0;
}

static int flush_directories(const struct journal *journal, struct error *err)
{
    int r = 0;
    for (size_t root = 0; r == 0 && root < journal->roots.count; root++) {
        struct flush flush = {journal->root_fds[root]};
        for (const struct step *step = journal->steps; step < journal->steps + journal->count; step++)
            if (step->root == root)
                (step->kind == STEP_MODE ? flush_add : flush_add_parent)(&flush, step->path);
        r = flush_run(&flush);
    }
    return r < 0 ? error_set(err, r, "cannot write %s to the disk", journal->roots.items[0]) : 0;
}

static struct cursor *cursor_for(const struct journal *journal, size_t index, struct cursor *cursor)
{
    cursor_move(cursor, journal->root_fds[journal->steps[index].root]);
    return cursor;
}

static int swap_all(struct journal *journal, bool resumed, struct error *err)
{
    assert(journal->phase == JOURNAL_SWAPPING);
    cleanup_cursor struct cursor cursor = CURSOR_AT(-1);
    for (size_t i = 0; i < journal->count; i++) {
        const struct step *step = &journal->steps[i];
        int r = step->kind == STEP_MODE ? 0 : fault_step();
        if (r == 0 && step->kind != STEP_MODE)
            r = step_swap(journal, i, cursor_for(journal, i, &cursor), resumed);
        if (r == -ESTALE && !resumed)
            return error_raise(err, ERROR_CONFLICT, "%s changed on the host at this very moment", step->path);
        /* This path's change must stay pending. Marking the apply as partial makes the workspace keep all its changes.
         */
        if (r == -ESTALE) {
            log_warning("%s changed on the host after the crash, and is left as it is", step->path);
            journal->has_skipped = true;
            r = journal->reverts ? 0 : undo_mark_partial(journal->durable_fd, journal->name);
        }
        if (r < 0)
            return error_set(err, r, "cannot %s %s", step->kind == STEP_REMOVE ? "delete" : "write", step->path);
    }
    return flush_directories(journal, err);
}

static int revert_all(const struct journal *journal, struct error *err)
{
    assert(journal->phase == JOURNAL_REVERTING);
    cleanup_cursor struct cursor cursor = CURSOR_AT(-1);
    for (size_t i = journal->count; i-- > 0;) {
        (void)fault_step();
        int r = journal->steps[i].kind == STEP_MODE ? 0 : step_revert(journal, i, cursor_for(journal, i, &cursor));
        if (r < 0)
            return error_set(err, r, "cannot put %s back", journal->steps[i].path);
    }
    return flush_directories(journal, err);
}

static int clean_up(const struct journal *journal, struct error *err)
{
    assert(journal->phase == JOURNAL_BEGUN || journal->phase == JOURNAL_DONE);
    bool done = journal->phase == JOURNAL_DONE;
    bool touched = !done;
    cleanup_cursor struct cursor cursor = CURSOR_AT(-1);
    for (size_t i = 0; i < journal->count; i++) {
        (void)fault_step();
        touched |= journal->steps[i].kind != STEP_CREATE;
        int r = journal->steps[i].kind == STEP_MODE ? 0 : step_clean(journal, i, cursor_for(journal, i, &cursor));
        if (r < 0)
            return error_set(err, r, "cannot remove a temporary file beside %s", journal->steps[i].path);
    }
    /* The deepest first, as a mode may close the way to it. */
    for (size_t i = journal->count; i-- > 0;)
        if (journal->steps[i].kind == STEP_MODE)
            (void)step_set_mode(journal, i, done ? journal->steps[i].mode : journal->steps[i].old.mode);
    if (touched)
        (void)flush_directories(journal, NULL);

    (void)fault_step();
    /* A record may hold the only copy of a path that was skipped. */
    const char *spent = !done ? journal->name : journal->has_skipped ? NULL : journal->reverts;
    if (spent)
        undo_remove(journal->durable_fd, spent);
    cleanup_free char *file = file_of(journal->name, journal->phase);
    unlinkat(journal->durable_fd, file, 0);
    return 0;
}

/* Takes a journal from any phase to its end. `cause` gets the failure that turned it back, if one does. */
static int run_to_end(struct journal *journal, bool resumed, int *cause, struct error *cause_err, struct error *err)
{
    int r = 0;
    if (journal->phase == JOURNAL_SWAPPING) {
        *cause = swap_all(journal, resumed, cause_err);
        if (*cause == 0)
            *cause = enter_phase(journal, JOURNAL_DONE, cause_err);
        if (*cause < 0)
            r = enter_phase(journal, JOURNAL_REVERTING, err);
    }
    if (r == 0 && journal->phase == JOURNAL_REVERTING) {
        r = revert_all(journal, err);
        /* From here on, a missing temporary no longer means that its step was taken. */
        if (r == 0)
            r = enter_phase(journal, JOURNAL_BEGUN, err);
    }
    return r < 0 ? r : clean_up(journal, err);
}

int journal_conclude(struct journal *journal, int result, struct error *err)
{
    assert(journal->phase == JOURNAL_BEGUN);
    if (result == 0 && (result = enter_phase(journal, JOURNAL_SWAPPING, err)) < 0 && journal->phase == JOURNAL_SWAPPING)
        (void)enter_phase(journal, JOURNAL_BEGUN, NULL);
    struct error late = {0};
    if (run_to_end(journal, false, &result, err, &late) == 0)
        return result < 0 ? (error_prefix(err, "nothing was changed"), result) : 0;

    log_warning("%s: %s", journal->roots.items[0], late.message);
    if (journal->phase == JOURNAL_DONE)
        return 0;
    error_prefix(err, "the source is not yet as it was (%s)", late.message);
    error_hint(err, "remove the cause, then apply or undo again, which first finishes the repair");
    return error_negative(result);
}

int root_lock(int root_fd, const char *path, const struct progress *progress, struct error *err)
{
    /* A file system without locks leaves the check after each swap as the only guard. */
    for (int64_t deadline = monotonic_ms() + LIMIT_LOCK_WAIT_MS;
         flock(root_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;) {
        if (monotonic_ms() > deadline)
            return error_raise(err, ERROR_BUSY, "another apply, or another program, holds the lock on %s", path);
        int r = progress_report(progress, "waiting", 0, 0, err);
        if (r < 0)
            return r;
        usleep(LOCK_POLL_US);
    }
    return 0;
}

static int find_phase(int durable_fd, const char *name)
{
    for (int phase = 0; phase < JOURNAL_PHASE_COUNT; phase++) {
        cleanup_free char *file = file_of(name, (enum journal_phase)phase);
        if (faccessat(durable_fd, file, F_OK, AT_EACCESS) == 0)
            return phase;
    }
    return -ENOENT;
}

bool journal_is_open(int durable_fd, const char *name)
{
    return find_phase(durable_fd, name) >= 0;
}

bool journal_succeeded(int durable_fd, const char *name)
{
    int phase = find_phase(durable_fd, name);
    return (phase == JOURNAL_DONE || phase < 0) && undo_is_of_whole_apply(durable_fd, name);
}

static int recover_locked(struct journal *journal, struct error *err)
{
    /* While we waited for the lock, its owner may have finished. */
    int phase = find_phase(journal->durable_fd, journal->name);
    if (phase < 0)
        return 0;
    journal->phase = (enum journal_phase)phase;
    cleanup_free char *file = file_of(journal->name, journal->phase);
    struct node node;
    if (phase == JOURNAL_REVERTING && node_stat(journal->durable_fd, file, &node) == 0)
        journal->crashed_ns = node.ctime_ns;
    int cause = 0;
    int r = run_to_end(journal, true, &cause, NULL, err);
    if (r < 0)
        return error_prefix(err, "cannot repair an interrupted apply to %s", journal->roots.items[0]), r;
    log_info("an interrupted %s in %s was %s", journal->reverts ? "undo or redo" : "apply", journal->roots.items[0],
             journal->phase == JOURNAL_DONE ? "finished" : "rolled back");
    return 1;
}

static int recover_one(int durable_fd, const char *file, const struct strv *locked, struct error *err)
{
    cleanup_journal struct journal journal = {.durable_fd = durable_fd, .name = xmemdup(file, strcspn(file, "."))};
    cleanup_free char *path = path_join(JOURNAL_DIR, file);
    cleanup_buffer struct buffer bytes = {0};
    int r = read_file_at(durable_fd, path, LIMIT_JOURNAL_BYTES, &bytes);
    if (r == -ENOENT)
        return 0;
    if (r < 0 || (r = decode(&bytes, &journal)) < 0)
        return error_set(err, r, "cannot read the journal %s in the state directory", file);
    if (locked && !strv_contains(locked, journal.roots.items[0]))
        return 0;

    size_t opened = 0;
    for (; r == 0 && opened < journal.roots.count; opened++) {
        const char *root = journal.roots.items[opened];
        journal.root_fds[opened] = root_open(root);
        if (journal.root_fds[opened] < 0)
            r = error_set(err, journal.root_fds[opened], "cannot repair an interrupted apply to %s", root);
        else if (!(locked && strv_contains(locked, root)))
            r = root_lock(journal.root_fds[opened], root, NULL, err);
    }
    /* A source that is not there now may only be unmounted, so its journal waits. */
    if (r == 0)
        r = recover_locked(&journal, err);
    while (opened > 0)
        fd_close(&journal.root_fds[--opened]);
    return r == -ENOENT ? 0 : r;
}

int journal_recover(int durable_fd, const struct strv *locked, struct error *err)
{
    cleanup_strv struct strv files = {0};
    int result = directory_list(durable_fd, JOURNAL_DIR, &files);
    if (result < 0)
        return error_set(err, result, "cannot list the journals in the state directory");
    int recovered = 0;
    STRV_EACH (file, &files) {
        int r = strstr(file, ".new") ? 0 : recover_one(durable_fd, file, locked, result < 0 ? NULL : err);
        recovered += MAX(r, 0);
        result = result < 0 ? result : MIN(r, 0);
    }
    return result < 0 ? result : recovered;
}
