/* Git's refs, their logs and the index are applied by their meaning, and not as files: the workspace's actions on them
 * give way to those that make the same change in what the host has now. Runs as the caller. */
#include "backends/git/index_merge.h"
#include "backends/layers/apply/plan.h"
#include "backends/layers/repository/git_dir.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

typedef bool inner_test(const char *inner);

static bool is_index(const char *inner)
{
    return string_equal(inner, "index");
}

static bool is_workspaces_action(const struct git_dir *dir, const struct action *action, inner_test *test)
{
    return action->item.entry && test(git_dir_inner(dir, action->item.path));
}

/* Returns whether there are any such actions, and in `ret_is_as_seen` whether the host still has all their bases. */
static bool survey_actions(const struct plan_of_tree *plan, const struct git_dir *dir, inner_test *test,
                           bool *ret_is_as_seen)
{
    bool has_any = false;
    *ret_is_as_seen = true;
    for (const struct action *action = plan->actions; action < plan->actions + plan->count; action++) {
        if (!is_workspaces_action(dir, action, test))
            continue;
        const struct entry *entry = action->item.entry;
        struct node host = node_at(plan->tree->host_fd, action->item.path);
        has_any = true;
        *ret_is_as_seen &= !(entry->flags & ENTRY_BASE_UNKNOWN) &&
                           content_is_same(&entry->base, plan->tree->host_fd, action->item.path, &host, false);
    }
    return has_any;
}

static void drop_actions(struct plan_of_tree *plan, const struct git_dir *dir, inner_test *test)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++)
        if (!is_workspaces_action(dir, &plan->actions[i], test))
            plan->actions[kept++] = plan->actions[i];
    plan->count = kept;
}

/* Not even `force` can do that: the files of one side would take the other's refs away. */
static void refuse(struct plan_of_tree *plan, const struct git_dir *dir, const char *reason)
{
    cleanup_free char *path = path_join(dir->path, dir->format.is_reftable ? REFTABLE_LIST_FILE : "refs");
    drop_actions(plan, dir, git_is_ref_storage);
    plan_refuse(plan, path, reason, true);
}

static bool has_write_beneath(const struct git_writes *writes, const char *path)
{
    for (size_t i = 0; i < writes->count; i++)
        if (!writes->items[i].is_removal && path_is_within(writes->items[i].path, path))
            return true;
    return false;
}

/* New files get the permissions that the repository's others have. */
static void add_writes(struct plan_of_tree *plan, const struct git_dir *dir, const char *directory,
                       const struct git_writes *writes)
{
    cleanup_free char *head = path_join(dir->path, HEAD_REF);
    mode_t mode = node_at(plan->tree->host_fd, head).mode & 0666;
    size_t sorted = plan->count;
    for (const struct git_write *write = writes->items; write < writes->items + writes->count; write++) {
        cleanup_free char *path = path_join(directory, write->path);
        bool is_object = git_is_object(write->path);
        /* A ref that gives way to a directory is replaced by it. Where one that is gone has left a directory, it stays.
         */
        if (write->is_removal &&
            (has_write_beneath(writes, write->path) || !S_ISREG(node_at(plan->tree->host_fd, path).mode)))
            continue;
        if (is_object && plan_has(plan, sorted, path))
            continue;
        struct node node = {S_IFREG | (is_object ? mode & 0444 : mode), .mtime_ns = realtime_ns()};
        plan_write(plan, path, &node, write->is_removal ? NULL : &write->content);
    }
    plan_sort(plan, sorted);
}

static int write_refs(struct plan_of_tree *plan, const struct git_dir *dir, const struct ref_edits *edits)
{
    struct git_view host = git_dir_view(dir, GIT_HOST);
    cleanup_git_writes struct git_writes writes = {0};
    int r = refs_write(&host.files, dir->format, edits, &writes);
    if (r == 0)
        add_writes(plan, dir, dir->path, &writes);
    return r;
}

