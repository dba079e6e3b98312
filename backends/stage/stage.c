#include "backends/stage/stage.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#include "backends/git/linked.h"
#include "backends/layers/apply/journal.h"
#include "backends/masks/mask_index.h"
#include "backends/stage/leftovers.h"
#include "backends/stage/run_log.h"
#include "backends/stage/snapshot.h"
#include "backends/stage/store.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"

int stage_records_fd(const struct stage_spec *spec)
{
    return spec->mode == MODE_TMPFS ? spec->durable_fd : spec->store_fd;
}

static int start(const struct stage_spec *spec, struct stage *stage, struct error *err)
{
    stage->spec = *spec;
    stage->ops = stage_modes[spec->mode];
    if (!stage->ops || !spec->id || !spec->source) {
        stage->ops = NULL;
        return error_raise(err, ERROR_INTERNAL, "the job names no workspace, source or mode");
    }
    stage->run_log_fd = -1;
    stage->layer_dirs.files_fd = directory_ensure(spec->store_fd, LAYERS_DIR);
    stage->layer_dirs.records_fd = directory_ensure(stage_records_fd(spec), LAYERS_DIR);
    stage->dir_fd = open_beneath(stage_records_fd(spec), spec->id, O_RDONLY | O_DIRECTORY, 0);

    /* The server runs one job at a time for a workspace, but the worker of a server that died may still be at work. */
    int r = MIN(MIN(stage->layer_dirs.files_fd, stage->layer_dirs.records_fd), MIN(stage->dir_fd, 0));
    if (r == 0 && TEMP_FAILURE_RETRY(flock(stage->dir_fd, LOCK_EX)) < 0)
        r = -errno;
    return r < 0 ? error_set(err, r, "cannot open the layers of workspace %s", spec->id) : 0;
}

static int open_tree(struct stage *stage, const char *path, struct error *err)
{
    assert(stage->tree_count < TREE_ROLE_COUNT);
    size_t index = stage->tree_count++;
    struct tree *tree = &stage->trees[index];
    *tree = (struct tree){.path = xstrdup(path), .role = (enum tree_role)index, .host_fd = root_open(path)};
    tree->origin_fd = tree->host_fd;
    stage->mode_fds[index] = -1;
    if (stage->ops->kind == STAGED_OVERLAY)
        return 0;

    cleanup_free char *name = xasprintf("mode%zu", index);
    stage->mode_fds[index] = directory_ensure(stage->dir_fd, name);
    if (stage->mode_fds[index] < 0)
        return error_set(err, stage->mode_fds[index], "cannot open the workspace's copy of %s", path);
    if (stage->ops->kind == STAGED_DIRECTORY) {
        tree->is_snapshot = true;
        tree->origin_fd = open_beneath(stage->mode_fds[index], MODE_ORIGIN, O_HANDLE | O_DIRECTORY, 0);
    }
    return 0;
}

static int open_trees(struct stage *stage, struct error *err)
{
    int r = open_tree(stage, stage->spec.source, err);
    if (r == 0)
        r = protection_new(stage->spec.policy, &stage->trees[TREE_SOURCE].protection, err);
    return r == 0 && stage->state.git_dir ? open_tree(stage, stage->state.git_dir, err) : r;
}

static int open_layers(struct stage *stage, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++) {
        tree_close_layers(&stage->trees[i]);
        r = tree_add_layers(&stage->trees[i], stage->layer_dirs, &stage->state.layers[i], err);
    }
    return r;
}

static char *layer_name(const struct stage_spec *spec, uint64_t number)
{
    return xasprintf("%s.%016" PRIx64, spec->id, number);
}

static int make_layer(struct stage *stage, uint64_t number, bool is_leftover, struct layer **ret, struct error *err)
{
    cleanup_free char *name = layer_name(&stage->spec, number);
    bool exists = is_leftover && leftover_take_layer(stage, name);
    if (!exists && mkdirat(stage->layer_dirs.files_fd, name, 0700) < 0)
        return error_set(err, -errno, "cannot make a layer in the state directory");
    strv_add(&stage->saved_layers, name);
    return layer_open(stage->layer_dirs, name, ret, err);
}

int stage_new_layer(struct stage *stage, struct layer **ret, struct error *err)
{
    uint64_t random;
    arc4random_buf(&random, sizeof(random));
    return make_layer(stage, random, false, ret, err);
}

