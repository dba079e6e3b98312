#include "backends/layers/changes/git_review.h"

#include "backends/git/index_merge.h"
#include "backends/git/trees.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_SENSITIVE_PATHS 1000
#define REPLACEMENT_PREFIX "refs/replace/"

const char *const ref_op_names[REF_OP_COUNT] = {"created", "advanced", "rewritten", "deleted"};

void contents_free(struct contents *contents)
{
    strv_free(&contents->sensitive);
    strv_free(&contents->excluded);
}

/* Looks at what one commit or index has at each path that it changes. */
struct inspection {
    struct git_dir *dir;
    const struct git_inquiry *inquiry;
    const struct commit *commit; /* NULL for an index */
    struct contents *out;
};

static void note_failure(struct contents *contents, int result)
{
    contents->is_incomplete |= result == -ENOENT;
    contents->is_unread |= result < 0 && result != -ENOENT && result != -ENOTSUP;
}

/* A merge brings nothing of its own where it has what one of its parents had. */
static bool is_from_other_parent(const struct inspection *inspection, const struct git_leaf *leaf)
{
    struct commit_graph *graph = &inspection->dir->graph;
    for (size_t i = 1; inspection->commit && i < inspection->commit->parents.count; i++) {
        const struct commit *parent = graph_find(graph, &inspection->commit->parents.items[i]);
        struct git_leaf theirs;
        if (!parent->error && trees_find(graph->store, &parent->tree, leaf->path, &theirs) == 0 &&
            theirs.mode == leaf->mode && id_equal(&theirs.id, &leaf->id))
            return true;
    }
    return false;
}

/* Where the git directory lies apart from its work tree, the path is taken as it is. */
static char *path_in_source(const struct git_dir *dir, const char *path)
{
    bool is_beside = dir->tree->role == TREE_SOURCE && string_equal(path_name(dir->path), GIT_DIR_NAME);
    cleanup_free char *top = xmemdup(dir->path, is_beside ? path_parent_length(dir->path) : 0);
    return path_join(top, path);
}

static int inspect_leaf(void *context, const struct git_leaf *old, const struct git_leaf *new)
{
    const struct inspection *inspection = context;
    const struct git_inquiry *inquiry = inspection->inquiry;
    struct object_store *store = inspection->dir->graph.store;
    struct contents *out = inspection->out;
    bool is_file = S_ISREG(new->mode) || S_ISLNK(new->mode);
    out->is_incomplete |= is_file && !object_exists(store, &new->id) && !object_store_is_partial(store);

    cleanup_free char *path = path_in_source(inspection->dir, new->path);
    mode_t type = S_ISLNK(new->mode ?: old->mode) ? S_IFLNK : S_IFREG;
    if ((sensitivity_test(inquiry->sensitivity, inquiry->source, path, type) ||
         protection_covers(inquiry->source->protection, path, type)) &&
        !strv_contains(&out->sensitive, path) && !is_from_other_parent(inspection, new)) {
        strv_add(&out->sensitive, path);
        if (inquiry->excluded && glob_list_matches(inquiry->excluded, path, false))
            strv_add(&out->excluded, inspection->commit ? path : new->path);
    }
    return out->sensitive.count > LIMIT_SENSITIVE_PATHS ? -E2BIG : object_store_check_time(store);
}

static int inspect_commit(struct inspection *inspection, const struct commit *commit)
{
    struct commit_graph *graph = &inspection->dir->graph;
    const struct commit *parent = commit->parents.count > 0 ? graph_find(graph, &commit->parents.items[0]) : NULL;
    inspection->commit = commit;
    if (parent && parent->error)
        return parent->error;
    int r = trees_compare(graph->store, parent ? &parent->tree : &(struct object_id){0}, &commit->tree, inspect_leaf,
                          inspection);
    return r == -ENOENT && object_store_is_partial(graph->store) ? -ENODATA : r;
}

static void name_commit(struct commit_names *names, const struct commit *commit)
{
    if (names->total++ >= LIMIT_COMMITS_NAMED)
        return;
    names->ids[names->subjects.count] = commit->id;
    strv_add(&names->subjects, commit->subject ?: "");
}

void git_inspect_commits(struct git_dir *dir, const struct git_inquiry *inquiry, const struct object_id *tip,
                         const struct id_list *known, struct commit_names *out_names, struct contents *out)
{
    struct commit_list commits = {0};
    struct inspection inspection = {dir, inquiry, .out = out};
    note_failure(out, graph_list(&dir->graph, tip, known, &commits));
    out->is_unread |= commits.count > LIMIT_NEW_COMMITS;
    for (size_t i = 0; i < commits.count; i++) {
        if (out_names)
            name_commit(out_names, commits.items[i]);
        if (!out->is_unread)
            note_failure(out, inspect_commit(&inspection, commits.items[i]));
    }
    free((void *)commits.items);
    strv_sort_unique(&out->sensitive);
}

