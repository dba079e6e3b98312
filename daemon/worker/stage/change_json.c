#include "daemon/worker/stage/change_json.h"

#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

#define LIMIT_GROUPS_LISTED 1000
#define LARGE_GROUP_CHANGES 100

static const char *const op_names[CHANGE_OP_COUNT] = {"added", "modified", "deleted", "renamed"};

void json_set_summary(struct json_object *object, struct summary summary)
{
    struct json_object *counts = json_set_object(object, "summary");
    int64_t total = 0;
    for (int op = 0; op < CHANGE_OP_COUNT; op++) {
        json_set_int(counts, op_names[op], summary.ops[op]);
        total += summary.ops[op];
    }
    json_set_int(counts, "total", total);
}

struct json_object *change_to_json(const struct change *change)
{
    const struct node *node = node_exists(change->after) ? change->after : change->before;
    char mode[8];
    snprintf(mode, sizeof(mode), "%03o", node->mode & 07777);

    struct json_object *object = json_new_object();
    json_set_string(object, "path", change->new.path);
    json_set_string(object, "op", op_names[change->op]);
    json_set_string(object, "kind",
                    S_ISREG(node->mode)   ? "file"
                    : S_ISDIR(node->mode) ? "directory"
                    : S_ISLNK(node->mode) ? "symlink"
                                          : "other");
    json_set_int(object, "size", node->size);
    json_set_string(object, "mode", mode);
    json_set_bool(object, "sensitive", change->sensitive);
    json_set_bool(object, "ignored", change->ignored);
    if (change->op == CHANGE_RENAMED)
        json_set_string(object, "old_path", change->old.path);
    if (change->tree->role == TREE_GIT_DIR)
        json_set_string(object, "root", change->tree->path);
    json_set_optional(object, "conflict", change->conflict);
    return object;
}

/* The end of the row of changes that lie beneath the same top-level directory as the one at `first`; `first` itself if
 * that one lies in none. */
static size_t group_end(const struct change_list *list, size_t first)
{
    const struct change *head = &list->items[first];
    if (head->tree->role == TREE_GIT_DIR)
        return list->count;
    const char *slash = strchr(head->new.path, '/');
    size_t end = first;
    while (slash && end < list->count && list->items[end].tree == head->tree &&
           strncmp(list->items[end].new.path, head->new.path, (size_t)(slash - head->new.path) + 1) == 0)
        end++;
    return end;
}

static struct json_object *group_new(const char *path, struct summary summary)
{
    struct json_object *group = json_new_object();
    json_set_string(group, "path", path);
    json_set_summary(group, summary);
    json_set_int(group, "files", summary.files);
    return group;
}

static struct json_object *group_to_json(const struct change_list *list, size_t first, size_t end)
{
    const struct change *head = &list->items[first];
    cleanup_free char *name = head->tree->role == TREE_GIT_DIR ? xstrdup(GIT_DIR_NAME)
                                                               : xmemdup(head->new.path, strcspn(head->new.path, "/"));
    struct summary summary = change_list_summary(&(struct change_list){list->items + first, end - first});
    /* Names such as "a.c" sort between the directory "a" and what it holds. */
    for (size_t i = first;
         head->tree->role == TREE_SOURCE && i-- > 0 && string_starts_with(list->items[i].new.path, name);)
        if (string_equal(list->items[i].new.path, name))
            summary_count(&summary, &list->items[i]);

    struct json_object *group = group_new(name, summary);
    if (head->tree->role == TREE_GIT_DIR)
        json_set_string(group, "root", head->tree->path);
    return group;
}

/* The folded changes beneath one top-level directory, or the folded files beside those. */
struct fold {
    const char *path; /* of its first change */
    size_t length;    /* of the deepest directory that holds them all */
    struct summary summary;
};

struct folds {
    struct fold *items;
    size_t count;
    size_t capacity;
};

