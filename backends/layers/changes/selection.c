#include "backends/layers/changes/selection.h"

#include "backends/layers/database.h"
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

static void remove_paths(struct strv *paths, struct strv *unwanted)
{
    if (unwanted->count == 0)
        return;
    strv_sort_unique(unwanted);
    struct strv kept = {0};
    STRV_EACH (path, paths)
        if (!paths_contain(unwanted, path))
            strv_add(&kept, path);
    strv_free(paths);
    *paths = kept;
}

static bool is_pending(const struct tree *tree, const char *path)
{
    const struct entry *entry = tree_find(tree, 0, path).entry;
    return entry && entry_is_change(entry) && !tree_withholds(tree, path, entry);
}

/* A unit follows its database if that is a change, and otherwise any of its other members. */
static bool is_unit_chosen(const struct tree *tree, const struct strv *members, const struct strv *paths)
{
    size_t deciding = is_pending(tree, members->items[DATABASE_MAIN]) ? 1 : members->count;
    for (size_t i = 0; i < deciding; i++)
        if (paths_contain(paths, members->items[i]))
            return true;
    return false;
}

static void keep_databases_whole(const struct tree *tree, struct strv *paths)
{
    cleanup_strv struct strv chosen = {0};
    cleanup_strv struct strv left_out = {0};
    TREE_EACH (item, tree) {
        cleanup_strv struct strv members = {0};
        if (database_has_companion_name(item.path) && is_pending(tree, item.path) &&
            database_find_unit(tree, item.path, &members))
            strv_add(is_unit_chosen(tree, &members, paths) ? &chosen : &left_out, item.path);
    }
    remove_paths(paths, &left_out);
    if (chosen.count == 0)
        return;
    strv_extend(paths, &chosen);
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
    TREE_EACH (item, tree) {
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
    remove_paths(paths, &incomplete);
}

void selection_make(const struct change_list *chosen, const struct tree *tree, struct dropped *dropped)
{
    list_paths(chosen, tree, &dropped->paths);
    keep_databases_whole(tree, &dropped->paths);
    add_ancestors(tree, &dropped->paths, dropped->applied ? makes_directory : removes_directory);
    drop_incomplete(tree, &dropped->paths, dropped->applied ? removes_directory : makes_directory);
}
