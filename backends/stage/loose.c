#include "backends/stage/loose.h"

#include "backends/layers/rewrite.h"
#include "protocol/base/alloc.h"

#define COPY_ATTEMPTS 8

const struct entry loose_no_change = {.saved_at = NOT_SAVED, .flags = ENTRY_MIRROR};

int loose_open_tree(const struct stage *stage, size_t index, const struct strv *layers, struct tree *out,
                    struct error *err)
{
    const struct tree *model = &stage->trees[index];
    *out = (struct tree){model->role, model->path, model->host_fd, model->origin_fd, model->is_snapshot};
    return tree_add_layers(out, stage->layer_dirs, layers, err);
}

bool entry_same_work(const struct entry *a, const struct entry *b)
{
    const uint32_t telling = ENTRY_BASE_UNKNOWN | ENTRY_MASKED | ENTRY_MERGED | ENTRY_RETAINED | ENTRY_UNRESOLVED;
    if (!a || !b || a->stamp != b->stamp || a->staged.mode != b->staged.mode || a->base.mode != b->base.mode ||
        (a->flags ^ b->flags) & telling)
        return false;
    return !node_has_content(&a->base) || node_same_digest(&a->base, &b->base) || node_untouched(&a->base, &b->base);
}

static int copy_once(const struct item *item, int dir_fd, struct node *ret)
{
    int files_fd = layer_files(item->layer);
    struct node before;
    int r = owned_stat(files_fd, item->path, &before);
    if (r < 0 || !node_same_type(&before, &item->entry->staged))
        return r < 0 ? r : -ENOENT;
    before.flags |= item->entry->staged.flags & NODE_GIT_INDEX;
    cleanup_fd int fd = node_open(files_fd, item->path, &before, true);
    (void)unlinkat(dir_fd, path_name(item->path), 0);
    r = fd < 0 ? fd : node_copy(fd, &before, dir_fd, path_name(item->path), ret);
    struct node after = {0};
    if (r == 0)
        r = node_stat(fd, "", &after);
    /* If the file has only grown, as a log does, the copy is a valid earlier state of it. */
    return r < 0 ? r : !node_same_file(&before, &after) && after.size <= before.size;
}

/* Commands go on writing, so `entry` is made to describe whatever was copied. */
static int copy_live_file(struct stage *stage, const struct item *item, int dir_fd, struct entry *entry)
{
    struct node copy = {0};
    int r = 1;
    for (int attempt = 0; attempt < COPY_ATTEMPTS && (r > 0 || r == -ESTALE); attempt++)
        r = copy_once(item, dir_fd, &copy);
    if (r == -ENOENT) {
        entry->staged = (struct node){0};
        entry->stamp = 0;
        return 0;
    }
    if (r < 0)
        return r;
    if (r > 0)
        strv_take(&stage->warnings, xasprintf("%s kept changing, so its saved copy may mix two versions", item->path));
    if (!node_same_digest(&copy, &entry->staged) &&
        (entry->staged.flags & NODE_DIGEST || copy.mtime_ns != entry->staged.mtime_ns)) {
        entry->stamp = entry_new_stamp();
        entry->staged = copy;
    }
    return 0;
}

static int save_file(struct stage *stage, const struct tree *tree, struct item item, struct layer *into,
                     struct entry *entry)
{
    cleanup_cursor struct cursor files = CURSOR_AT(layer_files(into));
    int dir_fd = cursor_ensure_parent(&files, item.path, 0700);
    if (dir_fd < 0)
        return dir_fd;
    if (item.entry->flags & ENTRY_BORROWED)
        item = tree_find(tree, 1, item.path);
    if (item.layer == tree->layers[0] && !tree->is_snapshot && node_has_content(&entry->staged))
        return copy_live_file(stage, &item, dir_fd, entry);
    return file_link(layer_files(item.layer), item.path, true, dir_fd, path_name(item.path));
}

/* A directory may be needed for what it holds. */
static bool is_worth_saving(const struct tree *tree, const struct item *item)
{
    return item->entry && (S_ISDIR(item->entry->staged.mode) || tree_keeps(tree, item, NULL));
}

static int fill(struct stage *stage, const struct tree *tree, const struct tree *earlier, struct layer *into,
                struct error *err)
{
    cleanup_strv struct strv paths = {0};
    tree_list_beneath(tree, tree->layer_count, "", &paths);
    tree_list_beneath(earlier, earlier->layer_count, "", &paths);
    strv_sort_unique(&paths);

    cleanup_index_draft struct index_draft draft = {0};
    STRV_EACH (path, &paths) {
        struct item item = tree_find(tree, 0, path);
        const struct entry *saved = tree_find(earlier, 0, path).entry;
        bool is_saved = is_worth_saving(tree, &item);
        struct entry entry = is_saved ? *item.entry : loose_no_change;
        if (entry_same_work(&entry, saved ?: &loose_no_change))
            continue;
        entry.flags &= ~(ENTRY_COVERS | ENTRY_BORROWED);
        if (entry.saved_at != NOT_SAVED)
            entry.saved_at = layer_adopt_base(into, item.layer, &entry);
        bool has_file = node_has_content(&entry.staged) ||
                        (!tree->is_snapshot && node_exists(&entry.staged) && !S_ISDIR(entry.staged.mode));
        int r = has_file ? save_file(stage, tree, item, into, &entry) : 0;
        if (r < 0)
            return error_set(err, r, "cannot save %s", path);
        index_draft_add(&draft, path, &entry);
    }
    into->is_loose = true;
    layer_adopt(into, &draft);
    return layer_write(into, false, err);
}

/* The layers that the new one is to lie over; none once they have grown too many. */
static void choose_earlier(const struct stage *stage, size_t index, struct strv *out)
{
    const struct checkpoint *latest = NULL;
    for (size_t i = 0; i < stage->state.checkpoint_count; i++)
        if (!latest || stage->state.checkpoints[i].created_at >= latest->created_at)
            latest = &stage->state.checkpoints[i];
    if (latest && latest->layers[index].count <= LIMIT_SHALLOW_LAYERS)
        strv_extend(out, &latest->layers[index]);
    for (size_t i = 1; !latest && i < stage->trees[index].layer_count; i++)
        strv_add(out, stage->trees[index].layers[i]->name);
}

int loose_save(struct stage *stage, size_t index, struct strv *out, struct error *err)
{
    cleanup_strv struct strv beneath = {0};
    CLEANUP(tree_close_layers) struct tree earlier = {0};
    cleanup_layer struct layer *layer = NULL;
    choose_earlier(stage, index, &beneath);
    int r = loose_open_tree(stage, index, &beneath, &earlier, err);
    if (r == 0)
        r = stage_new_layer(stage, &layer, err);
    if (r == 0)
        r = fill(stage, &stage->trees[index], &earlier, layer, err);
    if (r != 0)
        return r;
    if (layer->count > 0)
        strv_add(out, layer->name);
    strv_extend(out, &beneath);
    return 0;
}
