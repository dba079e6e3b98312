#include "backends/layers/apply/apply.h"

#include <assert.h>
#include <fcntl.h>

#include "backends/layers/apply/fault.h"
#include "backends/layers/apply/hardlinks.h"
#include "backends/layers/apply/inheritance.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* Builds one tree's temporaries and its part of the undo record. */
struct builder {
    struct apply *apply;
    const struct plan_of_tree *plan;
    struct layer *undo; /* NULL if the apply is final */
    struct index_draft reverse;
    struct cursor host;
    struct cursor staged;
    struct cursor kept;
    struct buffer text; /* of the file at hand, if `has_text` */
    bool has_text;
    struct flush host_flush;
    struct flush kept_flush;
    struct hardlinks hardlinks;
};

int apply_lock(int durable_fd, const struct tree *trees, size_t count, const struct progress *progress,
               struct error *err)
{
    cleanup_strv struct strv roots = {0};
    for (size_t i = 0; i < count; i++) {
        int r = root_lock(trees[i].host_fd, trees[i].path, progress, err);
        if (r < 0)
            return r;
        strv_add(&roots, trees[i].path);
    }
    return journal_recover(durable_fd, &roots, err);
}

void conflict_list_add(struct conflict_list *list, const struct tree *tree, const char *path, const char *reason,
                       size_t limit)
{
    if (list->total++ >= limit)
        return;
    strv_add(&list->paths, path);
    strv_add(&list->reasons, reason);
    strv_add(&list->roots, tree->role == TREE_SOURCE ? "" : tree->path);
}

void apply_list_conflicts(const struct apply *apply, bool force, size_t limit, struct conflict_list *out)
{
    for (const struct plan_of_tree *plan = apply->plans; plan < apply->plans + apply->plan_count; plan++) {
        for (size_t i = 0; i < plan->count; i++) {
            const struct action *action = &plan->actions[i];
            if (action->conflict && (!force || action->is_firm))
                conflict_list_add(out, plan->tree, action->item.path, action->conflict, limit);
        }
    }
}

void conflict_list_free(struct conflict_list *list)
{
    strv_free(&list->paths);
    strv_free(&list->reasons);
    strv_free(&list->roots);
}

static bool only_changes_mode(const struct action *action)
{
    return S_ISDIR(action->host.mode) && S_ISDIR(action->wanted.mode);
}

/* A directory that was read-only all along did not stop the command either. One that the host has closed since does. */
static bool may_open_up(const struct apply *apply, const struct tree *tree, const char *path, const struct node *now)
{
    const struct entry *entry = tree_find(tree, 0, path).entry;
    struct node then = entry ? entry->base : (struct node){0};
    if (!entry && tree->is_snapshot)
        (void)owned_stat(tree->origin_fd, path, &then);
    return apply->reverts || then.mode == now->mode;
}

/* Group bits that were only the mask of an ACL which a command set must not go to the group. */
static mode_t new_directory_mode(const struct apply *apply, const struct plan_of_tree *plan,
                                 const struct action *action)
{
    cleanup_cursor struct cursor host = CURSOR_AT(plan->tree->host_fd);
    cleanup_cursor struct cursor staged = CURSOR_AT(-1);
    cleanup_file_access struct file_access access = {0};
    if (only_changes_mode(action))
        (void)inheritance_find(plan, action, apply->reverts, &host, &staged, &access);
    return action->wanted.mode & ~(access.withheld & ~action->host.mode);
}

static void add_mode_steps(const struct apply *apply, size_t root, struct journal *journal)
{
    const struct plan_of_tree *plan = &apply->plans[root];
    cleanup_cursor struct cursor host = CURSOR_AT(plan->tree->host_fd);
    cleanup_strv struct strv paths = {0};
    for (const struct action *action = plan->actions; action < plan->actions + plan->count; action++) {
        if (action->skipped || action->inside)
            continue;
        const char *path = action->item.path;
        cleanup_free char *directory =
            xmemdup(path, only_changes_mode(action) ? strlen(path) : path_parent_length(path));
        if (directory[0] && (paths.count == 0 || !string_equal(paths.items[paths.count - 1], directory)))
            strv_take(&paths, TAKE_PTR(directory));
    }
    strv_sort_unique(&paths);

    STRV_EACH (path, &paths) {
        const struct action *action = plan_find(plan, path, strlen(path));
        struct step step = {.kind = STEP_MODE, .root = root};
        bool changes = action && !action->skipped;
        if (cursor_stat(&host, path, &step.old) < 0 || !S_ISDIR(step.old.mode) ||
            (!changes && (step.old.mode & S_IWUSR || !may_open_up(apply, plan->tree, path, &step.old))))
            continue;
        step.mode = changes ? new_directory_mode(apply, plan, action) : step.old.mode;
        step.path = xstrdup(path);
        journal_add(journal, step);
    }
}

