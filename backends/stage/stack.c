#include "backends/stage/stack.h"

#include <assert.h>

#include "backends/layers/rewrite.h"
#include "backends/stage/loose.h"
#include "backends/stage/run_log.h"
#include "backends/stage/snapshot.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

static const struct dropped nothing;

static void list_layers(const struct tree *tree, size_t first, struct strv *names)
{
    for (size_t i = first; i < tree->layer_count; i++)
        if (tree->layers[i]->count > 0)
            strv_add(names, tree->layers[i]->name);
}

/* Puts an empty top layer over one that merges the layers [first, end), over the rest. */
static int merge_layers(struct stage *stage, size_t index, size_t first, size_t end, const struct dropped *dropped,
                        struct error *err)
{
    cleanup_layer struct layer *merged = NULL;
    cleanup_strv struct strv frozen = {0};
    int r = stage_new_layer(stage, &merged, err);
    if (r == 0)
        r = tree_rewrite(&stage->trees[index], first, end, dropped, merged, err);
    if (r < 0)
        return r;
    strv_add(&frozen, merged->name);
    list_layers(&stage->trees[index], end, &frozen);
    return stage_set_layers(stage, index, &frozen, err);
}

int stack_drop(struct stage *stage, size_t index, const struct dropped *dropped, struct error *err)
{
    const struct tree *tree = &stage->trees[index];
    if (!tree_keeps_any(tree, "", dropped))
        return stage_set_layers(stage, index, &(struct strv){0}, err);
    return merge_layers(stage, index, 0, tree->layer_count, dropped, err);
}

/* Merges the newest frozen layers, stopping above one that is larger than all of those together. A large old layer is
 * thus left alone until as much again has been written. */
static int limit_depth(struct stage *stage, size_t index, struct error *err)
{
    const struct tree *tree = &stage->trees[index];
    if (tree->layer_count <= LIMIT_SHALLOW_LAYERS)
        return 0;
    size_t end = 1;
    for (size_t entries = 0; end < tree->layer_count && (end < 4 || tree->layers[end]->count <= entries); end++)
        entries += tree->layers[end]->count;
    return merge_layers(stage, index, 1, end, &nothing, err);
}

static int drop_idle(struct stage *stage, size_t index, enum idle_scope scope, struct error *err)
{
    int r = stage->trees[index].is_snapshot ? 0 : tree_drop_idle(&stage->trees[index], scope, err);
    return r <= 0 || (r = stack_drop(stage, index, &nothing, err)) < 0 ? r : 1;
}

static bool has_mirror(const struct layer *layer)
{
    struct layer_pass pass = layer_pass_from(layer, "");
    for (const struct entry *entry; (entry = layer_pass_next(&pass));)
        if (entry->flags & ENTRY_MIRROR)
            return true;
    return false;
}

static int freeze(struct stage *stage, size_t index, struct error *err)
{
    struct tree *tree = &stage->trees[index];
    int r = has_mirror(tree->layers[0]) ? drop_idle(stage, index, IDLE_STALE, err) : 0;
    if (r == 0)
        r = drop_idle(stage, index, IDLE_BURDENSOME, err);
    if (r != 0)
        return MIN(r, 0);
    if (tree->layers[0]->count == 0)
        return 0;

    cleanup_strv struct strv frozen = {0};
    list_layers(tree, 0, &frozen);
    layer_fold(tree->layers[0]);
    r = layer_write(tree->layers[0], false, err);
    if (r == 0)
        r = stage_set_layers(stage, index, &frozen, err);
    return r < 0 ? r : limit_depth(stage, index, err);
}

/* For a file without a digest, telling a later edit from a touch takes its old content, which a frozen layer keeps. */
static bool wants_freezing(const struct layer *top)
{
    size_t undigested = 0;
    struct layer_pass pass = layer_pass_from(top, "");
    for (const struct entry *entry; undigested <= FREEZE_ENTRIES && (entry = layer_pass_next(&pass));)
        undigested += !(entry->staged.flags & NODE_DIGEST);
    return undigested > FREEZE_ENTRIES;
}

