#include "backends/stage/ops/edit.h"

#include "backends/stage/history_content.h"
#include "backends/stage/live/keeper.h"
#include "backends/stage/loose.h"
#include "backends/stage/stack.h"
#include "protocol/base/alloc.h"

void new_version_free(struct new_version *version)
{
    buffer_free(&version->base);
}

void new_version_base_on_host(struct new_version *version, const struct tree *tree, const char *path, bool as_seen)
{
    bool owned = as_seen && tree->is_snapshot;
    int root_fd = owned ? tree->origin_fd : tree->host_fd;
    struct node *base = &version->entry.base;
    *base = node_at(root_fd, path);
    base->flags |= tree_node_flags(tree, path, base);
    version->entry.since_ns = realtime_ns();
    version->entry.flags &= ~(ENTRY_BASE_UNKNOWN | ENTRY_MERGED);

    buffer_truncate(&version->base, 0);
    cleanup_fd int fd = node_has_content(base) ? node_open(root_fd, path, base, owned) : -1;
    version->has_base = fd >= 0 && node_read(fd, base, (size_t)tree_base_limit(tree, path), &version->base) == 0;
    if (version->has_base)
        node_digest_content(base, &version->base);
    else if (fd >= 0)
        (void)node_digest(fd, base);
}

static int write_version(struct layer *layer, const char *path, const struct new_version *version, struct node *ret)
{
    const struct node *staged = &version->entry.staged;
    cleanup_cursor struct cursor files = CURSOR_AT(layer_files(layer));
    int dir_fd = cursor_ensure_parent(&files, path, 0700);
    if (dir_fd < 0)
        return dir_fd;
    return version->content ? node_write(version->content, staged, dir_fd, path_name(path), ret)
                            : node_copy(version->fd, staged, dir_fd, path_name(path), ret);
}

static int need_layer(struct edit *edit, size_t tree, struct error *err)
{
    return edit->layers[tree] ? 0 : stage_new_layer(edit->stage, &edit->layers[tree], err);
}

int edit_put(struct edit *edit, size_t tree, const char *path, const struct new_version *version, struct error *err)
{
    struct entry entry = version->entry;
    int r = need_layer(edit, tree, err);
    if (r < 0)
        return r;
    if (node_exists(&entry.staged) && !S_ISDIR(entry.staged.mode) &&
        (r = write_version(edit->layers[tree], path, version, &entry.staged)) < 0)
        return error_set(err, r, "cannot write %s to a new layer", path);

    bool has_own_content = node_has_content(&entry.staged) && !node_same_digest(&entry.staged, &entry.base);
    entry.stamp = has_own_content ? entry.stamp ?: entry_new_stamp() : 0;
    entry.flags &= ~(ENTRY_COVERS | ENTRY_BORROWED | ENTRY_MIRROR);
    entry.saved_at = version->has_base ? layer_save_base(edit->layers[tree], &version->base) : NOT_SAVED;
    entry.base.size = version->has_base ? (int64_t)version->base.size : entry.base.size;
    ARRAY_APPEND(&edit->paths[tree],
                 (struct edited_path){xstrdup(path), entry_is_kept(&entry) ? entry : loose_no_change});
    return 0;
}

void edit_drop(struct edit *edit, size_t tree, const char *path)
{
    ARRAY_APPEND(&edit->paths[tree], (struct edited_path){xstrdup(path), loose_no_change});
}

/* An entry needs one for each directory above it. Beneath a deletion, further deletions do not. */
static void list_missing_parents(const struct tree *tree, struct strv *out)
{
    TREE_EACH (item, tree) {
        if (!entry_is_kept(item.entry))
            continue;
        cleanup_free char *above = xmemdup(item.path, path_parent_length(item.path));
        for (; above[0]; above[path_parent_length(above)] = '\0') {
            const struct entry *entry = tree_find(tree, 0, above).entry;
            bool hides = entry && entry_is_change(entry) && !node_exists(&item.entry->staged);
            if (hides || (entry && S_ISDIR(entry->staged.mode)))
                break;
            if (node_exists(&item.entry->staged) || S_ISDIR(node_at(tree->origin_fd, above).mode))
                strv_add(out, above);
        }
    }
    strv_sort_unique(out);
}

