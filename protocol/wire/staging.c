#include "protocol/wire/staging.h"

#include "protocol/base/text.h"

const char *const stage_mode_names[] = {"auto", "overlay", "tmpfs", "copy", "worktree", "direct", NULL};

const struct staged_tree *staging_tree_of(const struct staging *staging, const char *path)
{
    for (size_t i = 0; i < staging->tree_count; i++)
        if (path_is_within(path, staging->trees[i].path))
            return &staging->trees[i];
    return NULL;
}

static bool tree_is_complete(const struct staged_tree *tree)
{
    return tree->path && tree->path[0] == '/' && (tree->upper || tree->kind == STAGED_DIRECT) &&
           (tree->work || tree->kind != STAGED_OVERLAY) && tree->frozen.count <= LIMIT_STAGED_LAYERS;
}

void pass_staging(struct pass pass, struct staging *staging)
{
    PASS_RANGE(pass, &staging->tree_count, 1, LIMIT_STAGED_TREES);
    for (size_t i = 0; i < staging->tree_count; i++) {
        struct staged_tree *tree = &staging->trees[i];
        PASS_RANGE(pass, &tree->kind, STAGED_OVERLAY, STAGED_DIRECT);
        pass_string(pass, &tree->path);
        PASS_INT(pass, &tree->device);
        PASS_INT(pass, &tree->inode);
        pass_string(pass, &tree->upper);
        pass_string(pass, &tree->work);
        pass_strv(pass, &tree->frozen);
        pass_mask_set(pass, &tree->masks);
        if (pass.in && !tree_is_complete(tree))
            pass.in->failed = true;
    }
    pass_string(pass, &staging->tmp);
    pass_string(pass, &staging->var_tmp);
    pass_string(pass, &staging->home_upper);
    pass_string(pass, &staging->home_work);
}

int staging_decode(const struct buffer *encoded, struct staging *out, struct error *err)
{
    struct record record = {.data = buffer_string(encoded), .size = encoded->size};
    pass_staging(PASS_READ(&record), out);
    if (record_end(&record) < 0 || !out->tmp || !out->home_upper || !out->home_work)
        return error_raise(err, ERROR_INTERNAL, "the description of the workspace's layers is malformed");
    return 0;
}

void staging_free(struct staging *staging)
{
    pass_staging(PASS_FREE, staging);
    *staging = (struct staging){0};
}