static void note_conflicts(struct plan_of_tree *plan, const struct git_dir *dir, const struct ref_merge *merge)
{
    for (size_t i = 0; i < merge->conflicts.count; i++) {
        const char *ref = merge->conflicts.items[i];
        cleanup_free char *path = path_join(dir->path, dir->format.is_reftable ? REFTABLE_LIST_FILE : ref);
        plan_refuse(plan, path, merge->reasons.items[i], false);
        plan->has_diverged |= string_starts_with(ref, BRANCH_PREFIX) || string_equal(ref, HEAD_REF);
    }
    if (merge->head_stays)
        strv_add(&plan->warnings, "the host has checked out something else meanwhile, so its HEAD was left as it is");
}

static void plan_refs(struct plan_of_tree *plan, struct git_dir *dir, bool is_reversal)
{
    bool is_as_seen = false;
    if (!survey_actions(plan, dir, git_is_ref_storage, &is_as_seen))
        return;
    CLEANUP(ref_state_free) struct ref_state base = {0};
    CLEANUP(ref_state_free) struct ref_state workspace = {0};
    CLEANUP(ref_state_free) struct ref_state host = {0};
    cleanup_strv struct strv moved = {0};
    (void)git_dir_read_refs(dir, GIT_BASE, &base);
    bool is_readable = git_dir_read_refs(dir, GIT_HOST, &host) == 0;
    is_readable &= git_dir_read_refs(dir, GIT_WORKSPACE, &workspace) == 0;
    refs_list_differences(&base.refs, &host.refs, &moved);
    is_as_seen &= moved.count == 0;

    bool is_removed = is_readable && !refs_find(&workspace.refs, HEAD_REF);
    if (is_removed || (is_as_seen && dir->changes_format))
        return;
    if (!is_readable || dir->changes_format || (is_reversal && base.refs.count == 0)) {
        refuse(plan, dir,
               dir->changes_format ? "the workspace has changed the repository's format, and the host's refs have moved"
                                   : "the refs cannot be merged, as a file of theirs is damaged, left out or gone");
        return;
    }

    cleanup_ref_merge struct ref_merge merge = {&dir->graph, &base, &workspace, &host};
    ref_merge_run(&merge);
    /* A workspace's own files never reach the host: git might read in them what the review has not. */
    if (is_as_seen && merge.conflicts.count == 0 && is_reversal)
        return;
    drop_actions(plan, dir, git_is_ref_storage);
    if (write_refs(plan, dir, &merge.edits) < 0)
        refuse(plan, dir, "the merged refs are too large to be written");
    note_conflicts(plan, dir, &merge);
}

/* The index is always written anew. That takes the marks of masked files off, and drops the cached trees, by which a
 * commit could hold what no entry says. */
static void plan_index(struct plan_of_tree *plan, struct git_dir *dir, const struct plan_order *order)
{
    cleanup_free char *path = path_join(dir->path, "index");
    const struct action *action = plan_find(plan, path, strlen(path));
    bool is_as_seen = false;
    if (!survey_actions(plan, dir, is_index, &is_as_seen) || !S_ISREG(action->wanted.mode) ||
        (order->is_reversal && is_as_seen))
        return;

    const struct git_view views[] = {git_dir_view(dir, GIT_BASE), git_dir_view(dir, GIT_WORKSPACE),
                                     git_dir_view(dir, GIT_HOST)};
    cleanup_index_file struct index_file base = {0};
    cleanup_index_file struct index_file ours = {0};
    cleanup_index_file struct index_file theirs = {0};
    size_t id_size = dir->format.id_size;
    bool has_base = index_read(&views[is_as_seen ? 2 : 0].files, id_size, &base) == 0;
    cleanup_index_merge struct index_merge merge = {dir->graph.store, &base, &ours, &theirs, order->unstaged};
    if ((!has_base && index_read(&views[2].files, id_size, &base) < 0) ||
        index_read(&views[1].files, id_size, &ours) < 0 || index_read(&views[2].files, id_size, &theirs) < 0 ||
        index_merge_run(&merge) < 0)
        return;

    /* Git trusts no cached status that is as new as its index, so the index gets the earlier time. */
    struct node host = node_at(plan->tree->host_fd, path);
    struct node node = {action->wanted.mode, NODE_GIT_INDEX,
                        .mtime_ns =
                            node_exists(&host) ? MIN(host.mtime_ns, action->wanted.mtime_ns) : action->wanted.mtime_ns};
    cleanup_buffer struct buffer content = {0};
    index_write(&merge.merged, &content);
    drop_actions(plan, dir, is_index);
    size_t sorted = plan->count;
    plan_write(plan, path, &node, &content);
    plan_sort(plan, sorted);
    add_writes(plan, dir, dir->common, &merge.objects);

    cleanup_free char *reason =
        merge.conflicts.count > 0
            ? xasprintf("%.300s was staged both on the host and in the workspace, and the two cannot be merged",
                        merge.conflicts.items[0])
            : NULL;
    if (reason || !has_base)
        plan_refuse(plan, path, reason ?: "it changed on the host, and the index that the workspace saw was not kept",
                    false);
}