/* The review of one git directory. */
struct survey {
    struct git_review *review;
    const struct git_inquiry *inquiry;
    struct change_list *list;
    struct git_dir *dir;
    struct ref_state base;
    struct ref_state workspace;
    struct ref_state host;
    struct id_list known;
    struct id_list kept; /* what the workspace's refs name */
};

static void survey_free(struct survey *survey)
{
    ref_state_free(&survey->base);
    ref_state_free(&survey->workspace);
    ref_state_free(&survey->host);
    free(survey->known.items);
    free(survey->kept.items);
}

static bool is_at(const struct git_dir *dir, const struct item *item, const char *place)
{
    const char *inner = git_dir_inner(dir, item->path);
    return inner && path_is_within(inner, place);
}

/* Marks the files at or beneath `place`. Returns whether there were any. */
static bool mark_sensitive(const struct survey *survey, const char *place, bool is_by_ref)
{
    bool has_marked = false;
    for (struct change *change = survey->list->items; change < survey->list->items + survey->list->count; change++) {
        if (change->tree != survey->dir->tree || S_ISDIR(change_node(change)->mode) ||
            (!is_at(survey->dir, &change->new, place) && !is_at(survey->dir, &change->old, place)))
            continue;
        change->is_sensitive_by_ref |= is_by_ref && !change->sensitive;
        change->sensitive = has_marked = true;
    }
    return has_marked;
}

static void mark_storage_of(const struct survey *survey, const char *ref)
{
    cleanup_free char *log = path_join("logs", ref);
    const char *const places[] = {ref, PACKED_REFS_FILE, REFTABLE_LIST_FILE, log};
    for (size_t i = 0; i < ARRAY_SIZE(places) && !mark_sensitive(survey, places[i], true);)
        i++;
}

static void name_dropped(struct survey *survey, struct ref_change *change)
{
    struct commit_list commits = {0};
    (void)graph_list(&survey->dir->graph, &change->old, &survey->kept, &commits);
    for (size_t i = 0; i < commits.count; i++)
        name_commit(&change->dropped, commits.items[i]);
    free((void *)commits.items);
}

/* A merge can bring an old version back, though no commit seems to change it. */
static void inspect_outcome(struct survey *survey, struct ref_change *change)
{
    struct commit_graph *graph = &survey->dir->graph;
    struct inspection inspection = {survey->dir, survey->inquiry, &(struct commit){.error = 0}, &change->contents};
    if (!change->contents.is_unread && !change->contents.is_incomplete)
        change->contents.is_unread =
            trees_compare(graph->store, &graph_find(graph, &change->old)->tree, &graph_find(graph, &change->new)->tree,
                          inspect_leaf, &inspection) < 0;
    strv_sort_unique(&change->contents.sensitive);
}

static void describe_move(struct survey *survey, struct ref_change *change)
{
    bool can_advance = !string_starts_with(change->ref, "refs/tags/");
    change->op = change->old.size == 0                                                              ? REF_CREATED
                 : change->new.size == 0                                                            ? REF_DELETED
                 : can_advance &&graph_is_ancestor(&survey->dir->graph, &change->old, &change->new) ? REF_ADVANCED
                                                                                                    : REF_REWRITTEN;
    if (change->new.size > 0)
        git_inspect_commits(survey->dir, survey->inquiry, &change->new, &survey->known, &change->commits,
                            &change->contents);
    if (change->op >= REF_REWRITTEN)
        name_dropped(survey, change);
    if (change->op == REF_ADVANCED)
        inspect_outcome(survey, change);
}

/* The stash is a list, and its ref only names the first. Returns whether the list has changed. */
static bool describe_stash(struct survey *survey, struct ref_change *change)
{
    const struct ref_logs base = ref_log_of(&survey->base.logs, STASH_REF);
    const struct ref_logs workspace = ref_log_of(&survey->workspace.logs, STASH_REF);
    struct id_list pushed = {0};
    struct id_list dropped = {0};
    ref_log_list_lacking(workspace, base, &pushed);
    ref_log_list_lacking(base, workspace, &dropped);
    for (size_t i = 0; i < pushed.count; i++) {
        name_commit(&change->commits, graph_find(&survey->dir->graph, &pushed.items[i]));
        git_inspect_commits(survey->dir, survey->inquiry, &pushed.items[i], &survey->known, NULL, &change->contents);
    }
    for (size_t i = 0; i < dropped.count; i++)
        name_commit(&change->dropped, graph_find(&survey->dir->graph, &dropped.items[i]));
    if (pushed.count + dropped.count > 0 && change->new.size > 0)
        git_inspect_commits(survey->dir, survey->inquiry, &change->new, &survey->known, NULL, &change->contents);
    change->op = change->new.size == 0 ? REF_DELETED
                 : dropped.count > 0   ? REF_REWRITTEN
                 : change->old.size    ? REF_ADVANCED
                                       : REF_CREATED;
    free(pushed.items);
    free(dropped.items);
    return pushed.count + dropped.count > 0;
}

