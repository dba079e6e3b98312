/* Mode worktree: a clean checkout of HEAD or of a named branch, with a git directory of its own.
 *
 * Unlike `git worktree add`, it registers nothing in the source and shares no refs with it. Commits are therefore
 * pending changes like any others, and removing the workspace leaves no trace.
 *
 * Runs as the caller. libgit2 opens the source's repository only, never the one that commands can write. */
#include <fcntl.h>

#include "backends/git/paths.h"
#include "backends/layers/fs/files.h"
#include "backends/modes/copy/remask.h"
#include "backends/modes/worktree/checkout.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* Exists when the worktree is on another branch than the source. */
#define OTHER_BRANCH_FILE "other-branch"
#define HEADS "refs/heads/"

struct start {
    git_repository *repository;
    git_commit *commit;
    char *other_branch; /* its full name, unless the source is on it */
};

static void start_free(struct start *start)
{
    git_commit_free(start->commit);
    git_repository_free(start->repository);
    free(start->other_branch);
}

static int open_repository(const struct mode_tree *tree, struct start *start, struct error *err)
{
    int r = git_repository_open_ext(&start->repository, tree->path, GIT_REPOSITORY_OPEN_NO_SEARCH, NULL);
    if (r == 0 && !git_repository_is_bare(start->repository))
        return 0;
    if (r == 0 || r == GIT_ENOTFOUND)
        error_raise(err, ERROR_UNAVAILABLE,
                    "mode worktree needs the top of a git repository's work tree, and %s is not", tree->path);
    else
        error_raise(err, ERROR_UNAVAILABLE, "mode worktree cannot open the git repository in %s: %s", tree->path,
                    git_error_last()->message);
    return error_hint(err, "use mode overlay or copy");
}

static int find_start(const char *branch, struct start *start, struct error *err)
{
    cleanup_free char *name = branch ? xasprintf(HEADS "%s", branch) : xstrdup("HEAD");
    git_oid id;
    if (git_reference_name_to_id(&id, start->repository, name) < 0) {
        if (branch)
            error_raise(err, ERROR_NOT_FOUND, "the repository has no branch named %s", branch);
        else
            error_raise(err, ERROR_UNAVAILABLE, "mode worktree needs a commit, and the git repository has none yet");
        return error_hint(err,
                          branch ? "'git branch' lists the branches" : "commit first, or use mode overlay or copy");
    }
    if (git_commit_lookup(&start->commit, start->repository, &id) < 0)
        return git_failure(err, "cannot read the commit to check out");

    git_reference *head = NULL;
    if (git_reference_lookup(&head, start->repository, "HEAD") < 0)
        return git_failure(err, "cannot read HEAD");
    if (branch && !string_equal(git_reference_symbolic_target(head), name))
        start->other_branch = TAKE_PTR(name);
    git_reference_free(head);
    return 0;
}

static int switch_branch(const struct mode_tree *tree, const char *branch, int git_fd, struct error *err)
{
    cleanup_buffer struct buffer head = {0};
    buffer_printf(&head, "ref: %s\n", branch);
    int r = file_replace(git_fd, "HEAD", &head, false);
    if (r >= 0)
        r = file_replace(tree->dir_fd, OTHER_BRANCH_FILE, &(struct buffer){0}, false);
    return r < 0 ? error_set(err, r, "cannot switch the worktree to %s", branch) : 0;
}

static int copy_git_directory(const struct mode_tree *tree, struct setup_clock *clock, const struct start *start,
                              int origin_fd, struct error *err)
{
    int r = tree_copy(tree->host_fd, origin_fd, &(struct tree_copy_options){clock, tree->masks, GIT_DIR_NAME}, err);
    if (r < 0)
        return r;
    cleanup_fd int git_fd = open_beneath(origin_fd, GIT_DIR_NAME, O_RDONLY | O_DIRECTORY, 0);
    if (git_fd >= 0) {
        r = checkout_index(start->commit, git_fd, err);
        return r < 0 || !start->other_branch ? r : switch_branch(tree, start->other_branch, git_fd, err);
    }
    /* The source is itself a linked worktree or a submodule. Its git directory is staged as a tree of its own. */
    if (!start->other_branch)
        return 0;
    error_raise(err, ERROR_UNAVAILABLE,
                "the git directory of %s lies elsewhere, so its worktree cannot switch branches", tree->path);
    return error_hint(err, "use the repository's main work tree as the source");
}

static int create(const struct mode_tree *tree, const struct mode_setup *setup, struct error *err)
{
    if (tree->is_git_dir)
        return copy_mode.create(tree, setup, err);

    CLEANUP(start_free) struct start start = {0};
    int r = open_repository(tree, &start, err);
    if (r >= 0)
        r = find_start(setup->branch, &start, err);
    cleanup_fd int origin_fd = r < 0 ? r : working_copy_make(tree, MODE_ORIGIN, err);
    if (origin_fd < 0)
        return origin_fd;

    struct setup_clock clock = setup_clock_start(tree, setup->timeout_ms);
    r = copy_git_directory(tree, &clock, &start, origin_fd, err);
    if (r >= 0)
        r = checkout_files(tree, &clock, start.commit, origin_fd, err);
    clock.done = 0;
    return r < 0 ? r : working_copy_complete(tree, &clock, origin_fd, err);
}

/* A file that is no longer masked may be untracked, and then has no place here. */
static int begin(const struct mode_tree *tree, const struct mode_run *run, struct error *err)
{
    return remask(tree, run, tree->is_git_dir, err);
}

static bool is_on_other_branch(const struct mode_tree *tree)
{
    return faccessat(tree->dir_fd, OTHER_BRANCH_FILE, F_OK, 0) == 0;
}

/* On another branch, the state of the top repository's checkout must not reach the user's checkout. */
static bool is_checkout_state(const char *path)
{
    return path_is_within(path, GIT_DIR_NAME) && git_is_checkout_state(git_inner_path(path));
}

static int scan(const struct mode_tree *tree, struct strv *paths, struct error *err)
{
    cleanup_strv struct strv found = {0};
    int r = working_copy_scan(tree, &found, err);
    bool other_branch = is_on_other_branch(tree);
    STRV_EACH (path, &found)
        if (!other_branch || !is_checkout_state(path))
            strv_add(paths, path);
    return r;
}

static int fork_worktree(const struct mode_tree *from, const struct mode_tree *to, struct error *err)
{
    int r = is_on_other_branch(from) ? file_replace(to->dir_fd, OTHER_BRANCH_FILE, &(struct buffer){0}, false) : 0;
    return r < 0 ? error_set(err, r, "cannot fork the worktree") : working_copy_fork(from, to, err);
}

const struct stage_mode_ops worktree_mode = {
    .kind = STAGED_DIRECTORY,
    .create = create,
    .begin = begin,
    .scan = scan,
    .mark = working_copy_mark,
    .fork = fork_worktree,
};