/* Also says where each action's new file is built. */
static void add_steps(struct plan_of_tree *plan, size_t root, struct journal *journal)
{
    for (struct action *action = plan->actions; action < plan->actions + plan->count; action++) {
        const char *path = action->item.path;
        bool writes = node_exists(&action->wanted);
        if (action->skipped || only_changes_mode(action) || (action->inside && !writes))
            continue;
        if (action->inside) {
            action->place = path_join(plan_find(plan, path, path_parent_length(path))->place, path_name(path));
            continue;
        }
        cleanup_free char *directory = xmemdup(path, path_parent_length(path));
        if (writes)
            action->place = path_join(directory, journal_temporary(journal, journal->count).fresh);
        enum step_kind kind = !writes ? STEP_REMOVE : node_exists(&action->host) ? STEP_REPLACE : STEP_CREATE;
        journal_add(journal, (struct step){kind, root, xstrdup(path), action->host, action->fingerprint});
    }
}

/* The very file that an apply replaced goes back, with its owner and its attributes. */
static bool link_back(const struct action *action, int dir_fd, const char *name, struct node *written)
{
    if ((action->wanted.mode ^ action->item.entry->staged.mode) & ~(S_ISUID | S_ISGID) ||
        file_link(layer_files(action->item.layer), action->item.path, true, dir_fd, name) < 0)
        return false;
    /* A program that had it open may have gone on writing to it. */
    uint32_t is_index = written->flags & NODE_GIT_INDEX;
    if (node_stat(dir_fd, name, written) == 0) {
        written->flags = is_index | NODE_RACY;
        (void)node_digest_at(dir_fd, name, written, false);
    }
    return true;
}

/* An undo merges later edits against it. */
static void keep_text(struct builder *builder, const struct action *action, int fd, const struct node *node)
{
    const struct tree *tree = builder->plan->tree;
    const char *inner = tree_git_path(tree, action->item.path);
    if (fd < 0 || !builder->undo || !S_ISREG(action->wanted.mode) ||
        !(inner ? git_is_state(inner) : S_ISREG(action->host.mode)))
        return;
    builder->has_text = node_read(fd, node, (size_t)tree_base_limit(tree, action->item.path), &builder->text) == 0 &&
                        (inner || content_is_text(&builder->text));
}

/* A new name of a file that the host has under another gets what that one has. */
static const struct action *find_eldest_name(const struct builder *builder, const struct action *action)
{
    const struct entry *entry = node_exists(&action->host) ? NULL : action->item.entry;
    const struct hardlink *hardlink = entry ? hardlinks_find(&builder->hardlinks, &entry->staged) : NULL;
    const char *eldest = hardlink ? hardlink->eldest : NULL;
    const struct action *other = eldest ? plan_find(builder->plan, eldest, strlen(eldest)) : NULL;
    return other ?: action;
}

static int find_access(struct builder *builder, const struct action *action, struct file_access *out)
{
    return S_ISREG(action->wanted.mode) || S_ISDIR(action->wanted.mode)
               ? inheritance_find(builder->plan, action, builder->apply->reverts, &builder->host, &builder->staged, out)
               : 0;
}

static int copy_staged(struct builder *builder, const struct action *action, const struct file_access *access,
                       int dir_fd, struct node *written)
{
    const char *name = path_name(action->place);
    const struct node *staged = &action->item.entry->staged;
    struct hardlink *hardlink = hardlinks_find(&builder->hardlinks, staged);
    if (hardlink && hardlink->path && inheritance_allows_link(builder->plan, action, hardlink->path) &&
        hardlink_link(hardlink, builder->host.root_fd, action->wanted.mode, dir_fd, name, written))
        return 0;

    cursor_move(&builder->staged, layer_files(action->item.layer));
    cleanup_fd int fd = cursor_open(&builder->staged, action->item.path, staged, true);
    bool is_linked =
        builder->apply->reverts && !inheritance_has_moved_on(access, fd) && link_back(action, dir_fd, name, written);
    int r = is_linked ? 0 : fd < 0 ? fd : node_copy_as(fd, &action->wanted, access, dir_fd, name, written);
    if (r == 0)
        keep_text(builder, action, fd, is_linked ? written : staged);
    if (r == 0 && hardlink)
        hardlink_set(hardlink, action->place, written);
    return r;
}