static bool is_sources_own(const struct git_dir *dir)
{
    return string_equal(dir->common, dir->tree->role == TREE_SOURCE ? GIT_DIR_NAME : "");
}

static void add_ref_change(struct survey *survey, struct ref_change *change)
{
    const struct git_dir *dir = survey->dir;
    if (ref_change_is_sensitive(change))
        mark_storage_of(survey, change->ref);
    if (change->contents.is_incomplete && !survey->review->incomplete)
        survey->review->incomplete = xstrdup(change->ref);
    change->ref = xstrdup(change->ref);
    change->git_dir = is_sources_own(dir) ? NULL : tree_shown_path(dir->tree, dir->path);
    ARRAY_APPEND(survey->review, *change);
}

/* HEAD counts as a ref of its own only while it is detached. */
static struct object_id id_of(const struct ref_set *refs, const char *name)
{
    const struct ref *ref = refs_find(refs, name);
    return ref && ref->target && string_equal(name, HEAD_REF) ? (struct object_id){0} : refs_resolve(refs, ref, &name);
}

/* Git shows a replacement in place of another commit, and a symbolic ref can lead to any file of the directory. */
static bool is_out_of_sight(const char *name, const struct ref *ref)
{
    return ref && !ref_same(ref, NULL) &&
           (string_starts_with(name, REPLACEMENT_PREFIX) ||
            (ref->target && !(string_starts_with(ref->target, "refs/") && ref_name_is_valid(ref->target))));
}

/* The commits of a detached HEAD may be on no branch. */
static bool strands_commits(struct survey *survey, const struct object_id *tip)
{
    struct commit_list commits = {0};
    (void)graph_list(&survey->dir->graph, tip, &survey->kept, &commits);
    free((void *)commits.items);
    return commits.count > 0;
}

/* What the workspace's git says that the ref named before it first moved it. */
static struct object_id first_logged(const struct survey *survey, const char *name)
{
    const struct ref_logs log = ref_log_of(&survey->workspace.logs, name);
    size_t known = ref_log_of(&survey->base.logs, name).count;
    return known < log.count ? log.items[known].old : (struct object_id){0};
}

static void review_ref(struct survey *survey, const char *name)
{
    const struct ref *base = refs_find(&survey->base.refs, name);
    const struct ref *workspace = refs_find(&survey->workspace.refs, name);
    const struct ref *host = refs_find(&survey->host.refs, name);
    struct ref_change change = {(char *)name, .old = id_of(base ? &survey->base.refs : &survey->host.refs, name),
                                .new = id_of(&survey->workspace.refs, name)};
    if (string_equal(name, STASH_REF) && describe_stash(survey, &change)) {
        add_ref_change(survey, &change);
        return;
    }
    if (ref_same(base, workspace) || ref_same(host, workspace))
        return;

    bool is_head = string_equal(name, HEAD_REF);
    if (is_head && workspace && is_sources_own(survey->dir) && survey->dir->is_on_host && !survey->review->checked_out)
        survey->review->checked_out = xstrdup(workspace->target ?: id_to_hex(&workspace->id).text);
    change.contents.is_unread = is_out_of_sight(name, workspace);
    bool is_named =
        is_head ? change.new.size > 0 || (change.old.size > 0 && workspace && strands_commits(survey, &change.old))
                : string_starts_with(name, "refs/");
    if (!change.contents.is_unread &&
        (!is_named || change.old.size + change.new.size == 0 ||
         (!base && host && graph_is_ancestor(&survey->dir->graph, &change.new, &change.old))))
        return;
    /* Without a base, a move that does not advance the host's ref is a conflict, and says nothing of a rewrite. */
    if (!base && host && !graph_is_ancestor(&survey->dir->graph, &change.old, &change.new))
        change.old = first_logged(survey, name);
    describe_move(survey, &change);
    add_ref_change(survey, &change);
}

static void mark_all_refs(const struct survey *survey)
{
    const char *const places[] = {HEAD_REF, "refs", PACKED_REFS_FILE, "reftable", "logs"};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        mark_sensitive(survey, places[i], false);
}

