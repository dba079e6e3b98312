/* Taking the host's side discards the change. Taking any other gives the change the host's present version as its base.
 */
#include "backends/stage/ops/resolve.h"

#include "backends/layers/database.h"
#include "backends/layers/merge.h"
#include "backends/layers/repository/git_dir.h"
#include "backends/stage/history_content.h"
#include "backends/stage/ops/edit.h"
#include "backends/stage/ops/runs.h"
#include "backends/stage/ops/transaction.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

static const struct entry *change_at(const struct tree *tree, const char *path)
{
    const struct entry *entry = tree_find(tree, 0, path).entry;
    return entry && entry_is_change(entry) ? entry : NULL;
}

/* A database goes with its logs. */
static void list_unit(const struct tree *tree, const char *path, struct strv *out)
{
    if (!database_find_unit(tree, path, out))
        strv_add(out, path);
}

/* The workspace's own directory cannot stay over the host's file, nor can its file or deletion over what is to show. */
static void list_in_the_way(const struct tree *tree, const char *path, struct strv *out)
{
    const struct entry *entry = change_at(tree, path);
    if (entry && !(S_ISDIR(entry->staged.mode) && S_ISDIR(node_at(tree->host_fd, path).mode)))
        tree_list_beneath(tree, tree->layer_count, path, out);
    cleanup_free char *above = xmemdup(path, path_parent_length(path));
    for (; above[0]; above[path_parent_length(above)] = '\0')
        if ((entry = change_at(tree, above)) && !S_ISDIR(entry->staged.mode))
            strv_add(out, above);
}

/* A branch goes with its log, and one table of a reftable with all the others. */
static void list_git_companions(const struct tree *tree, const char *path, struct strv *out)
{
    const char *ref = strstr(tree_git_path(tree, path), "refs/");
    cleanup_free char *directory = xmemdup(path, path_parent_length(path));
    if (ref)
        strv_take(out, xasprintf("%.*slogs/%s", (int)(ref - path), path, ref));
    else if (string_equal(path_name(directory), "reftable"))
        tree_list_beneath(tree, tree->layer_count, directory, out);
}

static int refuse_other_refs(const struct tree *tree, const char *path, struct error *err)
{
    const char *inner = tree_git_path(tree, path);
    const char *tables = git_is_state(inner) ? strstr(inner, REFTABLE_LIST_FILE) : NULL;
    if (!tables)
        return 0;
    cleanup_free char *git_dir = xmemdup(path, (size_t)MAX(tables - path, 1) - 1);
    cleanup_strv struct strv moved = {0};
    git_dir_list_moved(tree, git_dir, &moved);
    if (moved.count <= 1)
        return 0;
    cleanup_free char *named = report_name_paths(&moved);
    error_raise(err, ERROR_CONFLICT,
                "nothing was resolved: a reftable holds all its refs together, and these would go: %s", named);
    return error_hint(
        err, "move the one ref with git inside the workspace, or save the work with 'sbxctl apply --branch NAME'");
}

static int take_host(struct review *review, const struct tree *tree, const char *path, struct report *out,
                     struct error *err)
{
    int r = refuse_other_refs(tree, path, err);
    if (r < 0)
        return r;
    struct dropped *dropped = &review->dropped[tree->role];
    for (size_t i = 0; i < TREE_ROLE_COUNT; i++)
        strv_free(&review->dropped[i].paths);
    dropped->is_merged_in_git = false;
    dropped->applied = !git_is_state(tree_git_path(tree, path));
    list_unit(tree, path, &dropped->paths);
    list_in_the_way(tree, path, &dropped->paths);
    if (git_is_state(tree_git_path(tree, path)))
        list_git_companions(tree, path, &dropped->paths);
    strv_sort_unique(&dropped->paths);
    cleanup_free char *subject = tree_shown_path(tree, path);
    return transaction_drop(review, HISTORY_RESOLVE, subject, out, err);
}