static void folds_add(struct folds *folds, const struct change *change)
{
    const char *path = change->new.path;
    bool is_directory = S_ISDIR((node_exists(change->after) ? change->after : change->before)->mode);
    size_t length = is_directory ? strlen(path) : path_parent_length(path);
    size_t top = MIN(strcspn(path, "/"), length);

    struct fold *fold = NULL;
    for (size_t i = folds->count; !fold && i-- > 0;) {
        struct fold *other = &folds->items[i];
        if (MIN(strcspn(other->path, "/"), other->length) == top && memcmp(other->path, path, top) == 0)
            fold = other;
    }
    fold = fold ?: ARRAY_APPEND(folds, (struct fold){path, length});
    while (fold->length > length || memcmp(fold->path, path, fold->length) != 0 ||
           (fold->length > 0 && fold->length < length && path[fold->length] != '/'))
        fold->length = (size_t)((const char *)memrchr(fold->path, '/', fold->length) - fold->path);
    summary_count(&fold->summary, change);
}

void json_set_folded(struct json_object *object, struct change_list *list)
{
    struct folds folds = {0};
    for (struct change *change = list->items; change < list->items + list->count; change++) {
        /* Beyond the limit, changes are simply listed. */
        if (!change_is_folded(change) || folds.count == LIMIT_GROUPS_LISTED)
            continue;
        folds_add(&folds, change);
        change->tree = NULL;
    }
    change_list_compact(list);

    struct json_object *groups = json_set_array(object, "folded");
    for (const struct fold *fold = folds.items; fold < folds.items + folds.count; fold++) {
        cleanup_free char *path = fold->length > 0 ? xmemdup(fold->path, fold->length) : xstrdup(".");
        json_append(groups, group_new(path, fold->summary));
    }
    free(folds.items);
}

void json_set_overview(struct json_object *object, const struct change_list *list)
{
    json_set_summary(object, change_list_summary(list));

    struct json_object *groups = json_set_array(object, "groups");
    for (size_t i = 0, end; i < list->count && json_length(groups) < LIMIT_GROUPS_LISTED; i = MAX(end, i + 1)) {
        end = group_end(list, i);
        if (end > i)
            json_append(groups, group_to_json(list, i, end));
    }
    int64_t sensitive = 0;
    for (size_t i = 0; i < list->count; i++)
        sensitive += list->items[i].sensitive;
    json_set_int(object, "sensitive", sensitive);
}

void json_set_notable(struct json_object *object, const struct change_list *list, size_t first)
{
    struct json_object *notable = json_set_array(object, "notable");
    for (size_t i = first; i < list->count && json_length(notable) < LIMIT_RUN_CHANGES; i++)
        if (list->items[i].sensitive)
            json_append(notable, change_to_json(&list->items[i]));
    for (size_t start = 0, end; start < list->count; start = end) {
        end = MAX(group_end(list, start), start + 1);
        for (size_t i = MAX(start, first); end - start <= LARGE_GROUP_CHANGES && i < end; i++)
            if (!list->items[i].sensitive && json_length(notable) < LIMIT_RUN_CHANGES)
                json_append(notable, change_to_json(&list->items[i]));
    }
}

void json_set_conflicts(struct json_object *object, const struct conflict_list *conflicts)
{
    struct json_object *array = json_set_array(object, "conflicts");
    for (size_t i = 0; i < conflicts->paths.count; i++) {
        struct json_object *conflict = json_new_object();
        json_set_string(conflict, "path", conflicts->paths.items[i]);
        json_set_string(conflict, "reason", conflicts->reasons.items[i]);
        if (conflicts->roots.items[i][0])
            json_set_string(conflict, "root", conflicts->roots.items[i]);
        json_append(array, conflict);
    }
}

void job_set_pending(struct job *job, bool is_pending)
{
    job->reply.is_empty = !is_pending;
    json_set_bool(job->result, "pending", is_pending);
}
