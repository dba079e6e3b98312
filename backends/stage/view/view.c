#include "backends/stage/view/view.h"

const char *const stage_mode_names[] = {"auto", "overlay", "tmpfs", "copy", "worktree", "direct", NULL};

void view_encode(const struct view *view, struct buffer *out)
{
    record_put_int(out, (int64_t)view->tree_count);
    for (size_t i = 0; i < view->tree_count; i++) {
        const struct view_tree *tree = &view->trees[i];
        record_put_int(out, tree->kind);
        record_put_string(out, tree->path);
        record_put_int(out, (int64_t)tree->device);
        record_put_int(out, (int64_t)tree->inode);
        record_put_string(out, tree->upper);
        record_put_string(out, tree->work);
        record_put_strv(out, &tree->frozen);
        mask_set_encode(&tree->masks, out);
    }
    record_put_string(out, view->tmp);
    record_put_string(out, view->var_tmp);
    record_put_string(out, view->home_upper);
    record_put_string(out, view->home_work);
}

static bool tree_is_complete(const struct view_tree *tree)
{
    return tree->path && tree->path[0] == '/' && (tree->upper || tree->kind == VIEW_DIRECT) &&
           (tree->work || tree->kind != VIEW_OVERLAY) && tree->frozen.count <= LIMIT_VIEW_LAYERS;
}

int view_decode(const struct buffer *encoded, struct view *out, struct error *err)
{
    struct record record = {.data = buffer_string(encoded), .size = encoded->size};
    out->tree_count = (size_t)record_get_range(&record, 1, LIMIT_VIEW_TREES);
    for (size_t i = 0; i < out->tree_count; i++) {
        struct view_tree *tree = &out->trees[i];
        tree->kind = (enum view_kind)record_get_range(&record, VIEW_OVERLAY, VIEW_DIRECT);
        tree->path = record_get_string(&record);
        tree->device = (uint64_t)record_get_int(&record);
        tree->inode = (uint64_t)record_get_int(&record);
        tree->upper = record_get_string(&record);
        tree->work = record_get_string(&record);
        record_get_strv(&record, &tree->frozen);
        mask_set_decode(&record, &tree->masks);
        record.failed |= !tree_is_complete(tree);
    }
    out->tmp = record_get_string(&record);
    out->var_tmp = record_get_string(&record);
    out->home_upper = record_get_string(&record);
    out->home_work = record_get_string(&record);

    if (record_end(&record) < 0 || !out->tmp || !out->home_upper || !out->home_work)
        return error_raise(err, ERROR_INTERNAL, "the description of the workspace's layers is malformed");
    return 0;
}

void view_free(struct view *view)
{
    for (size_t i = 0; i < view->tree_count; i++) {
        free(view->trees[i].path);
        free(view->trees[i].upper);
        free(view->trees[i].work);
        strv_free(&view->trees[i].frozen);
        mask_set_free(&view->trees[i].masks);
    }
    free(view->tmp);
    free(view->var_tmp);
    free(view->home_upper);
    free(view->home_work);
    *view = (struct view){0};
}
