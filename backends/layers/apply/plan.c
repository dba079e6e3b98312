#include "backends/layers/apply/plan.h"

#include <assert.h>
#include <fcntl.h>

#include "backends/layers/merge.h"
#include "backends/sys/file.h"
#include "protocol/base/alloc.h"

#define SET_ID_BITS (S_ISUID | S_ISGID)

static const char parent_deleted[] = "a directory above it was deleted on the host";
static const char parent_replaced[] = "a directory above it was replaced on the host by a link or a file";

static struct action *add_action(struct plan_of_tree *plan, struct action action)
{
    plan->actions = array_reserve(plan->actions, &plan->capacity, plan->count + 1, sizeof(action));
    plan->actions[plan->count] = action;
    return &plan->actions[plan->count++];
}

static struct item own_path(struct plan_of_tree *plan, const char *path, size_t length)
{
    strv_take(&plan->texts, xmemdup(path, length));
    return (struct item){.path = plan->texts.items[plan->texts.count - 1]};
}

void plan_add(struct plan_of_tree *plan, struct item item)
{
    if (!item.entry)
        add_action(plan, (struct action){.item = own_path(plan, item.path, strlen(item.path))});
    else
        add_action(plan, (struct action){.item = item, .wanted = item.entry->staged})->wanted.mode &= ~SET_ID_BITS;
}

static struct action *find_among(const struct plan_of_tree *plan, size_t count, const char *path, size_t length)
{
    cleanup_free char *copy = xmemdup(path, length);
    return length > 0 ? path_table_find(plan->actions, count, sizeof(*plan->actions), copy) : NULL;
}

struct action *plan_find(const struct plan_of_tree *plan, const char *path, size_t length)
{
    return find_among(plan, plan->count, path, length);
}

void plan_sort(struct plan_of_tree *plan, size_t sorted)
{
    if (plan->count > sorted)
        path_table_sort(plan->actions, plan->count, sizeof(*plan->actions));
}

/* Gives an action to each directory that a wanted path needs and the host no longer has. */
static void add_lost_parents(struct plan_of_tree *plan)
{
    size_t sorted = plan->count;
    cleanup_cursor struct cursor host = CURSOR_AT(plan->tree->host_fd);
    cleanup_strv struct strv lost = {0};
    for (size_t i = 0; i < sorted; i++) {
        cleanup_free char *path = xstrdup(plan->actions[i].item.path);
        while (node_exists(&plan->actions[i].wanted) && cursor_parent(&host, path) < 0 && host.fd != -EACCES) {
            path[path_parent_length(path)] = '\0';
            if (!path[0] || find_among(plan, sorted, path, strlen(path)))
                break;
            strv_add(&lost, path);
        }
    }
    strv_sort_unique(&lost);
    STRV_EACH (path, &lost) {
        const struct entry *entry = tree_find(plan->tree, 0, path).entry;
        struct node wanted = {.mode = S_IFDIR | 0755, .mtime_ns = realtime_ns()};
        if (entry && S_ISDIR(entry->staged.mode))
            wanted.mode = entry->staged.mode & ~SET_ID_BITS;
        add_action(plan, (struct action){.item = own_path(plan, path, strlen(path)), .wanted = wanted});
    }
    plan_sort(plan, sorted);
}

static const char *describe_conflict(const struct action *action)
{
    const struct entry *entry = action->item.entry;
    if (entry->flags & ENTRY_BASE_UNKNOWN)
        return "it changed on the host while the run was going on";
    if (!node_exists(&action->host))
        return "it was deleted on the host";
    if (!node_exists(&entry->base))
        return "it was also added on the host";
    if (!node_same_type(&entry->base, &action->host))
        return "it became another kind of file on the host";
    if (!node_exists(&entry->staged))
        return "it changed on the host and was deleted in the workspace";
    return "it changed on the host and in the workspace, and the changes cannot be merged";
}

static bool host_has_staged_content(const struct tree *tree, struct action *action)
{
    struct node staged = action->item.entry->staged;
    if (!node_may_equal(&staged, &action->host))
        return false;
    if (node_digest_at(layer_files(action->item.layer), action->item.path, &staged, true) < 0)
        return false;
    return content_is_same(&staged, tree->host_fd, action->item.path, &action->host, false);
}