/* Before anything is made in it, which inherits from it. Whether it hands its group down is its model's, or else its
 * parent's. Settles the mode that it will be finished with. */
static int make_directory(struct action *action, const struct file_access *access, int dir_fd, const char *name)
{
    int r = node_copy(-1, &action->wanted, dir_fd, name, NULL);
    if (r < 0)
        return r;
    mode_t mode = action->wanted.mode;
    if (access->is_whole ? access->hands_group_down : node_at(dir_fd, name).mode & S_ISGID)
        mode |= S_ISGID;
    if (access->has_group || access->withheld)
        r = node_prepare_directory(dir_fd, name, access, &mode);
    action->wanted.mode = mode;
    return r;
}

static int build(struct builder *builder, struct action *action, struct node *written)
{
    cleanup_file_access struct file_access access = {0};
    int dir_fd = find_access(builder, find_eldest_name(builder, action), &access)
                     ?: cursor_parent(&builder->host, action->place);
    if (dir_fd < 0)
        return dir_fd;
    flush_add_parent(&builder->host_flush, action->place);
    if (S_ISREG(action->wanted.mode) || S_ISDIR(action->wanted.mode))
        flush_add(&builder->host_flush, action->place);

    const char *name = path_name(action->place);
    if (action->has_content)
        return node_write_as(&action->content, &action->wanted, &access, dir_fd, name, written);
    if (node_has_content(&action->wanted))
        return copy_staged(builder, action, &access, dir_fd, written);
    if (!S_ISDIR(action->wanted.mode))
        return node_copy(-1, &action->wanted, dir_fd, name, NULL);
    int r = make_directory(action, &access, dir_fd, name);
    written->mode = action->wanted.mode;
    return r;
}

/* Whether what was built is what the index says, and so what was reviewed and found quiet. */
static bool was_built_whole(const struct builder *builder, const struct action *action, const struct node *written)
{
    const struct item *item = &action->item;
    if (!builder->apply->is_live || item->layer != builder->plan->tree->layers[0] ||
        !node_has_content(&action->wanted) || item->entry->flags & ENTRY_BORROWED)
        return true;
    const struct node *staged = &item->entry->staged;
    struct node now;
    bool can_compare =
        !action->has_content && staged->flags & written->flags & NODE_DIGEST && !(staged->flags & NODE_GIT_INDEX);
    return owned_stat(layer_files(item->layer), item->path, &now) == 0 && node_same_file(staged, &now) &&
           (!can_compare || node_same_digest(staged, written));
}

int apply_refuse_restless(const char *path, struct error *err)
{
    error_raise(err, ERROR_BUSY, "nothing was applied: a process in the workspace keeps writing %.700s", path);
    return error_hint(
        err, "try again when it has finished, leave the file out with --exclude, or end the workspace's processes "
             "with 'sbxctl stop'");
}

static int keep_for_undo(struct builder *builder, const struct action *action, const struct node *written)
{
    struct entry entry = {
        .staged = action->host,
        .base = *written,
        .stamp = node_has_content(&action->host),
        .since_ns = realtime_ns(),
        .saved_at = NOT_SAVED,
    };
    entry.staged.flags |= tree_node_flags(builder->plan->tree, action->item.path, &entry.staged);
    if ((action->has_content && !git_is_object(tree_git_path(builder->plan->tree, action->item.path))) ||
        builder->has_text)
        entry.saved_at = layer_save_base(builder->undo, action->has_content ? &action->content : &builder->text);
    index_draft_add(&builder->reverse, action->item.path, &entry);
    return undo_keep(&builder->host, action, &builder->kept, &builder->kept_flush);
}

static int build_all(struct builder *builder, struct error *err)
{
    const struct plan_of_tree *plan = builder->plan;
    hardlinks_gather(plan->tree, &builder->hardlinks);
    for (size_t i = 0; i < plan->count; i++) {
        struct action *action = &plan->actions[i];
        int r = progress_step(builder->apply->progress, "writing", i, plan->count, err);
        if (r < 0)
            return r;
        if (action->skipped)
            continue;
        struct node written = action->wanted;
        builder->has_text = false;
        buffer_truncate(&builder->text, 0);
        r = fault_step();
        if (r == 0 && action->place)
            r = build(builder, action, &written);
        if (action->place && !was_built_whole(builder, action, &written))
            return apply_refuse_restless(action->item.path, err);
        if (r < 0)
            return error_set(err, r, "cannot write %s", action->item.path);
        if (builder->undo && (r = keep_for_undo(builder, action, &written)) < 0) {
            builder->apply->could_not_keep = true;
            return error_set(err, r, "cannot keep a copy of the old %s", action->item.path);
        }
    }
    return 0;
}

