#include "backends/stage/ops/branch.h"

#include <inttypes.h>
#include <limits.h>

#include "backends/git/index_merge.h"
#include "backends/layers/merge.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define DEFAULT_MESSAGE "Uncommitted work from a sandbox"
#define UNKNOWN_NAME "sandboxd"
#define UNKNOWN_EMAIL "sandboxd@localhost"

struct drafting {
    struct review *review;
    struct branch_draft *out;
    struct strv *warnings;
    struct git_dirs dirs;
    struct git_dir *own;    /* with all the workspace's changes */
    struct git_dir *target; /* the common directory, as the apply leaves it */
    char *ref;
    char *own_branch; /* that the workspace's HEAD names */
    struct git_settings settings;
    struct committing committing;
    bool has_commits;
    struct strv paths; /* that the last commit may change */
};

static void drafting_free(struct drafting *drafting)
{
    git_dirs_free(&drafting->dirs);
    free(drafting->ref);
    free(drafting->own_branch);
    git_settings_free(&drafting->settings);
    index_free(&drafting->committing.index);
    strv_free(&drafting->paths);
}

void branch_draft_free(struct branch_draft *draft)
{
    free(draft->branch.git_dir);
    git_writes_free(&draft->branch.objects);
    ref_edits_free(&draft->branch.edits);
    strv_free(&draft->objects);
    contents_free(&draft->contents);
}

/* Git LFS keeps its files in the same way. */
static bool holds_objects(const char *inner)
{
    return inner && ((string_starts_with(inner, "objects/") && git_is_object(inner)) || string_equal(inner, "lfs") ||
                     path_is_within(inner, "lfs/objects"));
}

static int open_repository(struct drafting *drafting, struct error *err)
{
    const struct stage *stage = &drafting->review->stage;
    struct branch_draft *out = drafting->out;
    out->role = (enum tree_role)(stage->tree_count - 1);
    const struct tree *tree = &stage->trees[out->role];
    const char *index = stage_git_index_path(stage, out->role);
    cleanup_free char *path = xmemdup(index, path_parent_length(index));
    drafting->own = git_dirs_add(&drafting->dirs, tree, path, NULL);
    if (!drafting->own->is_on_host || drafting->own->changes_format ||
        git_dir_read_head(drafting->own, GIT_WORKSPACE, &out->tip, &drafting->own_branch) < 0) {
        error_raise(err, ERROR_UNAVAILABLE,
                    drafting->own->is_on_host
                        ? "nothing was applied: the workspace's git directory for %.800s cannot be read as the host's"
                        : "nothing was applied: %.800s is not the top of a git repository",
                    stage->spec.source);
        return error_hint(err, "apply without --branch, or take the files with 'sbxctl export'");
    }

    const struct git_dir common = {drafting->own->common};
    TREE_EACH (item, tree)
        if (!node_exists(&item.entry->base) && node_exists(&item.entry->staged) && !S_ISLNK(item.entry->staged.mode) &&
            holds_objects(git_dir_inner(&common, item.path)) && !tree_withholds(tree, item.path, item.entry))
            strv_add(&out->objects, item.path);
    drafting->target = git_dirs_add(&drafting->dirs, tree, common.path, &out->objects);
    out->branch.git_dir = xstrdup(common.path);
    return 0;
}

static int check_name(struct drafting *drafting, const char *name, struct error *err)
{
    drafting->ref = xasprintf(BRANCH_PREFIX "%s", name);
    if (name[0] == '-' || string_equal(name, HEAD_REF) || strlen(name) > NAME_MAX - strlen(".lock") ||
        !ref_name_is_valid(drafting->ref)) {
        error_raise(err, ERROR_INVALID_PARAMS,
                    "nothing was applied: git does not take '%.300s' as the name of a branch", name);
        return error_hint(err, "git-check-ref-format(1) has the rules");
    }
    CLEANUP(ref_state_free) struct ref_state host = {0};
    (void)git_dir_read_refs(drafting->target, GIT_HOST, &host);
    const struct ref *other = refs_find(&host.refs, drafting->ref) ?: refs_find_in_the_way(&host.refs, drafting->ref);
    const struct ref *head = refs_find(&host.refs, HEAD_REF);
    if (!other && !(head && string_equal(head->target, drafting->ref)))
        return 0;
    error_raise(err, ERROR_CONFLICT, "nothing was applied: the host has the branch %.300s already",
                other ? other->name + MIN(strlen(other->name), strlen(BRANCH_PREFIX)) : name);
    return error_hint(err, "choose another name");
}

