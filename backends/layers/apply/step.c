/* One step of a journal. A step reads from the directory how far it has come, so it can be repeated. */

#include <fcntl.h>
#include <stdio.h>

#include "backends/layers/apply/journal.h"
#include "backends/layers/apply/plan.h"
#include "backends/sys/beneath.h"
#include "backends/sys/file.h"

struct temporary journal_temporary(const struct journal *journal, size_t step)
{
    struct temporary temporary;
    snprintf(temporary.fresh, sizeof(temporary.fresh), ".sandboxd-%.24s-%zu", journal->name, step);
    snprintf(temporary.old, sizeof(temporary.old), ".sandboxd-%.24s-%zu.old", journal->name, step);
    return temporary;
}

static int move_to_free_name(int dir_fd, const char *from, const char *to)
{
    int r = file_rename(dir_fd, from, to, RENAME_TO_FREE_NAME);
    if (r != -EOPNOTSUPP)
        return r;
    return faccessat(dir_fd, to, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? -EEXIST
                                                                 : file_rename(dir_fd, from, to, RENAME_PLAIN);
}

static bool holds_old(const struct step *step, int dir_fd, const char *name)
{
    struct node node;
    return node_stat(dir_fd, name, &node) == 0 && node_exists(&node) && node_same_type(&node, &step->old) &&
           node.inode == step->old.inode;
}

static bool exists(int dir_fd, const char *name)
{
    struct node node;
    return node_stat(dir_fd, name, &node) == 0 && node_exists(&node);
}

static int add_fingerprint(void *sum, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd, (void)path;
    *(uint64_t *)sum += fingerprint_of(status);
    return 0;
}

static bool is_as_planned(const struct step *step, int dir_fd, const char *name)
{
    struct node node;
    if (node_stat(dir_fd, name, &node) < 0)
        return false;
    if (!S_ISDIR(step->old.mode))
        return node_same_file(&step->old, &node);
    uint64_t sum = 0;
    return node.inode == step->old.inode &&
           walk_tree(&(struct walk){dir_fd, false, add_fingerprint, NULL, &sum}, name) == 0 && sum == step->fingerprint;
}

/* Two files trade places through a hard link, so that the name is never missing. Nothing can do that for a directory.
 */
static int replace_without_exchange(const struct step *step, int dir_fd, const char *name, const char *fresh,
                                    const char *old)
{
    struct node node = {0};
    if (node_stat(dir_fd, fresh, &node) < 0 || !node_exists(&node))
        return -ENOENT;
    unlinkat(dir_fd, old, 0);
    bool linked = !S_ISDIR(node.mode) && !S_ISDIR(step->old.mode) && linkat(dir_fd, name, dir_fd, old, 0) == 0;
    int r = linked ? 0 : file_rename(dir_fd, name, old, RENAME_PLAIN);
    return r < 0 ? r : file_rename(dir_fd, fresh, name, RENAME_PLAIN);
}

/* For a step whose path no longer holds what was planned: takes it, finds it taken, or gives -ESTALE, as whatever the
 * host has done to the path since the crash stands. */
static int resume(const struct step *step, int dir_fd, const char *name, const char *fresh, const char *old)
{
    if (holds_old(step, dir_fd, fresh))
        return 0;
    if (!exists(dir_fd, name) && step->kind == STEP_REMOVE)
        return 0;
    if (!exists(dir_fd, fresh))
        return exists(dir_fd, name) && (step->kind == STEP_CREATE || holds_old(step, dir_fd, old)) ? 0 : -ESTALE;
    return exists(dir_fd, name) ? -ESTALE : move_to_free_name(dir_fd, fresh, name);
}

static bool was_edited_since_crash(const struct journal *journal, int dir_fd, const char *name)
{
    struct node node;
    return journal->crashed_ns > 0 && node_stat(dir_fd, name, &node) == 0 &&
           MIN(node.mtime_ns, node.ctime_ns) > journal->crashed_ns;
}

int step_swap(struct journal *journal, size_t index, struct cursor *cursor, bool resumed)
{
    const struct step *step = &journal->steps[index];
    const char *name = path_name(step->path);
    const struct temporary temporary = journal_temporary(journal, index);
    int dir_fd = cursor_parent(cursor, step->path);
    if (resumed && dir_fd < 0)
        return -ESTALE;
    if (resumed && (step->kind == STEP_CREATE || !is_as_planned(step, dir_fd, name)))
        return resume(step, dir_fd, name, temporary.fresh, temporary.old);

    int r = MIN(dir_fd, 0);
    const char *moved = temporary.fresh;
    if (r == 0 && step->kind == STEP_REPLACE) {
        r = file_rename(dir_fd, temporary.fresh, name, RENAME_SWAP);
        if (r == -EOPNOTSUPP)
            r = replace_without_exchange(step, dir_fd, name, temporary.fresh, moved = temporary.old);
    } else if (r == 0) {
        r = step->kind == STEP_CREATE ? move_to_free_name(dir_fd, temporary.fresh, name)
                                      : file_rename(dir_fd, name, temporary.fresh, RENAME_PLAIN);
    }

    /* Checked after the swap, when no path leads to it any more: an edit cannot slip in between. */
    bool displaced_other = r == 0 && step->kind != STEP_CREATE && !is_as_planned(step, dir_fd, moved);
    if (displaced_other && step->kind == STEP_REPLACE && moved == temporary.fresh)
        (void)file_rename(dir_fd, temporary.fresh, name, RENAME_SWAP);
    else if (displaced_other)
        (void)file_rename(dir_fd, moved, name, RENAME_PLAIN);
    if (!displaced_other && r != -EEXIST && r != -ENOENT && r != -ELOOP && r != -ENOTDIR)
        return r;
    journal->raced = step->path;
    return -ESTALE;
}

int step_revert(const struct journal *journal, size_t index, struct cursor *cursor)
{
    const struct step *step = &journal->steps[index];
    const char *name = path_name(step->path);
    const struct temporary temporary = journal_temporary(journal, index);
    int dir_fd = cursor_parent(cursor, step->path);
    if (dir_fd < 0 || was_edited_since_crash(journal, dir_fd, name))
        return 0;
    if (step->kind == STEP_CREATE)
        return exists(dir_fd, temporary.fresh) || !exists(dir_fd, name)
                   ? 0
                   : file_rename(dir_fd, name, temporary.fresh, RENAME_PLAIN);

    const char *kept = holds_old(step, dir_fd, temporary.fresh) ? temporary.fresh : temporary.old;
    if (!holds_old(step, dir_fd, kept) || holds_old(step, dir_fd, name))
        return 0;
    if (!exists(dir_fd, name))
        return file_rename(dir_fd, kept, name, RENAME_PLAIN);
    int r = file_rename(dir_fd, kept, name, RENAME_SWAP);
    if (r != -EOPNOTSUPP || (r = file_rename(dir_fd, kept, name, RENAME_PLAIN)) == 0 || kept == temporary.fresh)
        return r;
    r = file_rename(dir_fd, name, temporary.fresh, RENAME_PLAIN);
    return r < 0 ? r : file_rename(dir_fd, kept, name, RENAME_PLAIN);
}

int step_clean(const struct journal *journal, size_t index, struct cursor *cursor)
{
    const struct step *step = &journal->steps[index];
    int dir_fd = cursor_parent(cursor, step->path);
    if (dir_fd < 0)
        return 0;
    const struct temporary temporary = journal_temporary(journal, index);
    const char *names[] = {temporary.fresh, temporary.old};
    for (size_t i = 0; i < (step->kind == STEP_REPLACE ? 2 : 1); i++) {
        int r = tree_remove(dir_fd, names[i]);
        if (r < 0 && exists(dir_fd, names[i]))
            return r;
    }
    return 0;
}

int step_set_mode(const struct journal *journal, size_t index, mode_t mode)
{
    const struct step *step = &journal->steps[index];
    cleanup_fd int fd = open_beneath(journal->root_fds[step->root], step->path, O_HANDLE | O_DIRECTORY, 0);
    return fd < 0 ? fd : fd_chmod(fd, mode);
}