/* The host may have removed or replaced the directories above it. */
static int rebase_parents(struct edit *edit, const struct tree *tree, const char *path, struct error *err)
{
    int r = 0;
    cleanup_free char *above = xmemdup(path, path_parent_length(path));
    for (; r == 0 && above[0] && !S_ISDIR(node_at(tree->host_fd, above).mode);
         above[path_parent_length(above)] = '\0') {
        const struct entry *entry = tree_find(tree, 0, above).entry;
        cleanup_new_version struct new_version version = {.entry.staged = {S_IFDIR | 0755, .mtime_ns = realtime_ns()},
                                                          .fd = -1};
        if (entry && S_ISDIR(entry->staged.mode))
            version.entry.staged = entry->staged;
        new_version_base_on_host(&version, tree, above, false);
        r = edit_put(edit, tree->role, above, &version, err);
    }
    return r;
}

/* Without an entry, the workspace's side is that the path does not exist. */
static int keep_own_version(struct edit *edit, const struct tree *tree, const char *path, struct error *err)
{
    struct item item = tree_find(tree, 0, path);
    cleanup_new_version struct new_version version = {.fd = -1};
    if (item.entry)
        version.entry = *item.entry;
    const struct node *staged = &version.entry.staged;
    cleanup_fd int fd = node_has_content(staged) ? node_open(layer_files(item.layer), path, staged, true) : -1;
    if (node_has_content(staged) && fd < 0)
        return error_set(err, fd, "cannot read the workspace's %s", path);
    version.fd = fd;

    cleanup_buffer struct buffer marked = {0};
    cleanup_buffer struct buffer own = {0};
    if (item.entry && merge_is_unresolved(&item) && node_read(fd, staged, LIMIT_MERGE_BYTES, &marked) == 0) {
        text_drop_markers(&marked, &own);
        version.content = &own;
        version.entry.stamp = 0;
    }
    version.entry.flags &= ~ENTRY_UNRESOLVED;
    new_version_base_on_host(&version, tree, path, false);
    return edit_put(edit, tree->role, path, &version, err);
}

static int take_workspace(struct edit *edit, const struct tree *tree, const char *path, struct error *err)
{
    cleanup_strv struct strv unit = {0};
    list_unit(tree, path, &unit);
    const struct entry *entry = tree_find(tree, 0, path).entry;
    int r = entry && node_exists(&entry->staged) ? rebase_parents(edit, tree, path, err) : 0;
    /* A database that has no entry is the host's own. */
    for (size_t i = 0; r == 0 && i < unit.count; i++)
        if (i != DATABASE_MAIN || unit.count == 1 || tree_find(tree, 0, unit.items[i]).entry)
            r = keep_own_version(edit, tree, unit.items[i], err);
    return r;
}

static int refuse_markers(const char *path, const char *reason, struct error *err)
{
    error_raise(err, ERROR_INVALID_PARAMS, "%.700s cannot be given markers: %s", path, reason);
    return error_hint(err, "take one side with --take host or --take workspace");
}