int stage_set_layers(struct stage *stage, size_t index, const struct strv *frozen, struct error *err)
{
    assert(index < stage->tree_count);
    struct layer *top = NULL;
    int r = stage_new_layer(stage, &top, err);
    if (r < 0)
        return r;
    struct tree *tree = &stage->trees[index];
    tree_close_layers(tree);
    tree->layers[tree->layer_count++] = top;
    return tree_add_layers(tree, stage->layer_dirs, frozen, err);
}

static void name_layers(struct stage *stage)
{
    for (size_t i = 0; i < stage->tree_count; i++) {
        strv_free(&stage->state.layers[i]);
        for (size_t n = 0; n < stage->trees[i].layer_count; n++)
            strv_add(&stage->state.layers[i], stage->trees[i].layers[n]->name);
    }
}

static void release_unused_layers(struct stage *stage)
{
    cleanup_strv struct strv candidates = stage->saved_layers;
    stage->saved_layers = (struct strv){0};
    state_list_layers(&stage->state, &stage->saved_layers);
    store_release_layers(stage_records_fd(&stage->spec), stage->layer_dirs, &candidates, &stage->state);
}

int stage_save(struct stage *stage, struct error *err)
{
    name_layers(stage);
    int r = stage->run_log_fd >= 0 ? run_log_note_write(stage, err) : 0;
    if (r == 0)
        r = state_write(&stage->state, stage->dir_fd, STATE_FILE, false, err);
    if (r == 0)
        release_unused_layers(stage);
    return r;
}

int stage_save_for_apply(struct stage *stage, const char *apply, struct error *err)
{
    name_layers(stage);
    free(stage->state.apply);
    stage->state.apply = xstrdup(apply);
    return state_write(&stage->state, stage->dir_fd, NEXT_STATE_FILE, false, err);
}

static int conclude_proposals(const struct stage *stage, bool adopt)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++)
        r = layer_conclude_proposal(stage->layer_dirs, stage->trees[i].layers[0]->name, adopt);
    return r;
}

int stage_conclude_apply(struct stage *stage, struct error *err)
{
    if (faccessat(stage->dir_fd, NEXT_STATE_FILE, F_OK, AT_EACCESS) < 0)
        return 0;
    cleanup_state struct state next = {0};
    bool readable = state_read(stage->dir_fd, NEXT_STATE_FILE, &next, NULL) == 0;
    bool applied = readable && next.apply && journal_succeeded(stage->spec.durable_fd, next.apply);
    int r = conclude_proposals(stage, applied);
    if (r < 0 || (applied ? renameat(stage->dir_fd, NEXT_STATE_FILE, stage->dir_fd, STATE_FILE)
                          : unlinkat(stage->dir_fd, NEXT_STATE_FILE, 0)) < 0)
        return error_set(err, r < 0 ? r : -errno, "cannot update the workspace after an apply");

    state_list_layers(&next, &stage->saved_layers);
    state_free(&stage->state);
    r = state_read(stage->dir_fd, STATE_FILE, &stage->state, err);
    if (r < 0)
        return r;
    release_unused_layers(stage);
    return open_layers(stage, err);
}

/* A new workspace does not wait for the disk, so a power cut can leave its first state empty. The first layers are
 * numbered like the trees, and that is all that such a state says. */
static int read_state(struct stage *stage, struct error *err)
{
    struct state *state = &stage->state;
    struct node file = {0};
    int r = state_read(stage->dir_fd, STATE_FILE, state, err);
    if (r == 0 || node_stat(stage->dir_fd, STATE_FILE, &file) < 0 || file.size > 0)
        return r;

    cleanup_fd int source_fd = root_open(stage->spec.source);
    for (size_t i = 0; i < TREE_ROLE_COUNT; i++) {
        cleanup_free char *name = layer_name(&stage->spec, i);
        if (faccessat(stage->layer_dirs.files_fd, name, F_OK, 0) == 0 &&
            (i == TREE_SOURCE ||
             git_find_linked_dir(stage->spec.source, source_fd, &state->git_dir, &state->git_index, NULL)))
            strv_take(&state->layers[i], TAKE_PTR(name));
    }
    return state->layers[TREE_SOURCE].count == 0 ? r : state_write(state, stage->dir_fd, STATE_FILE, true, err);
}

