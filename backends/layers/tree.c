#include "backends/layers/tree.h"

#include <assert.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

struct item tree_find(const struct tree *tree, size_t first, const char *path)
{
    for (size_t i = first; i < tree->layer_count; i++) {
        const struct entry *entry = layer_find(tree->layers[i], path);
        if (entry)
            return (struct item){layer_path(tree->layers[i], entry), entry, tree->layers[i]};
    }
    return (struct item){.path = path};
}

struct tree_pass tree_pass_from(const struct tree *tree, size_t first, size_t end, const char *directory)
{
    assert(end <= tree->layer_count);
    struct tree_pass pass = {tree, directory, first, end};
    cleanup_free char *prefix = directory[0] ? xasprintf("%s/", directory) : NULL;
    for (size_t i = first; i < end; i++)
        pass.at[i] = layer_pass_from(tree->layers[i], prefix ?: "");
    return pass;
}

bool tree_pass_next(struct tree_pass *pass, struct item *ret)
{
    struct item least = {0};
    size_t winner = 0;
    for (size_t i = pass->first; i < pass->end; i++) {
        struct layer *layer = pass->tree->layers[i];
        const struct entry *entry = layer_pass_peek(&pass->at[i]);
        if (!entry)
            continue;
        int order = least.entry ? strcmp(layer_path(layer, entry), least.path) : -1;
        if (order == 0)
            layer_pass_next(&pass->at[i]);
        if (order < 0) {
            least = (struct item){layer_path(layer, entry), entry, layer};
            winner = i;
        }
    }
    if (!least.entry || (pass->directory[0] && !path_is_within(least.path, pass->directory)))
        return false;
    layer_pass_next(&pass->at[winner]);
    *ret = least;
    return true;
}

void tree_list_beneath(const struct tree *tree, size_t end, const char *directory, struct strv *out)
{
    struct tree_pass pass = tree_pass_from(tree, 0, end, directory);
    for (struct item item; tree_pass_next(&pass, &item);)
        strv_add(out, item.path);
}

bool tree_covers(const struct tree *tree, size_t first, const char *path)
{
    if (tree->is_snapshot || (tree->layer_count == 1 && tree->layers[0]->count == 0))
        return false;
    cleanup_free char *above = xstrdup(path);
    for (size_t length; (length = path_parent_length(above)) > 0;) {
        above[length] = '\0';
        for (size_t i = first; i < tree->layer_count; i++) {
            const struct entry *entry = layer_find(tree->layers[i], above);
            if (entry && entry->flags & ENTRY_COVERS)
                return true;
        }
    }
    return false;
}

bool tree_withholds(const struct tree *tree, const char *path, const struct entry *entry)
{
    if (entry->flags & ENTRY_MASKED ||
        (node_exists(&entry->staged) && protection_covers(tree->protection, path, entry->staged.mode)))
        return true;
    return tree->masks.count > 0 && (mask_set_find(&tree->masks, path) ||
                                     (!S_ISDIR(entry->staged.mode) && mask_set_find_beneath(&tree->masks, path)));
}

bool tree_has_changes(const struct tree *tree)
{
    TREE_EACH (item, tree)
        if (entry_is_change(item.entry) && (entry_is_work(item.entry) || !tree_withholds(tree, item.path, item.entry)))
            return true;
    return false;
}

const char *tree_git_path(const struct tree *tree, const char *path)
{
    return tree->role == TREE_GIT_DIR ? path : git_inner_path(path);
}

char *tree_shown_path(const struct tree *tree, const char *path)
{
    return path_join(tree->role == TREE_GIT_DIR ? GIT_DIR_NAME : "", path);
}

int64_t tree_base_limit(const struct tree *tree, const char *path)
{
    return git_is_state(tree_git_path(tree, path)) ? LIMIT_GIT_BASE_BYTES : LIMIT_MERGE_BYTES;
}

uint32_t tree_node_flags(const struct tree *tree, const char *path, const struct node *node)
{
    return S_ISREG(node->mode) && git_is_index(tree_git_path(tree, path)) ? NODE_GIT_INDEX : 0;
}

void tree_close_layers(struct tree *tree)
{
    while (tree->layer_count > 0)
        layer_release(&tree->layers[--tree->layer_count]);
}

int tree_add_layers(struct tree *tree, struct layer_dirs layer_dirs, const struct strv *names, struct error *err)
{
    STRV_EACH (name, names) {
        if (tree->layer_count == LIMIT_TREE_LAYERS)
            return error_raise(err, ERROR_LIMIT_EXCEEDED, "the workspace has over %d layers", LIMIT_TREE_LAYERS);
        int r = layer_open(layer_dirs, name, &tree->layers[tree->layer_count], err);
        if (r < 0)
            return r;
        tree->layer_count++;
    }
    return 0;
}

void tree_close(struct tree *tree)
{
    tree_close_layers(tree);
    if (tree->is_snapshot)
        fd_close(&tree->origin_fd);
    fd_close(&tree->host_fd);
    mask_set_free(&tree->masks);
    protection_free(tree->protection);
    free(tree->path);
}
