#include "backends/modes/copy/working_copy.h"

#include <fcntl.h>
#include <time.h>

#include "backends/layers/fs/files.h"
#include "backends/modes/copy/manifest.h"
#include "backends/modes/copy/remask.h"
#include "protocol/base/io.h"

#define MANIFEST_FILE "manifest"
#define TICK_ATTEMPTS 25

struct setup_clock setup_clock_start(const struct mode_tree *tree, int64_t timeout_ms)
{
    return (struct setup_clock){
        .progress = tree->progress,
        .warnings = tree->warnings,
        .timeout_ms = timeout_ms < 0 ? SETUP_TIMEOUT_MS : timeout_ms,
        .started_ms = monotonic_ms(),
        .phase = "copying",
    };
}

int working_copy_make(const struct mode_tree *tree, const char *name, struct error *err)
{
    int fd = directory_ensure(tree->dir_fd, name);
    return fd < 0 ? error_set(err, fd, "cannot make the workspace's %s", name) : fd;
}

int working_copy_open(const struct mode_tree *tree, const char *name, struct error *err)
{
    int fd = open_owned(tree->dir_fd, name, O_RDONLY | O_DIRECTORY);
    return fd < 0 ? error_set(err, fd, "cannot open the workspace's %s", name) : fd;
}

/* For entries that we have just written, with no command running. Waits until the file system's clock has moved on, so
 * that any later write shows in the times. Without this, the first scan would name them all. */
static void await_next_tick(const struct mode_tree *tree, struct scan *written)
{
    int64_t newest = 0;
    for (size_t i = 0; i < written->count; i++)
        if (written->items[i].node.flags & NODE_RACY)
            newest = MAX(newest, written->items[i].node.ctime_ns);

    for (int attempt = 0; newest > 0 && attempt < TICK_ATTEMPTS; attempt++) {
        struct node now;
        if (utimensat(tree->dir_fd, ".", NULL, 0) < 0 || node_stat(tree->dir_fd, ".", &now) < 0)
            return;
        if (now.ctime_ns > newest) {
            for (size_t i = 0; i < written->count; i++)
                written->items[i].node.flags &= ~(uint32_t)NODE_RACY;
            return;
        }
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
    }
}

int working_copy_complete(const struct mode_tree *tree, struct setup_clock *clock, int origin_fd, struct error *err)
{
    clock->phase = "preparing";
    clock->total = clock->done;
    cleanup_fd int tree_fd = working_copy_make(tree, MODE_TREE, err);
    int r = tree_fd < 0
                ? tree_fd
                : tree_copy(origin_fd, tree_fd, &(struct tree_copy_options){clock, .host_fd = &tree->host_fd}, err);
    cleanup_scan struct scan manifest = {0};
    if (r >= 0)
        r = manifest_take(tree_fd, true, &manifest, err);
    if (r < 0)
        return r;
    await_next_tick(tree, &manifest);
    r = manifest_save(&manifest, tree->dir_fd, MANIFEST_FILE, err);
    return r < 0 ? r : remask_remember(tree, err);
}

int working_copy_create(const struct mode_tree *tree, int from_fd, const struct mask_set *masks, int64_t timeout_ms,
                        struct error *err)
{
    struct setup_clock clock = setup_clock_start(tree, timeout_ms);
    cleanup_fd int origin_fd = working_copy_make(tree, MODE_ORIGIN, err);
    int r = origin_fd < 0 ? origin_fd : tree_copy(from_fd, origin_fd, &(struct tree_copy_options){&clock, masks}, err);
    return r < 0 ? r : working_copy_complete(tree, &clock, origin_fd, err);
}

int working_copy_fork(const struct mode_tree *from, const struct mode_tree *to, struct error *err)
{
    cleanup_mask_set struct mask_set masks = {0};
    struct mode_tree child = *to;
    child.masks = &masks;
    cleanup_fd int from_fd = working_copy_open(from, MODE_ORIGIN, err);
    int r = from_fd < 0 ? from_fd : remask_recall(from, &masks, err);
    return r < 0 ? r : working_copy_create(&child, from_fd, NULL, 0, err);
}

int working_copy_scan(const struct mode_tree *tree, struct strv *paths, struct error *err)
{
    cleanup_scan struct scan known = {0};
    cleanup_scan struct scan now = {0};
    cleanup_fd int tree_fd = working_copy_open(tree, MODE_TREE, err);
    int r = tree_fd < 0 ? tree_fd : manifest_load(tree->dir_fd, MANIFEST_FILE, &known, err);
    if (r >= 0)
        r = manifest_take(tree_fd, true, &now, err);
    if (r < 0)
        return r;

    for (struct manifest_pair pair = MANIFEST_PAIR(&known, &now); manifest_pair_next(&pair);)
        if (!manifest_pair_untouched(&pair))
            strv_add(paths, pair.path);
    return 0;
}

int working_copy_mark(const struct mode_tree *tree, struct scan *recorded, bool edited, struct error *err)
{
    if (recorded->count == 0)
        return 0;
    cleanup_scan struct scan known = {0};
    int r = manifest_load(tree->dir_fd, MANIFEST_FILE, &known, err);
    if (r < 0)
        return r;
    if (edited)
        await_next_tick(tree, recorded);

    cleanup_scan struct scan merged = {0};
    for (struct manifest_pair pair = MANIFEST_PAIR(&known, recorded); manifest_pair_next(&pair);) {
        const struct node *node = scan_find(recorded, pair.path) ? pair.after : pair.before;
        if (node_exists(node))
            scan_add(&merged, pair.path, (struct sighting){.node = *node});
    }
    return manifest_save(&merged, tree->dir_fd, MANIFEST_FILE, err);
}
