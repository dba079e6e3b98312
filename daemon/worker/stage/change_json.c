#include "daemon/worker/stage/change_json.h"

#include <inttypes.h>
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
    const struct node *node = change_node(change);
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
    bool is_git;      /* they lie in a git directory */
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
    bool is_directory = S_ISDIR(change_node(change)->mode);
    size_t length = is_directory ? strlen(path) : path_parent_length(path);
    bool is_git = change_is_in_git(change);
    if (is_git) {
        const char *inner = git_inner_path(path);
        path = change->tree->role == TREE_GIT_DIR || !inner ? GIT_DIR_NAME : path;
        length = inner && path == change->new.path ? (size_t)(inner - path) - (inner[0] != '\0') : strlen(path);
    }
    size_t top = MIN(strcspn(path, "/"), length);

    struct fold *fold = NULL;
    for (size_t i = folds->count; !fold && i-- > 0;) {
        struct fold *other = &folds->items[i];
        if (other->is_git == is_git && MIN(strcspn(other->path, "/"), other->length) == top &&
            memcmp(other->path, path, top) == 0)
            fold = other;
    }
    fold = fold ?: ARRAY_APPEND(folds, (struct fold){path, length, is_git});
    while (fold->length > length || memcmp(fold->path, path, fold->length) != 0 ||
           (fold->length > 0 && fold->length < length && path[fold->length] != '/'))
        fold->length = (size_t)((const char *)memrchr(fold->path, '/', fold->length) - fold->path);
    summary_count(&fold->summary, change);
}

static bool is_folded(const struct change *change, bool folds_ignored, bool folds_git)
{
    return !change->conflict && (!change->sensitive || change->is_sensitive_by_ref) &&
           (change_is_in_git(change) ? folds_git : folds_ignored && change->ignored);
}

void json_set_folded(struct json_object *object, struct change_list *list, bool folds_ignored, bool folds_git)
{
    struct folds folds = {0};
    for (struct change *change = list->items; change < list->items + list->count; change++) {
        /* Beyond the limit, changes are simply listed. */
        if (!is_folded(change, folds_ignored, folds_git) || folds.count == LIMIT_GROUPS_LISTED)
            continue;
        folds_add(&folds, change);
        change->tree = NULL;
    }
    change_list_compact(list);

    struct json_object *groups = json_set_array(object, "folded");
    for (const struct fold *fold = folds.items; fold < folds.items + folds.count; fold++) {
        cleanup_free char *path = fold->length > 0 ? xmemdup(fold->path, fold->length) : xstrdup(".");
        struct json_object *group = group_new(path, fold->summary);
        json_set_bool(group, "git", fold->is_git);
        json_append(groups, group);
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
    json_set_int(object, "sensitive", change_list_count_sensitive(list));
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

void json_set_step(struct json_object *object, int64_t number)
{
    cleanup_free char *id = number > 0 ? xasprintf(STEP_PREFIX "%" PRId64, number) : NULL;
    json_set_string(object, "step", id);
}

int job_set_report(struct job *job, const struct report *report, int result)
{
    json_set_strv(job->result, "warnings", &report->warnings);
    job_set_pending(job, report->is_pending);
    json_set_optional(job->details, "revision", report->revision);
    if (report->is_unsynced)
        json_set_bool(job->details, "unsynced", true);
    if (report->conflicts.total > 0)
        json_set_conflicts(job->details, &report->conflicts);
    if (report->paths.count > 0 || report->revision || report->is_unsynced)
        json_set_strv(job->details, "paths", &report->paths);
    return result;
}

int job_open_review(struct job *job, struct review_scope *scope, const struct change_filter *filter, struct review *out,
                    struct error *err)
{
    if ((scope->step && scope->from.name) || (scope->to.name && !scope->from.name))
        return error_raise(err, ERROR_INVALID_PARAMS, "give params.run, or params.from with or without params.to");
    scope->from.workspace = job->arguments->points.from;
    scope->to.workspace = job->arguments->points.to;
    return review_open(&job->stage, scope, out, err) ?: review_judge(out, filter, err);
}