/* A mode is merged like a line: the side that changed it wins. False if both did, differently. */
static bool merge_mode(struct action *action)
{
    const struct entry *entry = action->item.entry;
    mode_t ours = action->wanted.mode & ~SET_ID_BITS;
    mode_t theirs = action->host.mode & ~SET_ID_BITS;
    mode_t base = entry->base.mode & ~SET_ID_BITS;
    bool has_base = node_same_type(&entry->base, &action->host) && !(entry->flags & ENTRY_BASE_UNKNOWN);
    if (ours == theirs || (has_base && theirs == base))
        return true;
    /* Two new directories of one name are one directory. */
    if (has_base ? ours != base : !S_ISDIR(ours) || S_ISDIR(entry->base.mode))
        return false;
    action->wanted.mode = theirs;
    return true;
}

/* Three-way, for a file that both sides edited. Sets the action's content and returns true if the edits do not meet. */
static bool action_merge(const struct tree *tree, struct action *action)
{
    const struct item *item = &action->item;
    /* Lines that merge cleanly can still make a ref or a log that names the wrong commit. */
    if (!S_ISREG(item->entry->base.mode) || !S_ISREG(action->host.mode) || tree_git_path(tree, item->path))
        return false;

    cleanup_buffer struct buffer theirs = {0};
    if (!merge_read_text(tree->host_fd, item->path, &action->host, false, &theirs))
        return false;
    if (item->entry->stamp == 0)
        buffer_append(&action->content, buffer_string(&theirs), theirs.size);
    else if (!merge_item(item, &theirs, &action->content))
        return false;

    action->merged = true;
    action->wanted =
        (struct node){.mode = action->wanted.mode, .size = (int64_t)action->content.size, .mtime_ns = realtime_ns()};
    return true;
}

static bool reconcile(const struct tree *tree, struct action *action)
{
    const struct entry *entry = action->item.entry;
    const char *path = action->item.path;
    bool known = !(entry->flags & ENTRY_BASE_UNKNOWN);
    bool has_base_content = known && content_is_same(&entry->base, tree->host_fd, path, &action->host, false);
    if (!node_same_type(&action->wanted, &action->host))
        return has_base_content && (action->host.mode == entry->base.mode || !node_exists(&action->wanted));
    if (has_base_content && entry->stamp != 0)
        return merge_mode(action);

    if (S_ISREG(action->host.mode) && git_is_object(tree_git_path(tree, path))) {
        action->skipped = true;
        return true;
    }
    if (host_has_staged_content(tree, action)) {
        bool agreed = merge_mode(action);
        action->skipped = agreed && ((action->wanted.mode ^ action->host.mode) & ~SET_ID_BITS) == 0;
        return agreed;
    }
    if (known && !action->in_database && merge_mode(action) && action_merge(tree, action))
        return true;
    action->wanted.mode = entry->staged.mode & ~SET_ID_BITS;
    return false;
}

/* The reason why the nearest directory without an entry had to be made, if one had to. */
static const char *lost_parent(const struct plan_of_tree *plan, const struct action *parent)
{
    const char *reason = NULL;
    for (; parent && !parent->item.entry;
         parent = plan_find(plan, parent->item.path, path_parent_length(parent->item.path)))
        reason = node_exists(&parent->host) ? parent_replaced : parent_deleted;
    return reason;
}

static int judge(struct plan_of_tree *plan, struct action *action, struct cursor *host)
{
    const char *path = action->item.path;
    int parent_fd = cursor_parent(host, path);
    int r = cursor_stat(host, path, &action->host);
    if (r < 0)
        return r;

    const struct action *parent = parent_fd < 0 ? plan_find(plan, path, path_parent_length(path)) : NULL;
    action->inside = parent && action_makes_directory(parent);
    action->skipped = !node_exists(&action->wanted) && !node_exists(&action->host);
    if (!action->item.entry)
        return 0;

    if (action->skipped) {
        if (!parent && parent_fd < 0 && parent_fd != -ENOENT)
            action->conflict = parent_replaced;
        return 0;
    }
    /* git removes the directories of objects and refs whenever it has emptied them. */
    const char *lost = lost_parent(plan, parent);
    const char *inner = tree_git_path(plan->tree, path);
    bool is_routine =
        lost == parent_deleted && inner && strchr(inner, '/') && tree_git_path(plan->tree, parent->item.path);
    if (lost && !is_routine)
        action->conflict = lost;
    else if (!reconcile(plan->tree, action))
        action->conflict = describe_conflict(action);
    if (S_ISDIR(action->wanted.mode) && S_ISDIR(action->host.mode))
        action->wanted.mode |= action->host.mode & S_ISGID;
    return 0;
}

