#include "backends/stage/ops/runs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>

#include "backends/layers/rewrite.h"
#include "backends/stage/checkout.h"
#include "backends/stage/history.h"
#include "backends/stage/live/keeper.h"
#include "backends/stage/run_log.h"
#include "backends/stage/snapshot.h"
#include "backends/stage/stack.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define WORK_PREFIX "work."
#define RUN_PREFIX "run."
#define REMEMBERED_GIT_INDEXES 16

static int record_writes(struct stage *stage, enum keeper_occasion occasion, bool live, struct error *err)
{
    cleanup_keeper struct keeper *keeper =
        occasion == KEEPER_RUN_BEGINS ? keeper_borrow_for_run(stage) : keeper_borrow(stage);
    if (keeper)
        return keeper_catch_up(keeper, stage, occasion, err);
    int r = run_log_scan(stage, live, err);
    if (r > 0 && !live)
        (void)checkout_retain_unmounted(stage, NULL);
    return r;
}

int stage_catch_up(struct stage *stage, bool over, struct error *err)
{
    int r = stage_load_masks(stage, NULL, err);
    if (r < 0 || !stage->run_log.live)
        return r;
    r = record_writes(stage, KEEPER_REVIEW, !over, err);
    if (r < 0)
        return r;
    if (over)
        stage->run_log.run_count = 0;
    (void)run_log_write(stage, NULL);
    return stage->run_log.live ? 0 : snapshot_catch_up(stage, err);
}

int stage_open_current(const struct stage_spec *spec, struct stage *stage, struct error *err)
{
    int r = stage_open(spec, stage, err);
    return r < 0 ? r : stage_catch_up(stage, !spec->is_live, err);
}

/* Reading git's index for every run would cost a large repository more than the sandbox does. */
static struct node read_git_index(const struct stage *stage)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct node remembered[REMEMBERED_GIT_INDEXES];

    int root_fd = stage->trees[stage->tree_count - 1].host_fd;
    const char *path = stage_git_index_path(stage, stage->tree_count - 1);
    struct node node;
    if (stage->ops->kind != STAGED_OVERLAY || node_stat(root_fd, path, &node) < 0 || !S_ISREG(node.mode))
        return (struct node){0};
    node.flags |= NODE_GIT_INDEX;

    struct node *slot = &remembered[node.inode % REMEMBERED_GIT_INDEXES];
    pthread_mutex_lock(&lock);
    struct node known = *slot;
    pthread_mutex_unlock(&lock);
    if (node_untouched(&known, &node))
        return known;
    (void)node_digest_at(root_fd, path, &node, false);
    HOLD(&lock);
    *slot = node;
    return node;
}

/* File times come from a clock that ticks every few milliseconds. From Linux 6.13 on, touching a file whose times were
 * just read takes the exact time, and no later file time is earlier. So after this, an edit on the host is stamped
 * later than the run's beginning, however soon it comes. */
static void advance_file_clock(int fd)
{
    struct stat status;
    if (fstat(fd, &status) == 0)
        (void)futimens(fd, NULL);
}

static char *earlier_name(int64_t cursor, size_t tree)
{
    return xasprintf(RUN_PREFIX "%" PRId64 ".%zu", cursor, tree);
}

static void keep_earlier_index(struct stage *stage, int64_t cursor, size_t tree)
{
    cleanup_free char *name = earlier_name(cursor, tree);
    if (layer_link_index(stage->trees[tree].layers[0], stage->dir_fd, name) < 0)
        strv_add(&stage->warnings, "the state directory is full, so the run's changes may include earlier ones");
}

static int work_directory(const struct stage *stage, const char *purpose, bool make, char **ret, struct error *err)
{
    *ret = xasprintf("%s/" WORK_PREFIX "%" PRId64 ".%s", stage->spec.id, stage->run_log.mounts, purpose);
    if (!make || mkdirat(stage->spec.store_fd, *ret, 0700) == 0)
        return 0;
    /* An earlier mount leaves in it what overlayfs will not mount on. */
    cleanup_fd int fd = errno == EEXIST ? open_beneath(stage->spec.store_fd, *ret, O_HANDLE | O_DIRECTORY, 0) : -errno;
    int r = fd < 0 ? fd : tree_remove(fd, "work");
    return r < 0 ? error_set(err, r, "cannot make a work directory in the state directory") : 0;
}