static int note_path(void *paths, const struct git_leaf *old, const struct git_leaf *new)
{
    (void)old;
    strv_add(paths, new->path);
    return 0;
}

/* A path that the commits changed, and that is not pending, has been changed back since. */
static void list_changed_back(struct drafting *drafting)
{
    const struct tree *source = drafting->committing.source;
    cleanup_strv struct strv committed = {0};
    (void)trees_compare(drafting->committing.store, &drafting->committing.root_tree, &drafting->committing.tip_tree,
                        note_path, &committed);
    STRV_EACH (path, &committed) {
        const struct entry *entry = tree_find(source, 0, path).entry;
        if (!(entry && entry_is_change(entry)) && path_is_plain(path) && !mask_set_find(&source->masks, path) &&
            drafting->review->selects_all)
            strv_add(&drafting->paths, path);
    }
}

static void look_into_commits(struct drafting *drafting)
{
    struct commit_graph *graph = &drafting->target->graph;
    struct branch_draft *out = drafting->out;
    struct committing *committing = &drafting->committing;
    if (out->tip.size == 0)
        return;
    struct id_list known = {0};
    struct commit_list commits = {0};
    git_dir_list_known(drafting->own, &known);
    git_inspect_commits(drafting->target, &drafting->review->inquiry, &out->tip, &known, NULL, &out->contents);
    (void)graph_list(graph, &out->tip, &known, &commits);

    const struct commit *root = graph_find(graph, &out->tip);
    committing->tip_tree = root->tree;
    while (root && !root->error && !root->is_known && root->walk == graph->walks)
        root = root->parents.count > 0 ? graph_find(graph, &root->parents.items[0]) : NULL;
    committing->root_tree = root ? root->tree : (struct object_id){0};
    drafting->has_commits = commits.count > 0;
    free((void *)commits.items);
    free(known.items);
    list_changed_back(drafting);
}

/* The names that git refuses to check out, on file systems that ignore case too. */
static bool names_git_dir(const char *path)
{
    for (const char *rest = path; rest; rest = path_after_first(rest))
        if (path_is_within_any_case(rest, GIT_DIR_NAME))
            return true;
    return false;
}

static bool is_in_other_repository(const struct tree *source, const char *path)
{
    cleanup_free char *above = xmemdup(path, path_parent_length(path));
    for (; above[0]; above[path_parent_length(above)] = '\0') {
        cleanup_free char *dot_git = path_join(above, GIT_DIR_NAME);
        const struct entry *entry = tree_find(source, 0, dot_git).entry;
        if (entry ? node_exists(&entry->staged) : node_at(source->origin_fd, dot_git).mode != 0)
            return true;
    }
    return false;
}

static bool is_committed(const struct drafting *drafting, const char *path)
{
    struct git_leaf leaf;
    return trees_find(drafting->committing.store, &drafting->committing.tip_tree, path, &leaf) == 0 && leaf.mode;
}

static bool holds_anything(const struct tree *tree, const char *directory)
{
    struct tree_pass pass = tree_pass_from(tree, 0, tree->layer_count, directory);
    return tree_pass_next(&pass, &(struct item){0});
}

/* Git holds no empty directory and no FIFO, and an ignored file only if it was committed. Those stay pending. */
static int choose_files(struct drafting *drafting, struct error *err)
{
    struct change_list *list = &drafting->review->changes;
    const struct tree *source = drafting->committing.source;
    cleanup_free char *ignored = NULL; /* a directory of which HEAD has nothing */
    bool has_others = false;
    for (struct change *change = list->items; change < list->items + list->count; change++) {
        const char *path = change->new.path;
        if (change_is_in_git(change)) {
            change->tree = NULL;
            continue;
        }
        bool is_ignored =
            change->ignored && ((ignored && path_is_within(path, ignored)) || !is_committed(drafting, path));
        if (is_ignored && !(ignored && path_is_within(path, ignored))) {
            free(ignored);
            ignored = xstrdup(path);
        }
        bool is_others = !is_ignored && (names_git_dir(path) || is_in_other_repository(source, path));
        bool fits =
            node_has_content(change->after) || !node_exists(change->after) ||
            (S_ISDIR(change->after->mode) && (node_has_content(change->before) || holds_anything(source, path)));
        has_others |= is_others;
        if (is_ignored || is_others || !fits) {
            change->tree = NULL;
        } else if (merge_is_unresolved(&change->new)) {
            error_raise(err, ERROR_CONFLICT, "nothing was applied: %.800s still has conflict markers", path);
            return error_hint(err, "edit them out in the workspace, or take one side with 'sbxctl resolve'");
        } else {
            strv_add(&drafting->paths, path);
            strv_add(&drafting->paths, change->old.path);
        }
    }
    if (has_others)
        strv_add(drafting->warnings, "changes in submodules and other repositories inside the source stay pending");
    change_list_compact(list);
    strv_sort_unique(&drafting->paths);
    return 0;
}