int stage_open(const struct stage_spec *spec, struct stage *stage, struct error *err)
{
    int r = start(spec, stage, err);
    if (r == 0)
        r = read_state(stage, err);
    state_list_layers(&stage->state, &stage->saved_layers);
    if (r == 0)
        r = open_trees(stage, err);
    if (r == 0)
        r = open_layers(stage, err);
    if (r == 0)
        r = stage_conclude_apply(stage, err);
    if (r == 0)
        r = run_log_load(stage, err);
    return r == 0 && !stage->run_log.live ? snapshot_catch_up(stage, err) : r;
}

int stage_open_beside(const struct stage *stage, struct stage *other, struct error *err)
{
    *other = (struct stage){
        .spec = stage->spec,
        .ops = stage->ops,
        .dir_fd = fcntl(stage->dir_fd, F_DUPFD_CLOEXEC, 0),
        .run_log_fd = -1,
        .layer_dirs = {fcntl(stage->layer_dirs.files_fd, F_DUPFD_CLOEXEC, 0),
                       fcntl(stage->layer_dirs.records_fd, F_DUPFD_CLOEXEC, 0)},
    };
    int r = 0;
    for (size_t i = 0; r == 0 && stage->run_log.live && i < stage->tree_count; i++)
        r = layer_write(stage->trees[i].layers[0], false, err);
    if (r == 0)
        r = state_read(other->dir_fd, STATE_FILE, &other->state, err);
    if (r == 0)
        r = open_trees(other, err);
    return r < 0 ? r : open_layers(other, err);
}

static int open_new(const struct stage_spec *spec, struct stage *stage, struct error *err)
{
    int r = start(spec, stage, err);
    return r < 0 ? r : open_trees(stage, err);
}

/* Only the private store has leftovers, as no process of the user's can have reached its directories by path. */
static bool can_use_leftovers(const struct stage_spec *spec)
{
    return spec->mode == MODE_OVERLAY && !spec->store_path && spec->id && spec->source;
}

int stage_lay_out(const struct stage_spec *spec, struct stage *stage, struct error *err)
{
    cleanup_free char *tmp = path_join(spec->id, "tmp");
    cleanup_free char *var_tmp = path_join(spec->id, "var-tmp");
    cleanup_free char *home = path_join(spec->id, "home");
    if (mkdirat(spec->store_fd, spec->id, 0700) < 0 || mkdirat(spec->store_fd, tmp, 01777) < 0 ||
        mkdirat(spec->store_fd, var_tmp, 01777) < 0 || mkdirat(spec->store_fd, home, 0700) < 0 ||
        (spec->mode == MODE_TMPFS && mkdirat(spec->durable_fd, spec->id, 0700) < 0))
        return error_set(err, -errno, "cannot make a workspace in the state directory");
    return open_new(spec, stage, err);
}

static int create_tree(struct stage *stage, size_t index, bool is_leftover, const struct mode_setup *setup,
                       struct error *err)
{
    int r = make_layer(stage, index, is_leftover, &stage->trees[index].layers[0], err);
    stage->trees[index].layer_count = r == 0;
    if (r < 0 || !stage->ops->create)
        return r;
    r = index == TREE_SOURCE ? stage_load_masks(stage, NULL, err) : 0;
    struct mode_tree tree = stage_mode_tree(stage, index);
    return r < 0 ? r : stage->ops->create(&tree, setup, err);
}

int stage_create(const struct stage_spec *spec, const struct mode_setup *setup, struct stage *stage, struct error *err)
{
    if (setup->branch && spec->mode != MODE_WORKTREE)
        return error_raise(err, ERROR_INVALID_PARAMS, "a branch can only be given with mode worktree");
    bool is_leftover = can_use_leftovers(spec) && leftover_take(spec);
    int r = is_leftover ? open_new(spec, stage, err) : stage_lay_out(spec, stage, err);
    if (r == 0)
        r = stage_require_source(stage, err);
    if (r == 0 && git_find_linked_dir(spec->source, stage->trees[TREE_SOURCE].host_fd, &stage->state.git_dir,
                                      &stage->state.git_index, &stage->warnings))
        r = open_tree(stage, stage->state.git_dir, err);
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++)
        r = create_tree(stage, i, is_leftover && i == TREE_SOURCE, setup, err);
    if (r == 0)
        r = stage_save(stage, err);
    if (r < 0 && stage->ops)
        store_release_layers(stage_records_fd(spec), stage->layer_dirs, &stage->saved_layers, &(struct state){0});
    return r;
}