/* The deepest first, as a mode may close the way to it. */
static int finish_directories(struct builder *builder, struct error *err)
{
    for (size_t i = builder->plan->count; i-- > 0;) {
        const struct action *action = &builder->plan->actions[i];
        if (!action_makes_directory(action))
            continue;
        int r = node_finish_directory(builder->host.root_fd, action->place, &action->wanted);
        if (r < 0)
            return error_set(err, r, "cannot write %s", action->item.path);
    }
    return 0;
}

static int write_record(struct builder *builder, struct error *err)
{
    int r = flush_run(&builder->kept_flush);
    if (r < 0)
        return error_set(err, r, "cannot write the old files of %s to the disk", builder->plan->tree->path);
    return layer_adopt(builder->undo, &builder->reverse) ? layer_write(builder->undo, true, err) : 0;
}

static int build_tree(struct builder *builder, struct error *err)
{
    int r = build_all(builder, err);
    if (r == 0)
        r = finish_directories(builder, err);
    if (r == 0 && ((r = fault_step()) < 0 || (r = flush_run(&builder->host_flush)) < 0))
        r = error_set(err, r, "cannot write the new files of %s to the disk", builder->plan->tree->path);
    if (r == 0 && builder->undo)
        builder->apply->could_not_keep = (r = write_record(builder, err)) < 0;

    index_draft_free(&builder->reverse);
    cursor_close(&builder->host);
    cursor_close(&builder->staged);
    cursor_close(&builder->kept);
    buffer_free(&builder->text);
    strv_free(&builder->host_flush.paths);
    strv_free(&builder->kept_flush.paths);
    hardlinks_free(&builder->hardlinks);
    return r;
}

static int build_trees(struct apply *apply, const struct journal *journal, struct error *err)
{
    cleanup_undo struct undo undo = UNDO_NONE;
    undo.name = xstrdup(apply->name);
    undo.workspace = xstrdup(apply->workspace);
    undo.is_snapshot = apply->reverts ? apply->reverts->is_snapshot : apply->plans[TREE_SOURCE].tree->is_snapshot;
    int r = apply->is_final ? 0 : undo_create(apply->durable_fd, &journal->roots, &undo, err);
    apply->could_not_keep = r < 0;

    for (size_t i = 0; r == 0 && i < apply->plan_count; i++) {
        struct layer *layer = undo.trees[i].layers[0];
        int kept_fd = layer ? layer_files(layer) : -1;
        struct builder builder = {
            .apply = apply,
            .plan = &apply->plans[i],
            .undo = layer,
            .host = CURSOR_AT(journal->root_fds[i]),
            .staged = CURSOR_AT(-1),
            .kept = CURSOR_AT(kept_fd),
            .host_flush = {journal->root_fds[i]},
            .kept_flush = {kept_fd},
        };
        r = build_tree(&builder, err);
    }
    return r;
}

int apply_run(struct apply *apply, struct error *err)
{
    assert(apply->name && apply->plan_count > 0 && apply->plan_count <= TREE_ROLE_COUNT);
    cleanup_journal struct journal journal = {
        .durable_fd = apply->durable_fd,
        .name = xstrdup(apply->name),
        .reverts = apply->reverts ? xstrdup(apply->reverts->name) : NULL,
    };
    for (size_t i = 0; i < apply->plan_count; i++) {
        strv_add(&journal.roots, apply->plans[i].tree->path);
        journal.root_fds[i] = apply->plans[i].tree->host_fd;
        add_mode_steps(apply, i, &journal);
        add_steps(&apply->plans[i], i, &journal);
    }

    fault_arm();
    int r = journal_begin(&journal, err);
    if (r == 0)
        r = build_trees(apply, &journal, err);
    r = journal_conclude(&journal, r, err);
    fault_disarm();
    apply->raced = xstrdup_or_null(journal.raced);
    return r;
}

void apply_free(struct apply *apply)
{
    for (size_t i = 0; i < apply->plan_count; i++)
        plan_of_tree_free(&apply->plans[i]);
    free(apply->name);
    free(apply->raced);
}