static void plan_branch(struct plan_of_tree *plan, const struct new_branch *branch)
{
    cleanup_git_dirs struct git_dirs dirs = {0};
    const struct git_dir *dir = git_dirs_add(&dirs, plan->tree, branch->git_dir, NULL);
    const char *name = branch->edits.refs.items[0].name;
    CLEANUP(ref_state_free) struct ref_state host = {0};
    add_writes(plan, dir, dir->common, &branch->objects);
    if (git_dir_read_refs(dir, GIT_HOST, &host) < 0 || refs_find(&host.refs, name) ||
        refs_find_in_the_way(&host.refs, name) || write_refs(plan, dir, &branch->edits) < 0)
        refuse(plan, dir, "the host has just made a branch of that name, or its refs cannot be read");
}

static void spare_worktrees(struct plan_of_tree *plan)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->count; i++)
        if (!git_prunes_living_worktree(plan->tree, &plan->actions[i].item))
            plan->actions[kept++] = plan->actions[i];
    if (kept < plan->count)
        strv_add(&plan->warnings, "git pruned worktrees that it could not see from the workspace; they were kept");
    plan->count = kept;
}

static int add_to_fingerprint(void *sum, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd, (void)path;
    *(uint64_t *)sum += S_ISDIR(status->st_mode) ? 0 : fingerprint_of(status);
    return 0;
}

uint64_t plan_fingerprint_git(const struct plan_of_tree *plan)
{
    uint64_t sum = 0;
    STRV_EACH (directory, &plan->git_dirs) {
        const char *const places[] = {HEAD_REF, "index", PACKED_REFS_FILE, REFTABLE_LIST_FILE, "refs", "logs"};
        for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
            cleanup_free char *path = path_join(directory, places[i]);
            struct node node = node_at(plan->tree->host_fd, path);
            if (S_ISDIR(node.mode))
                (void)walk_tree(&(struct walk){plan->tree->host_fd, false, add_to_fingerprint, walk_past_closed, &sum},
                                path);
            else
                sum += digest_of((int64_t[]){(int64_t)node.inode, node.mtime_ns}, 2 * sizeof(int64_t)).low;
        }
    }
    return sum;
}

uint64_t plan_git_state(struct plan_of_tree *plan, const struct plan_order *order)
{
    cleanup_git_dirs struct git_dirs dirs = {0};
    if (!order->is_reversal)
        spare_worktrees(plan);
    git_dirs_find(plan->tree, order->paths, &dirs);
    for (size_t i = 0; i < dirs.count; i++)
        strv_add(&plan->git_dirs, dirs.items[i]->path);
    if (order->branch)
        strv_add(&plan->git_dirs, order->branch->git_dir);
    uint64_t fingerprint = plan_fingerprint_git(plan);

    for (size_t i = 0; i < dirs.count; i++) {
        cleanup_free char *head = path_join(dirs.items[i]->path, HEAD_REF);
        if (!dirs.items[i]->is_on_host ||
            git_prunes_living_worktree(plan->tree, (struct item[]){tree_find(plan->tree, 0, head)}))
            continue;
        plan_refs(plan, dirs.items[i], order->is_reversal);
        plan_index(plan, dirs.items[i], order);
    }
    if (order->branch)
        plan_branch(plan, order->branch);
    return fingerprint;
}