/* Git's own rule for a name or an address in a commit. */
static char *identity_part(const char *value, const char *fallback)
{
    char *part = xstrdup(value && value[strspn(value, " <>\n")] ? value : fallback);
    for (char *at; (at = strpbrk(part, "<>\n"));)
        *at = ' ';
    return part;
}

static void add_commit(struct drafting *drafting, const struct object_id *tree, const char *who, const char *message)
{
    struct branch_draft *out = drafting->out;
    cleanup_buffer struct buffer text = {0};
    buffer_printf(&text, "tree %s\n", id_to_hex(tree).text);
    if (out->tip.size > 0)
        buffer_printf(&text, "parent %s\n", id_to_hex(&graph_find(&drafting->target->graph, &out->tip)->id).text);
    buffer_printf(&text, "author %s\ncommitter %s\n\n%s", who, who, message);
    buffer_append(&text, "\n", text.data[text.size - 1] != '\n');
    out->tip = object_add(drafting->committing.store, OBJECT_COMMIT, &text, &out->branch.objects);
    drafting->has_commits = true;
}

static int make_tree(struct drafting *drafting, struct object_id *ret, struct error *err)
{
    struct committing *committing = &drafting->committing;
    struct git_view view = git_dir_view(drafting->own, GIT_WORKSPACE);
    cleanup_fd int index_fd = view.files.open(&view.files, "index");
    struct node index = {0};
    if (index_fd >= 0 && node_stat(index_fd, "", &index) == 0)
        (void)index_read(&view.files, drafting->own->format.id_size, &committing->index);
    committing->index_ns = index.mtime_ns;

    cleanup_free struct git_leaf *edits = xcalloc(drafting->paths.count + 1, sizeof(*edits));
    size_t count = 0;
    int r = 0;
    STRV_EACH (path, &drafting->paths) {
        struct git_leaf tip;
        r = trees_find(committing->store, &committing->tip_tree, path, &tip);
        if (r < 0)
            break;
        if (tip.mode == GIT_MODE_SUBMODULE)
            continue;
        edits[count] = tip;
        if ((r = committing_take_file(committing, &edits[count], err)) < 0)
            return r;
        count += (edits[count].mode != tip.mode || !id_equal(&edits[count].id, &tip.id)) &&
                 (edits[count].mode || !S_ISDIR(tip.mode));
    }
    *ret = committing->tip_tree;
    if (r == 0 && count > 0)
        r = trees_edit(committing->store, &committing->tip_tree, edits, count, committing->objects, ret);
    return r < 0 ? error_set(err, r, "nothing was applied: cannot read the tree of the workspace's HEAD") : 0;
}

static int make_branch(struct drafting *drafting, const char *message, struct error *err)
{
    struct object_id tree;
    int r = make_tree(drafting, &tree, err);
    if (r < 0)
        return r;
    const struct stage_spec *spec = &drafting->review->stage.spec;
    git_settings_read(spec->source, spec->home, &drafting->settings);
    cleanup_free char *name = identity_part(drafting->settings.user_name, UNKNOWN_NAME);
    cleanup_free char *email = identity_part(drafting->settings.user_email, UNKNOWN_EMAIL);
    int64_t now = realtime_ns() / NS_PER_SECOND;
    cleanup_free char *who = xasprintf("%s <%s> %" PRId64 " +0000", name, email, now);
    if (!id_equal(&tree, &drafting->committing.tip_tree))
        add_commit(drafting, &tree, who, message && message[0] ? message : DEFAULT_MESSAGE);
    if (!drafting->has_commits)
        return 0;

    struct ref_edits *edits = &drafting->out->branch.edits;
    refs_put(&edits->refs, &(struct ref){drafting->ref, drafting->out->tip});
    strv_add(&edits->logged, drafting->ref);
    struct log_entry *entry = ref_logs_add(&edits->logs, &(struct log_entry){drafting->ref, .new = drafting->out->tip});
    ref_log_spell(drafting->own->format, name, email, now, "sbxctl apply --branch", &entry->rest);
    return 0;
}

