/* The files of a git directory that are applied as files. Pruning can lose a commit of the host's without touching any
 * file that the host changed, and git's notes to itself are not worth a conflict. Runs as the caller. */

#include "backends/layers/apply/plan.h"
#include "backends/layers/repository/git_dir.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define MOVED_ON (-ECANCELED)

static bool host_changed(const struct tree *tree, const char *path, struct node *now, int64_t since_ns)
{
    const struct entry *entry = tree_find(tree, 0, path).entry;
    if (entry)
        return entry->flags & ENTRY_BASE_UNKNOWN || !content_is_same(&entry->base, tree->host_fd, path, now, false);
    if (!tree->is_snapshot)
        return now->ctime_ns > since_ns;
    struct node then;
    return owned_stat(tree->origin_fd, path, &then) < 0 || node_digest_at(tree->origin_fd, path, &then, true) < 0 ||
           !content_is_same(&then, tree->host_fd, path, now, false);
}

struct history_walk {
    const struct tree *tree;
    const struct strv *chosen;
    size_t prefix;
    int64_t since_ns;
};

/* Whether the host will have a file that may name objects which the workspace's git knew nothing of. */
static int visit_history(void *context, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd;
    const struct history_walk *walk = context;
    const char *inner = path + walk->prefix;
    if (!git_may_name_commits(inner, S_ISDIR(status->st_mode)))
        return S_ISDIR(status->st_mode) ? WALK_SKIP : 0;
    const struct item item = tree_find(walk->tree, 0, path);
    if (git_prunes_living_worktree(walk->tree, &item) ||
        (item.entry && entry_is_change(item.entry) && !paths_contain(walk->chosen, path)))
        return MOVED_ON;
    struct node now = node_from_stat(status);
    return !S_ISDIR(now.mode) && host_changed(walk->tree, path, &now, walk->since_ns) ? MOVED_ON : 0;
}

static bool must_keep_objects(const struct plan_of_tree *plan, const struct plan_order *order, const char *git_dir,
                              int64_t since_ns)
{
    cleanup_free char *objects = path_join(git_dir, "objects");
    cleanup_free char *worktrees = path_join(git_dir, "worktrees");
    const struct action *whole = plan_find(plan, objects, strlen(objects));
    if (whole && action_removes_directory(whole))
        return false;
    /* The workspace's git may have pruned a worktree, and then all that only that one needs. */
    if (!order->is_reversal && S_ISDIR(node_at(plan->tree->host_fd, worktrees).mode))
        return true;
    struct history_walk walk = {plan->tree, order->paths, git_dir[0] ? strlen(git_dir) + 1 : 0, since_ns};
    return walk_tree(&(struct walk){plan->tree->host_fd, false, visit_history, NULL, &walk}, git_dir) < 0;
}

void plan_guard_git(struct plan_of_tree *plan, const struct plan_order *order)
{
    cleanup_free char *judged = NULL;
    int64_t judged_since_ns = 0;
    bool keep = false;
    bool has_kept = false;
    for (struct action *action = plan->actions; action < plan->actions + plan->count; action++) {
        const char *path = action->item.path;
        const char *inner = tree_git_path(plan->tree, path);
        if (!action->item.entry || action->skipped || !inner)
            continue;

        const char *objects = git_find_objects(inner);
        if (objects && !node_exists(&action->wanted)) {
            cleanup_free char *git_dir = xmemdup(path, objects > path ? (size_t)(objects - path) - 1 : 0);
            if (!string_equal(git_dir, judged) || action->item.entry->since_ns < judged_since_ns) {
                judged_since_ns = action->item.entry->since_ns;
                keep = must_keep_objects(plan, order, git_dir, judged_since_ns);
                free(judged);
                judged = TAKE_PTR(git_dir);
            }
            action->skipped = keep;
            action->conflict = keep ? NULL : action->conflict;
            has_kept |= keep;
        }
        if (action->conflict && git_is_expendable(inner) && !S_ISDIR(action->host.mode)) {
            action->conflict = NULL;
            action->skipped = true;
        }
    }
    if (has_kept && !order->is_reversal)
        strv_add(&plan->warnings, "git objects that the workspace pruned were kept, as the host may need them");
}
