/* Pairs deletions with additions: files by their content, directories by the files that moved with them, and then
 * whatever kept its name inside a renamed directory. */

#include "backends/layers/changes/change_list.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

struct candidate {
    struct change *change;
    struct node node;
    const char *name;
};

struct candidates {
    struct candidate *items;
    size_t count;
};

/* From the most telling to the least. */
enum likeness {
    SAME_INODE,
    SAME_CONTENT_TIME_NAME,
    SAME_CONTENT_TIME,
    SAME_CONTENT_NAME,
    SAME_CONTENT,
    LIKENESS_COUNT,
};

#define ORDER_BY(a, b) \
    do { \
        if ((a) != (b)) \
            return (a) < (b) ? -1 : 1; \
    } while (0)

static int compare_likeness(const struct candidate *a, const struct candidate *b, enum likeness likeness)
{
    ORDER_BY(a->node.mode & S_IFMT, b->node.mode & S_IFMT);
    ORDER_BY(a->node.size, b->node.size);
    if (likeness <= SAME_CONTENT_TIME)
        ORDER_BY(a->node.mtime_ns, b->node.mtime_ns);
    if (likeness == SAME_INODE) {
        ORDER_BY(a->node.inode, b->node.inode);
        return 0;
    }
    ORDER_BY(a->node.digest.low, b->node.digest.low);
    ORDER_BY(a->node.digest.high, b->node.digest.high);
    return likeness == SAME_CONTENT_TIME_NAME || likeness == SAME_CONTENT_NAME ? strcmp(a->name, b->name) : 0;
}

static int compare_candidates(const void *left, const void *right, void *likeness)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    int order = compare_likeness(a, b, *(enum likeness *)likeness);
    return order ? order : (a->change > b->change) - (a->change < b->change);
}

static bool is_free(const struct change *change, enum change_op op)
{
    return change && change->tree && change->op == op;
}

static void pair(struct change *deleted, struct change *added)
{
    added->op = CHANGE_RENAMED;
    added->before = deleted->before;
    added->old = deleted->old;
    deleted->tree = NULL;
}

static struct candidates gather(const struct change_list *list, enum change_op op)
{
    struct candidates found = {.items = xcalloc(list->count, sizeof(*found.items))};
    for (struct change *change = list->items; change < list->items + list->count; change++)
        if (change->op == op)
            found.items[found.count++] = (struct candidate){
                change, op == CHANGE_ADDED ? *change->after : *change->before, path_name(change->new.path)};
    return found;
}

static int compare_sizes(const void *a, const void *b)
{
    ORDER_BY(((const struct candidate *)a)->node.size, ((const struct candidate *)b)->node.size);
    return 0;
}

static void digest_candidate(struct candidate *candidate)
{
    const struct change *change = candidate->change;
    const struct item *item = change->op == CHANGE_ADDED ? &change->new : &change->old;
    const struct node *node = change->op == CHANGE_ADDED ? change->after : change->before;
    if (item->entry && node == &item->entry->staged)
        (void)node_digest_at(layer_files(item->layer), item->path, &candidate->node, true);
    else
        (void)node_digest_at(change->tree->origin_fd, item->path, &candidate->node, change->tree->is_snapshot);
}

/* Drops the candidates that have no counterpart of their size, and reads the others. */
static void digest_plausible(struct candidates *these, struct candidates *others)
{
    qsort(others->items, others->count, sizeof(*others->items), compare_sizes);
    size_t kept = 0;
    for (size_t i = 0; i < these->count; i++) {
        if (!bsearch(&these->items[i], others->items, others->count, sizeof(*others->items), compare_sizes))
            continue;
        digest_candidate(&these->items[i]);
        these->items[kept++] = these->items[i];
    }
    these->count = kept;
}

/* Empty files and directories are all alike, so only their times can tell. */
static bool qualifies(const struct candidate *candidate, enum change_op op, enum likeness likeness)
{
    if (!is_free(candidate->change, op))
        return false;
    if (candidate->node.size == 0)
        return likeness <= SAME_CONTENT_TIME;
    return likeness == SAME_INODE || candidate->node.flags & NODE_DIGEST;
}

static void pair_alike(struct candidates *deleted, struct candidates *added, enum likeness likeness, bool directories)
{
    qsort_r(deleted->items, deleted->count, sizeof(*deleted->items), compare_candidates, &likeness);
    qsort_r(added->items, added->count, sizeof(*added->items), compare_candidates, &likeness);
    for (size_t d = 0, a = 0; d < deleted->count && a < added->count;) {
        const struct candidate *old = &deleted->items[d];
        const struct candidate *new = &added->items[a];
        int order = compare_likeness(old, new, likeness);
        if (order < 0 || !qualifies(old, CHANGE_DELETED, likeness) || S_ISDIR(old->node.mode) != directories)
            d++;
        else if (order > 0 || !qualifies(new, CHANGE_ADDED, likeness))
            a++;
        else
            pair(old->change, new->change);
    }
}

static struct change *find_change(const struct change_list *list, const char *path)
{
    return path_table_find(list->items, list->count, sizeof(*list->items), path);
}

static struct change *find_parent(const struct change_list *list, const char *path)
{
    cleanup_free char *parent = xmemdup(path, path_parent_length(path));
    return find_change(list, parent);
}

static void pair_parents(const struct change_list *list)
{
    for (size_t i = list->count; i-- > 0;) {
        const struct change *change = &list->items[i];
        if (change->op != CHANGE_RENAMED || !string_equal(path_name(change->old.path), path_name(change->new.path)))
            continue;
        struct change *old = find_parent(list, change->old.path);
        struct change *new = find_parent(list, change->new.path);
        if (is_free(old, CHANGE_DELETED) && is_free(new, CHANGE_ADDED))
            pair(old, new);
    }
}

static void pair_children(const struct change_list *list)
{
    for (struct change *new = list->items; new < list->items + list->count; new ++) {
        const struct change *parent = is_free(new, CHANGE_ADDED) ? find_parent(list, new->new.path) : NULL;
        if (!is_free(parent, CHANGE_RENAMED))
            continue;
        cleanup_free char *path = path_join(parent->old.path, path_name(new->new.path));
        struct change *old = find_change(list, path);
        if (is_free(old, CHANGE_DELETED) && node_same_type(old->before, new->after))
            pair(old, new);
    }
}

void change_list_find_renames(struct change_list *list, size_t first)
{
    const struct change_list part = {list->items + first, list->count - first};
    struct summary summary = change_list_summary(&part);
    if (summary.ops[CHANGE_ADDED] == 0 || summary.ops[CHANGE_DELETED] == 0)
        return;

    struct candidates deleted = gather(&part, CHANGE_DELETED);
    struct candidates added = gather(&part, CHANGE_ADDED);
    digest_plausible(&added, &deleted);
    digest_plausible(&deleted, &added);
    for (int likeness = 0; likeness < LIKENESS_COUNT; likeness++)
        pair_alike(&deleted, &added, (enum likeness)likeness, false);
    pair_parents(&part);
    pair_children(&part);
    pair_alike(&deleted, &added, SAME_CONTENT_TIME, true);
    pair_children(&part);

    free(deleted.items);
    free(added.items);
    change_list_compact(list);
}
