#include "backends/git/ref_merge.h"

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

void ref_state_free(struct ref_state *state)
{
    ref_set_free(&state->refs);
    ref_logs_free(&state->logs);
}

void refs_list_differences(const struct ref_set *a, const struct ref_set *b, struct strv *out)
{
    for (size_t i = 0; i < a->count + b->count; i++) {
        const char *name = i < a->count ? a->items[i].name : b->items[i - a->count].name;
        if (!ref_same(refs_find(a, name), refs_find(b, name)))
            strv_add(out, name);
    }
    strv_sort_unique(out);
}

/* Dropping an entry changes the `old` of the next, so that does not count. */
static int compare_entries(const void *left, const void *right)
{
    const struct log_entry *a = left;
    const struct log_entry *b = right;
    return memcmp(&a->new, &b->new, sizeof(a->new))
               ?: a->rest.size != b->rest.size ? (a->rest.size > b->rest.size) - (a->rest.size < b->rest.size)
                                               : memcmp(a->rest.data, b->rest.data, a->rest.size);
}

/* A copy for set_has(), which borrows from the log. */
static struct ref_logs set_of(struct ref_logs log)
{
    struct ref_logs set = {xcalloc(log.count + 1, sizeof(*log.items)), log.count};
    for (size_t i = 0; i < log.count; i++)
        set.items[i] = log.items[i];
    qsort(set.items, set.count, sizeof(*set.items), compare_entries);
    return set;
}

static bool set_has(const struct ref_logs *set, const struct log_entry *entry)
{
    return bsearch(entry, set->items, set->count, sizeof(*set->items), compare_entries);
}

static void set_free(struct ref_logs *set)
{
    free(set->items);
}

#define cleanup_set CLEANUP(set_free)

void ref_log_list_lacking(struct ref_logs log, struct ref_logs other, struct id_list *out)
{
    cleanup_set struct ref_logs others = set_of(other);
    for (size_t i = log.count; i-- > 0;)
        if (!set_has(&others, &log.items[i]))
            ARRAY_APPEND(out, log.items[i].new);
}

static bool logs_same(struct ref_logs a, struct ref_logs b)
{
    for (size_t i = 0; a.count == b.count && i < a.count; i++)
        if (compare_entries(&a.items[i], &b.items[i]) != 0)
            return false;
    return a.count == b.count;
}

static bool is_whole(const struct ref_merge *merge, const struct log_entry *entry)
{
    struct object_store *store = merge->graph->store;
    return (entry->old.size == 0 || object_exists(store, &entry->old)) &&
           (entry->new.size == 0 || object_exists(store, &entry->new));
}

/* The host's entries, then the workspace's new ones. Those that the workspace dropped go only from the stash, where
 * that is what was asked for, and from a log that the host has not written. */
static void merge_log(struct ref_merge *merge, const char *name)
{
    const struct ref_logs base = ref_log_of(&merge->base->logs, name);
    const struct ref_logs workspace = ref_log_of(&merge->workspace->logs, name);
    const struct ref_logs host = ref_log_of(&merge->host->logs, name);
    if (logs_same(base, workspace))
        return;
    cleanup_set struct ref_logs in_base = set_of(base);
    cleanup_set struct ref_logs in_workspace = set_of(workspace);
    cleanup_set struct ref_logs in_host = set_of(host);
    bool is_stash = string_equal(name, STASH_REF);
    bool follows_drops = is_stash || logs_same(base, host);

    struct ref_logs *out = &merge->edits.logs;
    size_t first = out->count;
    for (size_t i = 0; i < host.count; i++)
        if (!follows_drops || !set_has(&in_base, &host.items[i]) || set_has(&in_workspace, &host.items[i]))
            ref_logs_add(out, &host.items[i]);
    for (size_t i = 0; i < workspace.count; i++)
        if (!set_has(&in_base, &workspace.items[i]) && !set_has(&in_host, &workspace.items[i]) &&
            (is_stash || is_whole(merge, &workspace.items[i])))
            ref_logs_add(out, &workspace.items[i]);
    /* Git finds a stash by the `old` of the one after it. */
    for (size_t i = first; is_stash && i < out->count; i++)
        out->items[i].old = i > first ? out->items[i - 1].new : (struct object_id){0};
    strv_add(&merge->edits.logged, name);
}

static bool is_ancestor(const struct ref_merge *merge, const struct ref *ancestor, const struct ref *of)
{
    return ancestor && of && ancestor->id.size > 0 && of->id.size > 0 &&
           graph_is_ancestor(merge->graph, &ancestor->id, &of->id);
}

static void add_conflict(struct ref_merge *merge, const char *name, char *reason)
{
    strv_add(&merge->conflicts, name);
    strv_take(&merge->reasons, reason);
}

static char *describe_conflict(const char *name, const struct ref *base, const struct ref *workspace,
                               const struct ref *host)
{
    if (!workspace)
        return xasprintf("%s was deleted in the workspace, and has moved on the host", name);
    if (!host)
        return xasprintf("%s has moved in the workspace, and was deleted on the host", name);
    return xasprintf("%s %s both on the host and in the workspace", name, base ? "has moved" : "was made or moved");
}