uint64_t fingerprint_of(const struct stat *status)
{
    struct node node = node_from_stat(status);
    const int64_t facts[] = {(int64_t)node.inode, node.size, S_ISDIR(node.mode) ? 0 : node.mtime_ns};
    return digest_of(facts, sizeof(facts)).low;
}

struct removal {
    struct plan_of_tree *plan;
    size_t sorted;
    uint64_t fingerprint;
    char *obstacle;
};

static int visit_removed(void *context, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd;
    struct removal *removal = context;
    removal->fingerprint += fingerprint_of(status);
    struct action *action = find_among(removal->plan, removal->sorted, path, strlen(path));
    if (!action)
        action =
            add_action(removal->plan, (struct action){
                                          .item = own_path(removal->plan, path, strlen(path)),
                                          .host = node_from_stat(status),
                                          .conflict = "it is new on the host, in a directory that is to be deleted",
                                      });
    action->inside = true;
    return 0;
}

/* The old directory is emptied only after the apply has taken effect, so it must be certain now that it can be. */
static int enter_removed(void *context, int fd, const char *path)
{
    struct removal *removal = context;
    struct stat status = {0};
    int r = fd < 0 ? fd : or_errno(fstat(fd, &status));
    if (r == 0 && fd_is_mount_root(fd))
        r = -EBUSY;
    if (r == 0 && status.st_uid != geteuid() && faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
        r = -errno;
    if (r < 0)
        removal->obstacle = xstrdup(path);
    return r;
}

static int add_newcomers(struct plan_of_tree *plan, struct error *err)
{
    size_t sorted = plan->count;
    for (size_t i = 0; i < sorted; i++) {
        if (plan->actions[i].inside || !action_removes_directory(&plan->actions[i]))
            continue;
        struct removal removal = {plan, sorted};
        const char *path = plan->actions[i].item.path;
        int r = walk_tree(&(struct walk){plan->tree->host_fd, false, visit_removed, enter_removed, &removal}, path);
        cleanup_free char *obstacle = removal.obstacle;
        if (r < 0)
            return error_set(err, r, "cannot delete the directory %s", obstacle ? obstacle : path);
        plan->actions[i].fingerprint = removal.fingerprint;
    }
    plan_sort(plan, sorted);
    return 0;
}

int plan_make(const struct tree *tree, const struct strv *paths, const struct progress *progress,
              struct plan_of_tree *out, struct error *err)
{
    assert(out->count == 0);
    out->tree = tree;
    STRV_EACH (path, paths) {
        struct item item = tree_find(tree, 0, path);
        if (item.entry)
            plan_add(out, item);
    }
    plan_complete_databases(out);
    add_lost_parents(out);

    cleanup_cursor struct cursor host = CURSOR_AT(tree->host_fd);
    for (size_t i = 0; i < out->count; i++) {
        int r = progress_step(progress, "checking", i, out->count, err);
        if (r < 0)
            return r;
        r = judge(out, &out->actions[i], &host);
        if (r < 0)
            return error_set(err, r, "cannot examine %s", out->actions[i].item.path);
    }
    plan_guard_git(out);
    plan_guard_databases(out);
    int r = add_newcomers(out, err);
    if (r < 0)
        return r;
    plan_excuse_caches(out);
    plan_guard_locks(out);
    return 0;
}

void plan_of_tree_free(struct plan_of_tree *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        buffer_free(&plan->actions[i].content);
        free(plan->actions[i].place);
    }
    free(plan->actions);
    strv_free(&plan->texts);
    strv_free(&plan->databases);
    layer_release(&plan->origin);
    *plan = (struct plan_of_tree){0};
}
