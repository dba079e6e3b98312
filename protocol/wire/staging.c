#include "protocol/wire/staging.h"

const char *const stage_mode_names[] = {"auto", "overlay", "tmpfs", "copy", "worktree", "direct", NULL};

void staging_encode(const struct staging *staging, struct buffer *out)
{
    record_put_int(out, (int64_t)staging->tree_count);
    for (size_t i = 0; i < staging->tree_count; i++) {
        const struct staged_tree *tree = &staging->trees[i];
        record_put_int(out, tree->kind);
        record_put_string(out, tree->path);
        record_put_int(out, (int64_t)tree->device);
        record_put_int(out, (int64_t)tree->inode);
        record_put_string(out, tree->upper);
        record_put_string(out, tree->work);
        record_put_strv(out, &tree->frozen);
        mask_set_encode(&tree->masks, out);
    }
    record_put_string(out, staging->tmp);
    record_put_string(out, staging->var_tmp);
    record_put_string(out, staging->home_upper);
    record_put_string(out, staging->home_work);
}

static bool tree_is_complete(const struct staged_tree *tree)
{
    return tree->path && tree->path[0] == '/' && (tree->upper || tree->kind == STAGED_DIRECT) &&
           (tree->work || tree->kind != STAGED_OVERLAY) && tree->frozen.count <= LIMIT_STAGED_LAYERS;
}

int staging_decode(const struct buffer *encoded, struct staging *out, struct error *err)
{
    struct record record = {.data = buffer_string(encoded), .size = encoded->size};
    out->tree_count = (size_t)record_get_range(&record, 1, LIMIT_STAGED_TREES);
    for (size_t i = 0; i < out->tree_count; i++) {
        struct staged_tree *tree = &out->trees[i];
        tree->kind = (enum staged_kind)record_get_range(&record, STAGED_OVERLAY, STAGED_DIRECT);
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

void staging_free(struct staging *staging)
{
    for (size_t i = 0; i < staging->tree_count; i++) {
        free(staging->trees[i].path);
        free(staging->trees[i].upper);
        free(staging->trees[i].work);
        strv_free(&staging->trees[i].frozen);
        mask_set_free(&staging->trees[i].masks);
    }
    free(staging->tmp);
    free(staging->var_tmp);
    free(staging->home_upper);
    free(staging->home_work);
    *staging = (struct staging){0};
}