/* For a ref that both sides have changed, differently. Returns whether it gets the workspace's value. */
static bool settle(struct ref_merge *merge, const char *name, const struct ref *base, const struct ref *workspace,
                   const struct ref *host)
{
    if (string_equal(name, HEAD_REF) && workspace && workspace->target) {
        merge->head_stays = true;
        return false;
    }
    /* ORIG_HEAD and its like. */
    if (!string_equal(name, HEAD_REF) && !string_starts_with(name, "refs/"))
        return false;

    /* One side may have all that the other added, as when both have fetched. */
    bool can_advance = !string_starts_with(name, "refs/tags/");
    if (can_advance && is_ancestor(merge, workspace, host) && (!base || is_ancestor(merge, base, workspace)))
        return false;
    if (!can_advance || !is_ancestor(merge, host, workspace) || (base && !is_ancestor(merge, base, host)))
        add_conflict(merge, name, describe_conflict(name, base, workspace, host));
    return true;
}

static void merge_ref(struct ref_merge *merge, const char *name)
{
    const struct ref *base = refs_find(&merge->base->refs, name);
    const struct ref *workspace = refs_find(&merge->workspace->refs, name);
    const struct ref *host = refs_find(&merge->host->refs, name);
    if (!ref_same(host, workspace) && (ref_same(host, base) || settle(merge, name, base, workspace, host)))
        refs_put(&merge->edits.refs, workspace ?: &(struct ref){(char *)name});
}

static void merge_stash(struct ref_merge *merge)
{
    const struct ref_logs log = ref_log_of(&merge->edits.logs, STASH_REF);
    const struct ref top = {STASH_REF, log.count > 0 ? log.items[log.count - 1].new : (struct object_id){0}};
    if (!ref_same(&top, refs_find(&merge->host->refs, STASH_REF)))
        refs_put(&merge->edits.refs, &top);
}

static bool is_deleted(const struct ref_merge *merge, const char *name)
{
    const struct ref *edit = refs_find(&merge->edits.refs, name);
    return edit && ref_same(edit, NULL);
}

static size_t count_branches(const struct ref_set *refs)
{
    size_t count = 0;
    for (size_t i = 0; i < refs->count; i++)
        count += string_starts_with(refs->items[i].name, BRANCH_PREFIX);
    return count;
}

static void check_result(struct ref_merge *merge)
{
    const struct ref_set *host = &merge->host->refs;
    cleanup_strv struct strv in_the_way = {0};
    for (size_t i = 0; i < merge->edits.refs.count; i++) {
        const struct ref *edit = &merge->edits.refs.items[i];
        const struct ref *other = ref_same(edit, NULL) ? NULL : refs_find_in_the_way(host, edit->name);
        if (!other || is_deleted(merge, other->name))
            continue;
        add_conflict(merge, edit->name, xasprintf("%s cannot exist beside the host's %s", edit->name, other->name));
        strv_add(&in_the_way, other->name);
    }
    STRV_EACH (name, &in_the_way)
        refs_put(&merge->edits.refs, &(struct ref){name});

    const struct ref *head = refs_find(&merge->edits.refs, HEAD_REF) ?: refs_find(host, HEAD_REF);
    if (!head || !head->target)
        return;
    /* Without its only branch, a repository is as it was before its first commit. */
    if (is_deleted(merge, head->target) && count_branches(host) > 1)
        add_conflict(merge, head->target,
                     xasprintf("%s is to be deleted, and is checked out on the host", head->target));
    /* The workspace has checked out a branch that the host has deleted. */
    const struct ref *branch = refs_find(&merge->workspace->refs, head->target);
    if (branch && refs_find(&merge->edits.refs, HEAD_REF) && !refs_find(host, branch->name))
        refs_put(&merge->edits.refs, branch);
}

void ref_merge_run(struct ref_merge *merge)
{
    cleanup_strv struct strv logged = {0};
    const struct ref_logs *logs[] = {&merge->base->logs, &merge->workspace->logs};
    for (size_t side = 0; side < ARRAY_SIZE(logs); side++)
        for (size_t i = 0; i < logs[side]->count; i += ref_log_of(logs[side], logs[side]->items[i].ref).count)
            strv_add(&logged, logs[side]->items[i].ref);
    strv_sort_unique(&logged);
    STRV_EACH (name, &logged)
        merge_log(merge, name);

    cleanup_strv struct strv changed = {0};
    refs_list_differences(&merge->base->refs, &merge->workspace->refs, &changed);
    bool stash_is_a_log = strv_contains(&merge->edits.logged, STASH_REF);
    STRV_EACH (name, &changed)
        if (!stash_is_a_log || !string_equal(name, STASH_REF))
            merge_ref(merge, name);
    if (stash_is_a_log)
        merge_stash(merge);
    check_result(merge);
}

void ref_merge_free(struct ref_merge *merge)
{
    ref_edits_free(&merge->edits);
    strv_free(&merge->conflicts);
    strv_free(&merge->reasons);
}