static int describe_tree(struct stage *stage, size_t index, bool mounts, struct staged_tree *out, struct error *err)
{
    const struct tree *tree = &stage->trees[index];
    struct stat status;
    if (fstat(tree->host_fd, &status) < 0)
        return error_set(err, -errno, "cannot examine %s", tree->path);
    *out = (struct staged_tree){
        .kind = stage->ops->kind,
        .path = xstrdup(tree->path),
        .device = status.st_dev,
        .inode = status.st_ino,
        .masks = mask_set_copy(&tree->masks),
    };
    if (out->kind == STAGED_DIRECTORY)
        out->upper = xasprintf("%s/mode%zu/" MODE_TREE, stage->spec.id, index);
    if (out->kind != STAGED_OVERLAY)
        return 0;

    out->upper = path_join(LAYERS_DIR, tree->layers[0]->name);
    for (size_t i = 1; i < tree->layer_count; i++)
        strv_take(&out->frozen, path_join(LAYERS_DIR, tree->layers[i]->name));
    /* The top of the merged tree takes its mode and its default ACL from the top layer. */
    if (mounts && fchmodat(stage->spec.store_fd, out->upper, status.st_mode & 07777, 0) < 0)
        return error_set(err, -errno, "cannot prepare the layer over %s", tree->path);
    if (mounts)
        (void)directory_mirror_defaults(tree->host_fd, layer_files(tree->layers[0]));
    return work_directory(stage, index == TREE_GIT_DIR ? "git" : "source", mounts, &out->work, err);
}

static int prepare_layers(struct stage *stage, bool mounts, struct error *err)
{
    int r = stage->run_log.live ? record_writes(stage, KEEPER_RUN_BEGINS, !mounts, err) : 0;
    if (r >= 0 && mounts)
        r = snapshot_catch_up(stage, err);
    if (r < 0 || stage->ops->kind != STAGED_OVERLAY)
        return MIN(r, 0);
    if (mounts)
        return checkout_follow_unmounted(stage, err) ?: stack_prepare_mount(stage, err);
    /* Only a mount in the open store has no keeper. */
    for (size_t i = 0; r >= 0 && stage->spec.store_path && i < stage->tree_count; i++)
        r = tree_drop_idle(&stage->trees[i], IDLE_STALE_LIVE, err);
    return MIN(r, 0);
}

int stage_begin_run(struct stage *stage, enum run_start start, const struct run_label *label, struct staging *staging,
                    int64_t *ret_cursor, struct error *err)
{
    bool mounts = start == RUN_MOUNTS;
    struct run_log *run_log = &stage->run_log;
    int r = stage_require_source(stage, err);
    if (r == 0)
        r = stage_load_masks(stage, &stage->warnings, err);
    if (r == 0)
        r = prepare_layers(stage, mounts, err);
    if (r < 0)
        return r;

    int64_t cursor = realtime_ns();
    history_begin_run(stage, cursor, label);
    run_log->mounts += mounts;
    if (start >= RUN_LEADS)
        run_log->run_count = 0;
    if (start >= RUN_IS_ALONE) {
        run_log->since_ns = cursor;
        run_log->git_index = read_git_index(stage);
    }
    if (run_log->run_count < LIMIT_OPEN_RUNS)
        run_log->runs[run_log->run_count++] = cursor;
    keeper_note_runs(stage);
    run_log->live = true;
    r = run_log_write(stage, err);
    advance_file_clock(stage->run_log_fd);

    for (size_t i = 0; r == 0 && i < stage->tree_count; i++) {
        struct mode_tree tree = stage_mode_tree(stage, i);
        keep_earlier_index(stage, cursor, i);
        r = stage->ops->begin ? stage->ops->begin(&tree, &(struct mode_run){cursor, mounts}, err) : 0;
        if (r == 0)
            r = describe_tree(stage, i, mounts, &staging->trees[staging->tree_count++], err);
    }
    staging->tmp = path_join(stage->spec.id, "tmp");
    staging->var_tmp = path_join(stage->spec.id, "var-tmp");
    staging->home_upper = path_join(stage->spec.id, "home");
    *ret_cursor = cursor;
    return r < 0 ? r : work_directory(stage, "home", start >= RUN_LEADS, &staging->home_work, err);
}

/* What mode direct reports becomes the index of the tree's layer in `out->earlier`, so that it is paired like
 * any other list of changes. */
