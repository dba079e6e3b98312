#include "client/sbxctl/changes/list.h"

#include "client/sbxctl/format.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

char *change_path_from_json(struct json_object *item, const char *key)
{
    cleanup_free char *path = json_get_path(item, key);
    return xasprintf("%s%s", json_get(item, "root") ? ".git/" : "", path ? path : "");
}

static enum change_op op_from_name(const char *name)
{
    int op = names_find(change_op_names, name);
    return op < 0 ? OP_MODIFIED : (enum change_op)op;
}

void change_table_add(struct change_table *list, struct json_object *changes)
{
    JSON_EACH (item, changes) {
        enum change_op op = op_from_name(json_get_string(item, "op"));
        struct change change = {
            .path = change_path_from_json(item, "path"),
            .old_path = op == OP_RENAMED ? change_path_from_json(item, "old_path") : NULL,
            .root = json_get_path(item, "root"),
            .conflict = xstrdup_or_null(json_get_string(item, json_get(item, "op") ? "conflict" : "reason")),
            .op = op,
            .is_directory = json_string_is(item, "kind", "directory"),
            .sensitive = json_get_bool(item, "sensitive"),
            .ignored = json_get_bool(item, "ignored"),
        };
        ARRAY_APPEND(list, change);
    }
}

void change_table_add_group(struct change_table *list, struct json_object *group)
{
    char *path = json_get_path(group, "path");
    if (path)
        ARRAY_APPEND(list, (struct change){.path = path, .is_directory = true, .group = group});
}

static void change_free(struct change *change)
{
    free(change->path);
    free(change->old_path);
    free(change->root);
    free(change->conflict);
    free(change->hunks);
}

void change_table_free(struct change_table *list)
{
    for (size_t i = 0; i < list->count; i++)
        change_free(&list->items[i]);
    free(list->items);
    *list = (struct change_table){0};
}

bool change_lies_in_git(const struct change *change)
{
    cleanup_free char *path = xasprintf("/%s/", change->path);
    return strstr(path, "/.git/") != NULL;
}

static int byte_rank(char byte)
{
    return byte == '\0' ? 0 : byte == '/' ? 1 : (unsigned char)byte + 1;
}

int change_compare_paths(const struct change *a, const struct change *b)
{
    size_t at = 0;
    while (a->path[at] && a->path[at] == b->path[at])
        at++;
    return byte_rank(a->path[at]) - byte_rank(b->path[at]);
}

static int urgency(const struct change *change)
{
    return change->is_git_state ? 1 : change->conflict ? 3 : change->sensitive ? 2 : 0;
}

static int compare_for_display(const void *left, const void *right)
{
    const struct change *a = left;
    const struct change *b = right;
    int order = urgency(b) - urgency(a);
    if (order == 0)
        order = change_compare_paths(a, b);
    if (order == 0)
        order = !a->group - !b->group;
    return order != 0 ? order : (int)a->op - (int)b->op;
}

static bool is_covered_by(const struct change *change, const struct change *earlier)
{
    if (urgency(change) != urgency(earlier))
        return false;
    return earlier->group ? path_is_within(change->path, earlier->path)
                          : change->op == earlier->op && string_equal(change->path, earlier->path);
}

void change_table_sort(struct change_table *list)
{
    if (list->count == 0)
        return;
    qsort(list->items, list->count, sizeof(*list->items), compare_for_display);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++) {
        if (is_covered_by(&list->items[i], &list->items[kept - 1]))
            change_free(&list->items[i]);
        else
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
}

void rows_free(struct rows *rows)
{
    free(rows->items);
    *rows = (struct rows){0};
}

/* How many changes from `first` on, up to `end`, lie within the first `length` bytes of its path. */
static size_t count_within(const struct change_table *list, size_t first, size_t end, size_t length)
{
    const struct change *head = &list->items[first];
    size_t at = first + 1;
    for (; at < end; at++) {
        const char *path = list->items[at].path;
        if (strncmp(path, head->path, length) != 0 || (path[length] != '/' && path[length] != '\0'))
            break;
    }
    return at - first;
}

static void fold_entries(struct rows *rows, const struct change_table *list, size_t first, size_t end, size_t offset,
                         size_t limit);

/* `directory` spans the changes within one; its own name begins `offset` bytes into their paths. */
static void fold_directory(struct rows *rows, const struct change_table *list, struct row directory, size_t offset,
                           size_t limit)
{
    const struct change *head = &list->items[directory.first];
    bool is_git = directory.fold_length - offset == strlen(".git") && string_starts_with(head->path + offset, ".git");
    bool is_whole = !head->path[directory.fold_length] && head->op != OP_MODIFIED;
    bool is_ignored = directory.count > 1;
    for (size_t i = 0; i < directory.count; i++)
        is_ignored &= head[i].ignored;
    size_t before = rows->count;
    if (!is_git && !is_ignored && !(is_whole && directory.count > limit)) {
        rows_unfold(rows, list, directory, limit);
        if (rows->count - before <= limit)
            return;
    }
    rows->count = before;
    ARRAY_APPEND(rows, directory);
}

/* The changes from `first` to `end` share the first `offset` bytes of their paths. */
static void fold_entries(struct rows *rows, const struct change_table *list, size_t first, size_t end, size_t offset,
                         size_t limit)
{
    while (first < end) {
        const struct change *head = &list->items[first];
        size_t length = offset + strcspn(head->path + offset, "/");
        struct row row = {first, count_within(list, first, end, length), length};
        if (head->group)
            ARRAY_APPEND(rows, row);
        else if (row.count == 1 && !head->path[length])
            ARRAY_APPEND(rows, (struct row){first, 1, 0});
        else
            fold_directory(rows, list, row, offset, limit);
        first += row.count;
    }
}

void rows_unfold(struct rows *rows, const struct change_table *list, struct row folded, size_t limit)
{
    size_t first = folded.first;
    size_t end = folded.first + folded.count;
    for (; first < end && !list->items[first].path[folded.fold_length]; first++)
        ARRAY_APPEND(rows, (struct row){first, 1, 0});
    fold_entries(rows, list, first, end, folded.fold_length + 1, limit);
}

void rows_add(struct rows *rows, const struct change_table *list, size_t index)
{
    if (list->items[index].is_git_state && index > 0 && list->items[index - 1].is_git_state)
        rows->items[rows->count - 1].count++;
    else
        ARRAY_APPEND(rows, (struct row){index, 1, 0});
}

void rows_fold(struct rows *rows, const struct change_table *list, size_t limit)
{
    size_t first = 0;
    for (; first < list->count && (limit == SIZE_MAX || urgency(&list->items[first]) > 0); first++)
        rows_add(rows, list, first);
    fold_entries(rows, list, first, list->count, 0, limit);
}
