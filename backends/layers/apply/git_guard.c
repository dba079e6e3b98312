/* The files of a git directory that are applied as files. A new object must be what its name says, none that the host
 * has may be lost, and git's notes to itself are not worth a conflict. Runs as the caller. */

#include "backends/git/object_files.h"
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

/* Whether the host will have a file that may name objects which an undo is to remove. */
static int visit_history(void *context, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd;
    const struct history_walk *walk = context;
    const char *inner = path + walk->prefix;
    if (!git_may_name_commits(inner, S_ISDIR(status->st_mode)))
        return S_ISDIR(status->st_mode) ? WALK_SKIP : 0;
    const struct item item = tree_find(walk->tree, 0, path);
    if (item.entry && entry_is_change(item.entry) && !paths_contain(walk->chosen, path))
        return MOVED_ON;
    struct node now = node_from_stat(status);
    return !S_ISDIR(now.mode) && host_changed(walk->tree, path, &now, walk->since_ns) ? MOVED_ON : 0;
}

/* The actions beneath one git directory's "objects". */
struct object_actions {
    struct plan_of_tree *plan;
    const struct plan_order *order;
    struct action *first;
    struct action *end;
    const char *git_dir;
    size_t prefix; /* of that in a path */
};

static void skip(struct action *action)
{
    action->skipped = true;
    action->conflict = NULL;
}

/* With the directories above it. */
static void keep_file(const struct object_actions *objects, struct action *action)
{
    skip(action);
    cleanup_free char *above = xstrdup(action->item.path);
    while (path_parent_length(above) > objects->prefix) {
        above[path_parent_length(above)] = '\0';
        struct action *parent = plan_find(objects->plan, above, strlen(above));
        if (parent && action_removes_directory(parent))
            skip(parent);
    }
}

/* An undo takes back what an apply added, unless the host has built on it. */
static void guard_reversal(const struct object_actions *objects)
{
    const struct tree *tree = objects->plan->tree;
    struct history_walk walk = {tree, objects->order->paths, objects->prefix, INT64_MAX};
    for (const struct action *action = objects->first; action < objects->end; action++)
        if (action->item.entry && !node_exists(&action->wanted))
            walk.since_ns = MIN(walk.since_ns, action->item.entry->since_ns);
    if (walk.since_ns == INT64_MAX ||
        walk_tree(&(struct walk){tree->host_fd, false, visit_history, NULL, &walk}, objects->git_dir) >= 0)
        return;
    for (struct action *action = objects->first; action < objects->end; action++)
        if (!node_exists(&action->wanted))
            skip(action);
}

/* Whether the host has put an object into a directory that the workspace has emptied and removed. */
static bool has_newcomer(const struct object_actions *objects, const struct action *action)
{
    cleanup_strv struct strv names = {0};
    (void)directory_list(objects->plan->tree->host_fd, action->item.path, &names);
    STRV_EACH (name, &names) {
        cleanup_free char *path = path_join(action->item.path, name);
        if (!plan_find(objects->plan, path, strlen(path)))
            return true;
    }
    return false;
}

static bool has_suffix(const char *path, const char *suffix)
{
    return string_equal(strrchr(path, '.'), suffix);
}

/* Returns whether all of them were seen to be sound. */
static bool check_new_files(const struct object_actions *objects, struct object_store *store,
                            const struct git_files *applied)
{
    bool is_sound = true;
    cleanup_free char *checked = NULL; /* the pack before, without its suffix */
    for (struct action *action = objects->first; action < objects->end; action++) {
        const char *inner = action->item.path + objects->prefix;
        bool is_pack = has_suffix(inner, ".pack") || has_suffix(inner, ".idx");
        cleanup_free char *stem = is_pack ? xmemdup(inner, (size_t)(strrchr(inner, '.') - inner)) : NULL;
        if (!action->item.entry || !S_ISREG(action->wanted.mode) ||
            (is_pack ? string_equal(stem, checked) : strchr(inner, '.') != NULL))
            continue;
        free(checked);
        checked = TAKE_PTR(stem);
        int r = object_file_check(store, applied, inner);
        is_sound &= r == 0;
        if (r == 0 || (r != -EBADMSG && objects->order->object_check == OBJECTS_CHECKED_IF_POSSIBLE))
            continue;
        action->skipped = false;
        action->is_firm = true;
        action->conflict = r == -EBADMSG ? "it holds a git object that is damaged, or is not what its name says"
                                         : "its git objects are too large or too many to be checked; --allow-sensitive "
                                           "takes them unchecked";
    }
    return is_sound;
}

