#include "backends/layers/apply/plan.h"

#include <assert.h>
#include <fcntl.h>

#include "backends/layers/merge.h"
#include "backends/sys/file.h"
#include "protocol/base/alloc.h"

#define SET_ID_BITS (S_ISUID | S_ISGID)
#define ATTEMPTS 4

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

bool plan_has(const struct plan_of_tree *plan, size_t sorted, const char *path)
{
    return find_among(plan, sorted, path, strlen(path));
}

static void set_content(struct action *action, const struct node *node, const struct buffer *content)
{
    action->has_content = true;
    action->wanted = (struct node){node->mode, node->flags & NODE_GIT_INDEX, (int64_t)content->size, node->mtime_ns};
    buffer_append(&action->content, buffer_string(content), content->size);
}

void plan_write(struct plan_of_tree *plan, const char *path, const struct node *node, const struct buffer *content)
{
    struct action *action = add_action(plan, (struct action){.item = own_path(plan, path, strlen(path))});
    if (content)
        set_content(action, node, content);
    if (mask_set_find(&plan->tree->masks, path)) {
        action->conflict = "the policy masks or protects it";
        action->is_firm = true;
    }
}

/* Two objects of one name are one. */
void plan_sort(struct plan_of_tree *plan, size_t sorted)
{
    if (plan->count == sorted)
        return;
    path_table_sort(plan->actions, plan->count, sizeof(*plan->actions));
    size_t kept = 1;
    for (size_t i = 1; i < plan->count; i++) {
        if (strcmp(plan->actions[kept - 1].item.path, plan->actions[i].item.path) == 0)
            buffer_free(&plan->actions[i].content);
        else
            plan->actions[kept++] = plan->actions[i];
    }
    plan->count = kept;
}

void plan_refuse(struct plan_of_tree *plan, const char *path, const char *reason, bool is_firm)
{
    if (!plan_has(plan, plan->count, path)) {
        add_action(plan, (struct action){.item = own_path(plan, path, strlen(path)), .skipped = true});
        plan_sort(plan, plan->count - 1);
    }
    struct action *action = plan_find(plan, path, strlen(path));
    action->conflict = action->conflict ?: own_path(plan, reason, strlen(reason)).path;
    action->is_firm |= is_firm;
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
    cleanup_buffer struct buffer merged = {0};
    if (item->entry->stamp != 0 && !merge_item(item, &theirs, &merged))
        return false;
    action->merged = true;
    set_content(action, &(struct node){action->wanted.mode, .mtime_ns = realtime_ns()},
                item->entry->stamp != 0 ? &merged : &theirs);
    return true;
}

/* The file's mode stays the host's. */
static void add_part(struct plan_of_tree *plan, const struct part *part)
{
    const struct tree *tree = plan->tree;
    struct node host = node_at(tree->host_fd, part->path);
    cleanup_buffer struct buffer theirs = {0};
    cleanup_buffer struct buffer merged = {0};
    bool is_clean = S_ISREG(host.mode) && merge_read_text(tree->host_fd, part->path, &host, false, &theirs) &&
                    text_merge(&part->base, &part->text, &theirs, &merged);
    const struct node node = {S_ISREG(host.mode) ? host.mode & ~SET_ID_BITS : S_IFREG | 0644,
                              .mtime_ns = realtime_ns()};
    plan_write(plan, part->path, &node, is_clean ? &merged : &part->text);
    struct action *action = &plan->actions[plan->count - 1];
    action->seen = host;
    action->conflict = is_clean ? action->conflict : "the chosen hunks cannot be merged with what the host has now";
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
    if (r < 0 || action->skipped)
        return r;
    if (node_exists(&action->seen) && !node_same_file(&action->seen, &action->host))
        return -EAGAIN;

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
    if (merge_is_unresolved(&action->item)) {
        action->conflict = "it still has conflict markers";
        action->is_firm = true;
    }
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

/* -EAGAIN if the host has changed something meanwhile from which the content of an action was made. */
static int attempt_plan(const struct tree *tree, const struct plan_order *order, struct plan_of_tree *out,
                        struct error *err)
{
    out->tree = tree;
    STRV_EACH (path, order->paths) {
        struct item item = tree_find(tree, 0, path);
        if (item.entry)
            plan_add(out, item);
    }
    plan_complete_databases(out);
    uint64_t git_fingerprint = plan_git_state(out, order);
    size_t sorted = out->count;
    for (size_t i = 0; order->parts && i < order->parts->count; i++)
        add_part(out, &order->parts->items[i]);
    plan_sort(out, sorted);
    add_lost_parents(out);

    cleanup_cursor struct cursor host = CURSOR_AT(tree->host_fd);
    for (size_t i = 0; i < out->count; i++) {
        int r = progress_step(order->progress, "checking", i, out->count, err);
        if (r < 0)
            return r;
        r = judge(out, &out->actions[i], &host);
        if (r < 0)
            return error_set(err, r, "cannot examine %s", out->actions[i].item.path);
    }
    if (plan_fingerprint_git(out) != git_fingerprint)
        return -EAGAIN;
    plan_guard_git(out, order);
    plan_guard_databases(out);
    int r = add_newcomers(out, err);
    if (r < 0)
        return r;
    plan_excuse_caches(out);
    plan_guard_locks(out);
    return 0;
}

int plan_make(const struct tree *tree, const struct plan_order *order, struct plan_of_tree *out, struct error *err)
{
    assert(out->count == 0);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        int r = attempt_plan(tree, order, out, err);
        if (r != -EAGAIN)
            return r;
        plan_of_tree_free(out);
    }
    out->tree = tree;
    error_raise(err, ERROR_BUSY, "a program on the host keeps changing what is to be merged in %s", tree->path);
    return error_hint(err, "nothing was changed; try again when it has finished");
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
    strv_free(&plan->git_dirs);
    strv_free(&plan->warnings);
    layer_release(&plan->origin);
    *plan = (struct plan_of_tree){0};
}