static int report_direct(struct stage *stage, size_t index, const struct mode_run *run, struct run_changes *out,
                         struct error *err)
{
    struct mode_tree tree = stage_mode_tree(stage, index);
    cleanup_index_draft struct index_draft draft = {0};
    int r = stage->ops->report(&tree, run, &draft, err);

    struct layer *layer = out->earlier[index];
    layer_adopt(layer, &draft);
    layer->files_fd = fcntl(stage->trees[index].host_fd, F_DUPFD_CLOEXEC, 0);
    size_t first = out->list.count;
    for (const struct entry *entry = layer->entries; entry < layer->entries + layer->count; entry++)
        change_list_add_item(&out->list, &stage->trees[index], (struct item){layer_path(layer, entry), entry, layer});
    change_list_find_renames(&out->list, first);
    return r;
}

static int list_run_changes(struct stage *stage, size_t index, int64_t cursor, bool last, struct run_changes *out,
                            struct error *err)
{
    cleanup_free char *name = earlier_name(cursor, index);
    int r = layer_open((struct layer_dirs){-1, stage->dir_fd}, name, &out->earlier[index], err);
    if (r < 0)
        return r;
    if (out->earlier[index]->index.data)
        layer_unlink_index(stage->dir_fd, name);
    if (stage->ops->kind == STAGED_DIRECT)
        return stage->trees[index].host_fd < 0
                   ? 0
                   : report_direct(stage, index, &(struct mode_run){cursor, last}, out, err);
    change_list_add_since(&out->list, &stage->trees[index], out->earlier[index], &out->masked);
    return 0;
}

static void forget_run(struct run_log *run_log, int64_t cursor, bool last)
{
    int64_t kept = 0;
    for (int64_t i = 0; !last && i < run_log->run_count; i++)
        if (run_log->runs[i] != cursor)
            run_log->runs[kept++] = run_log->runs[i];
    run_log->run_count = kept;
}

void stage_abandon_run(struct stage *stage, int64_t cursor)
{
    forget_run(&stage->run_log, cursor, false);
    for (size_t i = 0; i < stage->tree_count; i++) {
        cleanup_free char *name = earlier_name(cursor, i);
        layer_unlink_index(stage->dir_fd, name);
    }
}

void stage_forget_start(struct stage *stage)
{
    stage->run_log.run_count = 0;
    stage->run_log.live = false;
}

int stage_end_run(struct stage *stage, int64_t cursor, const struct run_label *label, bool last,
                  struct run_changes *out, struct error *err)
{
    struct run_log *run_log = &stage->run_log;
    if (cursor == 0 && run_log->run_count > 0)
        cursor = run_log->runs[0];
    int r = stage_load_masks(stage, NULL, err);
    if (r == 0)
        r = record_writes(stage, last ? KEEPER_LAST_RUN_ENDS : KEEPER_RUN_ENDS, !last, err);
    for (size_t i = 0; r >= 0 && cursor != 0 && i < stage->tree_count; i++)
        r = list_run_changes(stage, i, cursor, last, out, err);
    if (r < 0)
        return r;
    history_end_run(stage, cursor, label, last);
    forget_run(run_log, cursor, last);
    keeper_note_runs(stage);
    (void)run_log_write(stage, NULL);
    return 0;
}

void run_changes_free(struct run_changes *changes)
{
    change_list_free(&changes->list);
    strv_free(&changes->masked);
    for (size_t i = 0; i < TREE_ROLE_COUNT; i++)
        layer_release(&changes->earlier[i]);
}

static void sweep_directory(int store_fd, const char *id)
{
    cleanup_strv struct strv names = {0};
    cleanup_fd int fd = open_beneath(store_fd, id, O_HANDLE | O_DIRECTORY, 0);
    (void)directory_list(fd, "", &names);
    STRV_EACH (name, &names)
        if (string_starts_with(name, WORK_PREFIX) || string_starts_with(name, RUN_PREFIX))
            (void)tree_remove(fd, name);
}

int stage_tidy(struct stage *stage, struct error *err)
{
    int r = stage->run_log.live ? stage_catch_up(stage, true, err) : 0;
    if (r < 0 || stage->run_log.live)
        return r;
    sweep_directory(stage->spec.store_fd, stage->spec.id);
    if (stage->spec.mode == MODE_TMPFS)
        sweep_directory(stage->spec.durable_fd, stage->spec.id);
    return stack_tidy(stage, err);
}