int stack_tidy(struct stage *stage, struct error *err)
{
    for (size_t i = 0; !stage->run_log.live && i < stage->tree_count; i++) {
        const struct layer *top = stage->trees[i].layers[0];
        int dropped = has_mirror(top) ? drop_idle(stage, i, IDLE_STALE, err) : 0;
        if (dropped < 0 || (dropped > 0 && (dropped = stage_save(stage, err)) < 0))
            return dropped;
        if (!wants_freezing(stage->trees[i].layers[0]))
            continue;
        int r = freeze(stage, i, err);
        if (r == 0)
            r = stage_save(stage, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int stack_prepare_mount(struct stage *stage, struct error *err)
{
    int r = stack_tidy(stage, err);
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++) {
        r = drop_idle(stage, i, IDLE_STALE, err);
        if (r > 0)
            r = stage_save(stage, err);
    }
    return r;
}

static char *invent_name(const struct state *state)
{
    for (size_t number = state->checkpoint_count + 1;; number++) {
        cleanup_free char *name = xasprintf("checkpoint-%zu", number);
        if (!state_find_checkpoint(state, name))
            return TAKE_PTR(name);
    }
}

int stack_capture(struct stage *stage, struct checkpoint *out, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++) {
        if (stage->spec.is_live)
            r = loose_save(stage, i, &out->layers[i], err);
        else if ((r = freeze(stage, i, err)) == 0)
            list_layers(&stage->trees[i], 1, &out->layers[i]);
    }
    return r;
}

int stack_checkpoint(struct stage *stage, const char *name, const char **ret_name, struct error *err)
{
    struct state *state = &stage->state;
    struct checkpoint *checkpoint = name ? state_find_checkpoint(state, name) : NULL;
    if (!checkpoint && state->checkpoint_count == LIMIT_CHECKPOINTS) {
        error_raise(err, ERROR_LIMIT_EXCEEDED, "a workspace holds at most %d checkpoints", LIMIT_CHECKPOINTS);
        return error_hint(err, "use the name of an old checkpoint again, or fork the workspace");
    }
    struct checkpoint taken = {.name = name ? xstrdup(name) : invent_name(state), .created_at = realtime_ms()};
    int r = stage_require_layers(stage, "take a checkpoint", err);
    if (r == 0)
        r = stack_capture(stage, &taken, err);
    if (r < 0) {
        checkpoint_free(&taken);
        return r;
    }

    if (checkpoint)
        checkpoint_free(checkpoint);
    else
        checkpoint = state_add_checkpoint(state);
    *checkpoint = taken;
    *ret_name = taken.name;
    return stage_save(stage, err);
}

/* Announces the paths of a snapshot's layers, but for those of the layers that `unchanged` names. */
static int announce_layers(const struct stage *stage, size_t index, const struct strv *unchanged, struct error *err)
{
    const struct tree *tree = &stage->trees[index];
    if (!tree->is_snapshot)
        return 0;
    cleanup_strv struct strv paths = {0};
    for (size_t i = 0; i < tree->layer_count; i++) {
        const struct layer *layer = tree->layers[i];
        if (strv_contains(unchanged, layer->name))
            continue;
        struct layer_pass pass = layer_pass_from(layer, "");
        for (const struct entry *entry; (entry = layer_pass_next(&pass));)
            strv_add(&paths, layer_path(layer, entry));
    }
    return snapshot_announce(stage->spec.durable_fd, stage->spec.id, index, &paths, SNAPSHOT_FROM_LAYERS, err);
}

static bool has_loose_layer(const struct tree *tree)
{
    for (size_t i = 0; i < tree->layer_count; i++)
        if (tree->layers[i]->is_loose)
            return true;
    return false;
}

static int switch_layers(struct stage *stage, size_t index, const struct strv *frozen, struct error *err)
{
    cleanup_strv struct strv former = {0};
    list_layers(&stage->trees[index], 0, &former);
    int r = announce_layers(stage, index, frozen, err);
    if (r == 0)
        r = stage_set_layers(stage, index, frozen, err);
    if (r == 0)
        r = announce_layers(stage, index, &former, err);
    return r == 0 && has_loose_layer(&stage->trees[index]) ? stack_drop(stage, index, &nothing, err) : r;
}

int stack_switch(struct stage *stage, const struct checkpoint *checkpoint, struct error *err)
{
    assert(!stage->spec.is_live);
    int r = 0;
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++)
        r = switch_layers(stage, i, &checkpoint->layers[i], err);
    if (r == 0)
        r = stage_save(stage, err);
    return r < 0 ? r : snapshot_catch_up(stage, err);
}

static int fork_tree(struct stage *parent, struct stage *child, size_t index, const struct checkpoint *checkpoint,
                     struct error *err)
{
    struct mode_tree from = stage_mode_tree(parent, index);
    struct mode_tree to = stage_mode_tree(child, index);
    int r = parent->ops->fork ? parent->ops->fork(&from, &to, err) : 0;
    return r < 0 ? r : switch_layers(child, index, &checkpoint->layers[index], err);
}

int stack_fork(struct stage *stage, const char *id, const struct checkpoint *checkpoint, struct error *err)
{
    struct stage_spec spec = stage->spec;
    spec.id = id;
    cleanup_stage struct stage child = {
        .state = {.shared = true,
                  .git_dir = xstrdup_or_null(stage->state.git_dir),
                  .git_index = xstrdup_or_null(stage->state.git_index)},
    };
    int r = stage_lay_out(&spec, &child, err);
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++)
        r = fork_tree(stage, &child, i, checkpoint, err);
    if (r == 0)
        r = run_log_load(&child, err);
    child.run_log.unsynced |= stage->run_log.unsynced;
    return r < 0 ? r : stage_save(&child, err);
}