static bool has_moved_other_refs(const struct drafting *drafting)
{
    cleanup_strv struct strv moved = {0};
    git_dir_list_moved(drafting->own->tree, drafting->own->common, &moved);
    return moved.count > (size_t)strv_contains(&moved, drafting->own_branch);
}

/* A rebase that has stopped holds commits and an autostash, and an index can hold a version that no file has. */
static bool has_work_elsewhere(struct drafting *drafting)
{
    TREE_EACH (item, drafting->own->tree)
        if (entry_is_change(item.entry) && node_has_content(&item.entry->staged) &&
            git_is_unfinished(git_dir_inner(drafting->own, item.path)))
            return true;

    struct committing *committing = &drafting->committing;
    const struct git_view view = git_dir_view(drafting->own, GIT_BASE);
    cleanup_index_file struct index_file base = {0};
    cleanup_strv struct strv staged = {0};
    (void)index_read(&view.files, drafting->own->format.id_size, &base);
    (void)index_list_differences(committing->store, &base, &committing->index, &staged);
    STRV_EACH (path, &staged)
        if (committing_lacks_staged(committing, path))
            return true;
    return false;
}

static struct object_id find_packed(const struct drafting *drafting, enum git_side side)
{
    const struct git_view view = git_dir_common_view(drafting->own, side);
    cleanup_ref_set struct ref_set packed = {0};
    (void)refs_read_packed(&view.files, drafting->own->format.id_size, &packed);
    const struct ref *ref = refs_find(&packed, drafting->own_branch);
    return ref ? ref->id : (struct object_id){0};
}

/* Whether the branch would stay moved without its loose file. */
static bool has_packed_own_branch(const struct drafting *drafting)
{
    const struct object_id ids[] = {find_packed(drafting, GIT_BASE), find_packed(drafting, GIT_WORKSPACE)};
    return !id_equal(&ids[0], &ids[1]);
}

/* Adds the changes of the git directory that the branch makes needless. Other refs stay pending, with the objects.
 * Returns false if one file holds both kinds. */
static bool add_git_changes(struct drafting *drafting)
{
    const struct git_dir common = {drafting->own->common};
    cleanup_free char *own_log = path_join("logs", drafting->own_branch);
    bool has_others = has_moved_other_refs(drafting);
    TREE_EACH (item, drafting->own->tree) {
        const char *own = git_dir_inner(drafting->own, item.path);
        const char *shared = git_dir_inner(&common, item.path);
        if (!shared || !entry_is_change(item.entry))
            continue;
        if (has_others && (path_is_within(shared, "reftable") ||
                           (string_equal(shared, PACKED_REFS_FILE) && has_packed_own_branch(drafting))))
            return false;
        bool is_checkouts = git_is_checkout_state(own) || git_is_shared_index(own) ||
                            string_equal(shared, drafting->own_branch) || string_equal(shared, own_log);
        bool is_history = git_is_ref_storage(own) || git_is_ref_storage(shared) || holds_objects(shared) ||
                          (git_is_expendable(shared) && !path_is_within(shared, "modules"));
        if (is_checkouts || (is_history && !has_others))
            change_list_add_item(&drafting->review->changes, drafting->own->tree, item);
    }
    return true;
}

int branch_draft_make(struct review *review, const char *name, const char *message, struct branch_draft *out,
                      struct strv *warnings, struct error *err)
{
    CLEANUP(drafting_free) struct drafting drafting = {review, out, warnings};
    int r = open_repository(&drafting, err) ?: check_name(&drafting, name, err);
    if (r < 0)
        return r;
    drafting.committing = (struct committing){&review->stage.trees[TREE_SOURCE], drafting.target->graph.store,
                                              .objects = &out->branch.objects};
    look_into_commits(&drafting);
    r = choose_files(&drafting, err);
    if (r == 0 && !out->contents.is_incomplete)
        r = make_branch(&drafting, message, err);
    if (r < 0 || !drafting.has_commits)
        return r;
    const char *reason = has_work_elsewhere(&drafting) ? "its index, or a merge or rebase in progress, holds more"
                         : !add_git_changes(&drafting)
                             ? "it has changed other refs that are stored in one file with its branch"
                             : NULL;
    out->keeps_all = reason != NULL;
    if (reason)
        strv_take(warnings, xasprintf("the work also stays pending in the workspace, as %s", reason));
    return 0;
}