static void add_parents(const struct tree *present, struct layer *layer)
{
    struct tree edited = *present;
    edited.layers[0] = layer;
    edited.layer_count = MIN(present->layer_count + 1, (size_t)LIMIT_TREE_LAYERS);
    memcpy((void *)(edited.layers + 1), (const void *)present->layers,
           (edited.layer_count - 1) * sizeof(struct layer *));
    cleanup_strv struct strv missing = {0};
    list_missing_parents(&edited, &missing);

    cleanup_index_draft struct index_draft draft = {0};
    STRV_EACH (path, &missing) {
        const struct entry *own = tree_find(present, 0, path).entry;
        const struct node base = node_at(present->origin_fd, path);
        const struct node made = {S_IFDIR | 0755, .mtime_ns = realtime_ns()};
        const struct node *staged = S_ISDIR(base.mode)                 ? &base
                                    : own && S_ISDIR(own->staged.mode) ? &own->staged
                                                                       : &made;
        index_draft_add(&draft, path, &(struct entry){*staged, base, 0, realtime_ns(), NOT_SAVED});
    }
    layer_amend(layer, &draft);
    layer_fold(layer);
}

static int finish_tree(struct edit *edit, size_t tree, struct error *err)
{
    int r = need_layer(edit, tree, err);
    if (r < 0)
        return r;
    cleanup_index_draft struct index_draft draft = {0};
    path_table_sort(edit->paths[tree].items, edit->paths[tree].count, sizeof(struct edited_path));
    for (size_t i = 0; i < edit->paths[tree].count; i++)
        index_draft_add(&draft, edit->paths[tree].items[i].path, &edit->paths[tree].items[i].entry);
    edit->layers[tree]->is_loose = true;
    layer_adopt(edit->layers[tree], &draft);
    add_parents(&edit->stage->trees[tree], edit->layers[tree]);
    return layer_write(edit->layers[tree], false, err);
}

int edit_finish(struct edit *edit, const struct checkpoint *beneath, struct checkpoint *out, struct error *err)
{
    for (size_t i = 0; i < edit->stage->tree_count; i++) {
        int r = edit->paths[i].count > 0 ? finish_tree(edit, i, err) : 0;
        if (r < 0)
            return r;
        if (edit->paths[i].count > 0)
            strv_add(&out->layers[i], edit->layers[i]->name);
        strv_extend(&out->layers[i], &beneath->layers[i]);
    }
    return 0;
}

int stage_switch(struct stage *stage, const struct checkpoint *layers, struct history_edit *step,
                 enum history_kind kind, const char *subject, struct report *report, struct error *err)
{
    cleanup_keeper struct keeper *keeper = NULL;
    int r = stage->spec.is_live ? keeper_require(stage, &keeper, err) : 0;
    if (r < 0)
        return r;
    history_begin_edit(stage, step);
    r = keeper ? keeper_roll_back(keeper, stage, layers, err) : stack_switch(stage, layers, err);
    /* Without a keeper, a failure leaves the stored layers as they were. */
    if (r == 0 || keeper)
        report->step = history_end_edit(stage, step, kind, subject);
    if (r == 0 && keeper)
        r = keeper_catch_up(keeper, stage, KEEPER_BY_ITSELF, err);
    report->is_pending = stage_is_pending(stage);
    return r;
}

int edit_commit(struct edit *edit, enum history_kind kind, const char *subject, struct report *report,
                struct error *err)
{
    struct stage *stage = edit->stage;
    CLEANUP(checkpoint_free) struct checkpoint present = {0};
    CLEANUP(checkpoint_free) struct checkpoint edited = {0};
    cleanup_history_edit struct history_edit step = {0};
    report->is_pending = stage_is_pending(stage);
    if (edit->paths[TREE_SOURCE].count + edit->paths[TREE_GIT_DIR].count == 0)
        return 0;
    for (size_t i = 0; i < stage->tree_count; i++)
        for (size_t n = 0; n < stage->trees[i].layer_count; n++)
            strv_add(&present.layers[i], stage->trees[i].layers[n]->name);
    int r = edit_finish(edit, &present, &edited, err);
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++)
        for (size_t n = 0; edit->layers[i] && n < edit->layers[i]->count; n++)
            strv_add(&step.paths[i], layer_path(edit->layers[i], &edit->layers[i]->entries[n]));
    return r < 0 ? r : stage_switch(stage, &edited, &step, kind, subject, report, err);
}

void edit_free(struct edit *edit)
{
    for (size_t i = 0; i < TREE_ROLE_COUNT; i++) {
        for (size_t n = 0; n < edit->paths[i].count; n++)
            free(edit->paths[i].items[n].path);
        free(edit->paths[i].items);
        if (edit->layers[i])
            (void)layer_remove(edit->stage->layer_dirs, edit->layers[i]->name);
        layer_release(&edit->layers[i]);
    }
}
