/* Two ways to lose a commit of the host's touch no file that the host changed: pruning objects that it has come to
 * need, and adding a loose ref in front of one that it has packed. Runs as the caller. */

#include "backends/layers/apply/plan.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_PACKED_REFS_BYTES (256L * 1024 * 1024)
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
    size_t prefix;
    int64_t since_ns;
};

static int visit_history(void *context, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd;
    const struct history_walk *walk = context;
    const char *inner = path + walk->prefix;
    bool names_commits = git_may_name_commits(inner, S_ISDIR(status->st_mode));
    if (S_ISDIR(status->st_mode))
        return names_commits ? 0 : WALK_SKIP;
    struct node now = node_from_stat(status);
    return names_commits && host_changed(walk->tree, path, &now, walk->since_ns) ? MOVED_ON : 0;
}

static bool must_keep_objects(const struct plan_of_tree *plan, const char *git_dir, int64_t since_ns)
{
    cleanup_free char *objects = path_join(git_dir, "objects");
    const struct action *whole = plan_find(plan, objects, strlen(objects));
    if (whole && action_removes_directory(whole))
        return false;
    struct history_walk walk = {plan->tree, git_dir[0] ? strlen(git_dir) + 1 : 0, since_ns};
    return walk_tree(&(struct walk){plan->tree->host_fd, false, visit_history, NULL, &walk}, git_dir) < 0;
}

static char *directory_before(const char *path, const char *part)
{
    return xmemdup(path, part > path ? (size_t)(part - path) - 1 : 0);
}

static bool shadows_packed_ref(const struct tree *tree, const struct action *action, const char *ref)
{
    cleanup_free char *git_dir = directory_before(action->item.path, ref);
    cleanup_free char *path = path_join(git_dir, "packed-refs");
    struct node packed = {.mode = S_IFREG};
    cleanup_fd int fd = node_open(tree->host_fd, path, &packed, false);
    if (fd < 0 || node_stat(fd, "", &packed) < 0 || !host_changed(tree, path, &packed, action->item.entry->since_ns))
        return false;
    cleanup_buffer struct buffer text = {0};
    cleanup_free char *line_end = xasprintf(" %s\n", ref);
    return node_read(fd, &packed, LIMIT_PACKED_REFS_BYTES, &text) < 0 || strstr(buffer_string(&text), line_end);
}

void plan_guard_git(struct plan_of_tree *plan)
{
    cleanup_free char *judged = NULL;
    int64_t judged_since_ns = 0;
    bool keep = false;
    for (struct action *action = plan->actions; action < plan->actions + plan->count; action++) {
        const char *path = action->item.path;
        const char *inner = tree_git_path(plan->tree, path);
        if (!action->item.entry || action->skipped || !inner)
            continue;

        const char *objects = git_find_objects(inner);
        const char *ref = git_find_ref(inner);
        if (objects && !node_exists(&action->wanted)) {
            cleanup_free char *git_dir = directory_before(path, objects);
            if (!string_equal(git_dir, judged) || action->item.entry->since_ns < judged_since_ns) {
                judged_since_ns = action->item.entry->since_ns;
                keep = must_keep_objects(plan, git_dir, judged_since_ns);
                free(judged);
                judged = TAKE_PTR(git_dir);
            }
            action->skipped = keep;
            action->conflict = keep ? NULL : action->conflict;
            plan->keeps_objects |= keep;
        } else if (ref && !action->conflict && S_ISREG(action->wanted.mode) && !node_exists(&action->host) &&
                   shadows_packed_ref(plan->tree, action, ref)) {
            action->conflict = "the host has packed this ref since, and may have moved it";
        }
    }
}