/* Only a workspace whose one layer has never had an index, and so has no other file. */
static bool leave_directories(const struct stage *stage)
{
    const struct strv *layers = &stage->saved_layers;
    if (!can_use_leftovers(&stage->spec) || stage->state.shared || layers->count != 1)
        return false;
    cleanup_free char *index = xasprintf("%s.index", layers->items[0]);
    return faccessat(stage->layer_dirs.records_fd, index, F_OK, 0) < 0 && leftover_keep(&stage->spec, layers->items[0]);
}

int stage_destroy(const struct stage_spec *spec, bool leave, struct error *err)
{
    cleanup_stage struct stage stage = {0};
    if (start(spec, &stage, NULL) == 0) {
        cleanup_state struct state next = {0};
        (void)state_read(stage.dir_fd, STATE_FILE, &stage.state, NULL);
        (void)state_read(stage.dir_fd, NEXT_STATE_FILE, &next, NULL);
        state_list_layers(&stage.state, &stage.saved_layers);
        state_list_layers(&next, &stage.saved_layers);
        unlinkat(stage.dir_fd, STATE_FILE, 0);
        unlinkat(stage.dir_fd, NEXT_STATE_FILE, 0);
        if (leave && leave_directories(&stage))
            return 0;
        store_release_layers(stage_records_fd(spec), stage.layer_dirs, &stage.saved_layers,
                             &(struct state){.shared = stage.state.shared});
        if (stage.ops->kind == STAGED_DIRECTORY)
            snapshot_forget(spec->durable_fd, spec->id);
    }
    int r = spec->id ? tree_remove(spec->store_fd, spec->id) : -EINVAL;
    /* run_log_sync() takes no lock, and may have left its one file meanwhile. */
    if (r == -ENOTEMPTY)
        r = tree_remove(spec->store_fd, spec->id);
    if (r == 0 && spec->mode == MODE_TMPFS)
        r = tree_remove(spec->durable_fd, spec->id);
    return r < 0 ? error_set(err, r, "cannot remove the workspace's files") : 0;
}

void stage_close(struct stage *stage)
{
    for (size_t i = 0; i < stage->tree_count; i++) {
        tree_close(&stage->trees[i]);
        fd_close(&stage->mode_fds[i]);
    }
    if (stage->ops) {
        fd_close(&stage->run_log_fd);
        fd_close(&stage->layer_dirs.files_fd);
        fd_close(&stage->layer_dirs.records_fd);
        fd_close(&stage->dir_fd);
    }
    state_free(&stage->state);
    strv_free(&stage->saved_layers);
    strv_free(&stage->warnings);
    *stage = (struct stage){0};
}

struct mode_tree stage_mode_tree(struct stage *stage, size_t index)
{
    const struct tree *tree = &stage->trees[index];
    return (struct mode_tree){
        .path = tree->path,
        .host_fd = MAX(tree->host_fd, -1),
        .is_git_dir = tree->role == TREE_GIT_DIR,
        .dir_fd = stage->mode_fds[index],
        .masks = &tree->masks,
        .progress = stage->spec.progress,
        .warnings = &stage->warnings,
    };
}

const char *stage_git_index_path(const struct stage *stage, size_t tree)
{
    return tree == TREE_GIT_DIR ? stage->state.git_index : GIT_INDEX_PATH;
}

int stage_require_source(const struct stage *stage, struct error *err)
{
    for (size_t i = 0; i < stage->tree_count; i++) {
        if (stage->trees[i].host_fd >= 0)
            continue;
        error_set(err, stage->trees[i].host_fd, "cannot open %s", stage->trees[i].path);
        return error_hint(err, "put the directory back, or save the pending changes with 'sbxctl export'");
    }
    return 0;
}

int stage_require_layers(const struct stage *stage, const char *action, struct error *err)
{
    if (stage->ops->kind != STAGED_DIRECT)
        return 0;
    error_raise(err, ERROR_UNAVAILABLE, "mode direct writes straight to the source, so it cannot %s", action);
    return error_hint(err, "use a workspace in mode overlay, tmpfs, copy or worktree");
}

int stage_load_masks(struct stage *stage, struct strv *warnings, struct error *err)
{
    struct tree *tree = &stage->trees[TREE_SOURCE];
    mask_set_free(&tree->masks);
    return tree->host_fd < 0
               ? 0
               : mask_index_get(tree->path, tree->host_fd, stage->spec.policy, &tree->masks, warnings, err);
}

bool stage_is_pending(const struct stage *stage)
{
    for (size_t i = 0; i < stage->tree_count; i++)
        if (tree_has_changes(&stage->trees[i]))
            return true;
    return stage->state.checkpoint_count > 0;
}