/* A repack is followed, but no pruning: the workspace's git cannot know what the host still needs. What git derives
 * from objects is not checked, so the host goes without that until its own next gc. */
static void guard_apply(const struct object_actions *objects)
{
    const struct tree *tree = objects->plan->tree;
    cleanup_git_dirs struct git_dirs dirs = {0};
    struct git_dir *dir = git_dirs_add(&dirs, tree, objects->git_dir, objects->order->paths);
    if (!dir->is_on_host)
        return;
    const struct git_view host = git_dir_view(dir, GIT_HOST);
    dir->objects.side = GIT_APPLIED;
    bool is_final = objects->order->object_check != OBJECTS_UNCHECKED;
    cleanup_free char *guide = path_join(objects->git_dir, MULTI_PACK_INDEX);
    bool follows = is_final && check_new_files(objects, dir->graph.store, &dir->objects.files) &&
                   node_at(tree->host_fd, guide).mode == 0;

    bool has_kept = false;
    for (struct action *action = objects->first; action < objects->end; action++) {
        const char *inner = action->item.path + objects->prefix;
        bool is_removal = !node_exists(&action->wanted) && !S_ISDIR(action->host.mode) && !action->skipped;
        bool is_derived = git_is_object_guide(inner) ||
                          (node_exists(&action->wanted) && (has_suffix(inner, ".bitmap") || has_suffix(inner, ".rev")));
        bool is_needed = is_removal && git_is_object(inner) &&
                         !(follows && object_file_is_needless(dir->graph.store, &host.files, inner));
        if (is_derived || is_needed ||
            (!node_exists(&action->wanted) && S_ISDIR(action->host.mode) && has_newcomer(objects, action)))
            keep_file(objects, action);
        has_kept |= is_needed;
    }
    if (has_kept && is_final)
        strv_add(&objects->plan->warnings,
                 "git objects that the workspace pruned were kept, as the host may need them");
}

static bool removes_repository(const struct plan_of_tree *plan, const char *git_dir)
{
    const struct action *whole = plan_find(plan, git_dir, strlen(git_dir));
    return whole && action_removes_directory(whole);
}

void plan_guard_git(struct plan_of_tree *plan, const struct plan_order *order)
{
    struct action *end = plan->actions + plan->count;
    struct action *guarded = plan->actions;
    for (struct action *action = plan->actions; action < end; action++) {
        const char *path = action->item.path;
        const char *inner = tree_git_path(plan->tree, path);
        const char *objects = action >= guarded ? git_find_objects(inner) : NULL;
        if (objects) {
            size_t prefix = (size_t)(objects - path);
            for (guarded = action;
                 guarded < end && strncmp(guarded->item.path, path, prefix + strlen("objects/")) == 0;)
                guarded++;
            cleanup_free char *git_dir = xmemdup(path, MAX(prefix, 1) - 1);
            if (!removes_repository(plan, git_dir))
                (order->is_reversal ? guard_reversal : guard_apply)(
                    &(struct object_actions){plan, order, action, guarded, git_dir, prefix});
        }
        if (!action->item.entry || S_ISDIR(action->host.mode))
            continue;
        /* The host's index may need it, and the one that an apply writes does not. */
        bool is_shared = !order->is_reversal && git_is_shared_index(inner) && node_exists(&action->host);
        cleanup_free char *directory = is_shared ? xmemdup(path, path_parent_length(path)) : NULL;
        if ((action->conflict && git_is_expendable(inner)) || (is_shared && !removes_repository(plan, directory)))
            skip(action);
    }
}