/* A side that has deleted the file counts as empty, as does a base that is unknown. */
static int put_markers(struct edit *edit, const struct tree *tree, const char *path, struct error *err)
{
    struct item item = tree_find(tree, 0, path);
    if (item.entry && merge_is_unresolved(&item))
        return refuse_markers(path, "it has them already", err);
    cleanup_new_version struct new_version version = {.fd = -1};
    if (item.entry)
        version.entry = *item.entry;
    struct entry *entry = &version.entry;
    cleanup_buffer struct buffer base = {0};
    cleanup_buffer struct buffer own = {0};
    cleanup_buffer struct buffer marked = {0};
    if (item.entry && !(entry->flags & ENTRY_BASE_UNKNOWN) && S_ISREG(entry->base.mode) && node_exists(&entry->staged))
        (void)layer_read_base(item.layer, item.entry, &base);
    new_version_base_on_host(&version, tree, path, false);
    bool is_own_text =
        S_ISREG(entry->staged.mode) && merge_read_text(layer_files(item.layer), path, &entry->staged, true, &own);
    bool is_hosts_text = S_ISREG(entry->base.mode) && version.has_base && content_is_text(&version.base);
    if (is_own_text != node_exists(&entry->staged) || is_hosts_text != node_exists(&entry->base) ||
        !(is_own_text || is_hosts_text))
        return refuse_markers(path, "one of its sides is no text file, or is over 8 MiB", err);

    /* Against this base, a whole file and none are in conflict. */
    if (is_own_text != is_hosts_text) {
        buffer_truncate(&base, 0);
        buffer_append_string(&base, "\x01\n");
    }
    text_merge_with_markers(&base, &own, &version.base, &marked);
    entry->staged = (struct node){is_own_text ? entry->staged.mode : entry->base.mode, .mtime_ns = realtime_ns()};
    entry->stamp = 0;
    entry->flags |= ENTRY_UNRESOLVED;
    version.content = &marked;
    return rebase_parents(edit, tree, path, err) ?: edit_put(edit, tree->role, path, &version, err);
}

static const struct action *find_conflict(const struct review *review, const char *shown, const struct tree **ret_tree)
{
    for (size_t i = 0; i < review->apply.plan_count; i++) {
        const struct plan_of_tree *plan = &review->apply.plans[i];
        const char *path = i == TREE_GIT_DIR && path_is_within(shown, GIT_DIR_NAME) ? path_after_first(shown) : shown;
        const struct action *action = path ? plan_find(plan, path, strlen(path)) : NULL;
        *ret_tree = plan->tree;
        if (action && action->conflict)
            return action;
    }
    return NULL;
}

static int check_action(const struct tree *tree, const struct action *action, enum resolution take, struct error *err)
{
    const char *path = action->item.path;
    if (action->is_firm && !(action->item.entry && merge_is_unresolved(&action->item))) {
        error_raise(err, ERROR_CONFLICT, "%.500s cannot be resolved in the workspace: %s", path, action->conflict);
        return error_hint(err, "leave it out of the apply with --exclude");
    }
    if (!git_is_state(tree_git_path(tree, path)) || (take == TAKE_HOST && change_at(tree, path)))
        return 0;
    error_raise(err, ERROR_INVALID_PARAMS, "%.500s is git's own state, and cannot be resolved in that way", path);
    return error_hint(err, "'sbxctl apply --branch NAME' puts the workspace's commits on a branch of their own; "
                           "'sbxctl apply --force' takes the workspace's side");
}

int resolve_conflict(const struct stage_spec *spec, const char *path, enum resolution take, struct report *out,
                     struct error *err)
{
    cleanup_review struct review review = {0};
    struct stage *stage = &review.stage;
    cleanup_edit struct edit edit = {stage};
    int r = stage_open_current(spec, stage, err) ?: stage_require_layers(stage, "resolve a conflict", err);
    if (r < 0)
        return r;
    review_list(&review, true);
    if ((r = review_plan(&review, NULL, err)) < 0)
        return r;

    const struct tree *tree = NULL;
    const struct action *action = find_conflict(&review, path, &tree);
    if (!action) {
        error_raise(err, ERROR_NOT_FOUND, "there is no conflict at %.900s", path);
        return error_hint(err, "'sbxctl status' lists the conflicts");
    }
    if ((r = check_action(tree, action, take, err)) < 0)
        return r;
    cleanup_free char *in_tree = xstrdup(action->item.path);
    if (take == TAKE_HOST)
        return take_host(&review, tree, in_tree, out, err);
    r = (take == TAKE_WORKSPACE ? take_workspace : put_markers)(&edit, tree, in_tree, err);
    return r < 0 ? r : edit_commit(&edit, HISTORY_RESOLVE, path, out, err);
}