static void review_refs(struct survey *survey)
{
    struct git_dir *dir = survey->dir;
    (void)git_dir_read_refs(dir, GIT_BASE, &survey->base);
    (void)git_dir_read_refs(dir, GIT_HOST, &survey->host);
    if (git_dir_read_refs(dir, GIT_WORKSPACE, &survey->workspace) < 0) {
        mark_all_refs(survey);
        return;
    }
    /* Without a HEAD, git takes the directory for no repository. A worktree's goes when git removes that. */
    if (ref_same(refs_find(&survey->workspace.refs, HEAD_REF), NULL) && string_equal(dir->path, dir->common))
        mark_all_refs(survey);
    git_dir_list_known(dir, &survey->known);
    for (size_t i = 0; i < survey->workspace.refs.count; i++)
        if (survey->workspace.refs.items[i].id.size > 0)
            ARRAY_APPEND(&survey->kept, survey->workspace.refs.items[i].id);

    cleanup_strv struct strv names = {0};
    strv_add(&names, STASH_REF);
    refs_list_differences(&survey->base.refs, &survey->workspace.refs, &names);
    STRV_EACH (name, &names) {
        if (object_store_check_time(dir->graph.store) < 0) {
            mark_all_refs(survey);
            return;
        }
        review_ref(survey, name);
    }
}

/* The next commit on the host would take whatever is staged. */
static void review_index(struct survey *survey)
{
    struct git_dir *dir = survey->dir;
    cleanup_free char *path = path_join(dir->path, "index");
    if (!paths_contain(dir->chosen, path))
        return;
    struct git_view base_view = git_dir_view(dir, GIT_BASE);
    struct git_view host_view = git_dir_view(dir, GIT_HOST);
    struct git_view workspace_view = git_dir_view(dir, GIT_WORKSPACE);
    cleanup_index_file struct index_file base = {0};
    cleanup_index_file struct index_file workspace = {0};
    cleanup_strv struct strv staged = {0};
    CLEANUP(contents_free) struct contents contents = {0};
    if (index_read(&base_view.files, dir->format.id_size, &base) < 0)
        (void)index_read(&host_view.files, dir->format.id_size, &base);
    int r = index_read(&workspace_view.files, dir->format.id_size, &workspace)
                ?: index_list_differences(dir->graph.store, &base, &workspace, &staged);

    struct inspection inspection = {dir, survey->inquiry, .out = &contents};
    for (size_t i = 0; r == 0 && i < staged.count; i++) {
        const struct index_entry *entry = index_find(&workspace, staged.items[i]);
        struct git_leaf leaf = {staged.items[i]};
        if (entry)
            leaf = (struct git_leaf){entry->path, entry->mode, entry->id};
        r = inspect_leaf(&inspection, &leaf, &leaf);
    }
    strv_extend(&survey->review->unstaged, &contents.excluded);
    if (r < 0 || contents.sensitive.count > contents.excluded.count)
        mark_sensitive(survey, "index", false);
    if (contents.is_incomplete && !survey->review->incomplete)
        survey->review->incomplete = tree_shown_path(dir->tree, path);
}

void git_review_add(struct git_review *review, const struct git_inquiry *inquiry, struct change_list *list,
                    const struct tree *tree)
{
    cleanup_strv struct strv chosen = {0};
    for (struct change *change = list->items; change < list->items + list->count; change++) {
        if (change->tree != tree || !change_is_in_git(change))
            continue;
        strv_add(&chosen, change->new.path);
        if (change->op == CHANGE_RENAMED)
            strv_add(&chosen, change->old.path);
    }
    strv_sort_unique(&chosen);

    cleanup_git_dirs struct git_dirs dirs = {0};
    git_dirs_find(tree, &chosen, &dirs);
    for (size_t i = 0; i < dirs.count; i++) {
        CLEANUP(survey_free) struct survey survey = {review, inquiry, list, dirs.items[i]};
        review_refs(&survey);
        review_index(&survey);
    }
    for (size_t i = 0; dirs.is_incomplete && i < list->count; i++)
        list->items[i].sensitive |= change_is_git_state(&list->items[i]);
    strv_sort_unique(&review->unstaged);
}

void git_review_free(struct git_review *review)
{
    for (struct ref_change *change = review->items; change < review->items + review->count; change++) {
        free(change->ref);
        free(change->git_dir);
        strv_free(&change->commits.subjects);
        strv_free(&change->dropped.subjects);
        contents_free(&change->contents);
    }
    free(review->items);
    free(review->checked_out);
    strv_free(&review->unstaged);
    free(review->incomplete);
    *review = (struct git_review){0};
}
