#include "backends/changes/selection.h"

#include "backends/changes/rewrite.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

typedef bool entry_test(const struct entry *entry);

static bool makes_directory(const struct entry *entry)
{
    return S_ISDIR(entry->staged.mode) && !S_ISDIR(entry->base.mode);
}

static bool removes_directory(const struct entry *entry)
{
    return S_ISDIR(entry->base.mode) && !S_ISDIR(entry->staged.mode);
}

static void list_paths(const struct change_list *chosen, const struct tree *tree, struct strv *paths)
{
    for (const struct change *change = chosen->items; change < chosen->items + chosen->count; change++) {
        if (change->tree != tree)
            continue;
        strv_add(paths, change->new.path);
        if (change->op == CHANGE_RENAMED)
            strv_add(paths, change->old.path);
    }
    strv_sort_unique(paths);
}

static void add_ancestors(const struct tree *tree, struct strv *paths, entry_test *is_needed)
{
    cleanup_strv struct strv more = {0};
    cleanup_buffer struct buffer last = {0};
    STRV_EACH (path, paths) {
        size_t length = path_parent_length(path);
        if (length == 0 || (length == last.size && memcmp(last.data, path, length) == 0))
            continue;
        buffer_truncate(&last, 0);
        buffer_append(&last, path, length);
        cleanup_free char *above = xstrdup(last.data);
        for (; above[0] && !paths_contain(paths, above); above[path_parent_length(above)] = '\0') {
            const struct entry *entry = tree_find(tree, 0, above).entry;
            if (entry && is_needed(entry))
                strv_add(&more, above);
        }
    }
    if (more.count == 0)
        return;
    strv_extend(paths, &more);
    strv_sort_unique(paths);
}

/* Takes out the directories that pass `is_tied` and hold a change that is not among the paths. */
static void drop_incomplete(const struct tree *tree, struct strv *paths, entry_test *is_tied)
{
    cleanup_strv struct strv incomplete = {0};
    struct tree_pass pass = tree_pass_from(tree, 0, tree->layer_count, "");
    for (struct item item; tree_pass_next(&pass, &item);) {
        if (!entry_is_change(item.entry) || paths_contain(paths, item.path))
            continue;
        cleanup_free char *above = xmemdup(item.path, path_parent_length(item.path));
        if (incomplete.count > 0 && string_equal(incomplete.items[incomplete.count - 1], above))
            continue;

        for (; above[0]; above[path_parent_length(above)] = '\0') {
            const struct entry *entry = paths_contain(paths, above) ? tree_find(tree, 0, above).entry : NULL;
            if (entry && is_tied(entry))
                strv_add(&incomplete, above);
        }
    }
    if (incomplete.count == 0)
        return;

    strv_sort_unique(&incomplete);
    struct strv kept = {0};
    STRV_EACH (path, paths)
        if (!paths_contain(&incomplete, path))
            strv_add(&kept, path);
    strv_free(paths);
    *paths = kept;
}

void selection_for_apply(const struct change_list *chosen, const struct tree *tree, struct strv *ret)
{
    list_paths(chosen, tree, ret);
    add_ancestors(tree, ret, makes_directory);
    drop_incomplete(tree, ret, removes_directory);
}

void selection_for_discard(const struct change_list *chosen, const struct tree *tree, struct strv *ret)
{
    list_paths(chosen, tree, ret);
    add_ancestors(tree, ret, removes_directory);
    drop_incomplete(tree, ret, makes_directory);
}

void change_list_add_withheld(struct change_list *list, const struct tree *tree)
{
    struct tree_pass pass = tree_pass_from(tree, 0, tree->layer_count, "");
    for (struct item item; tree_pass_next(&pass, &item);)
        if (entry_is_change(item.entry) && tree_withholds(tree, item.path, item.entry))
            change_list_add(
                list,
                (struct change){
                    .tree = tree, .before = &item.entry->base, .after = &item.entry->staged, .old = item, .new = item});
}

bool change_predates_mask(const struct change *change)
{
    return node_exists(change->after) && !(change->new.entry->flags &ENTRY_MASKED);
}
