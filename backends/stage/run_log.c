#include "backends/stage/run_log.h"

#include <assert.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>

#include "backends/layers/record/record.h"
#include "backends/stage/history.h"
#include "backends/stage/intents.h"
#include "backends/stage/snapshot.h"
#include "backends/sys/beneath.h"
#include "backends/sys/file.h"
#include "backends/sys/process.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"

#define RUN_LOG_FILE "session"
#define SYNCED_FILE "synced"

static char boot_id[sizeof(((struct run_log *)NULL)->boot_id)];

__attribute__((constructor)) static void read_boot_id(void)
{
    cleanup_free char *id = boot_id_read();
    snprintf(boot_id, sizeof(boot_id), "%s", test_hook("BOOT_ID") ?: id);
}

static int64_t read_synced(int dir_fd)
{
    int64_t writes = 0;
    cleanup_fd int fd = open_beneath(dir_fd, SYNCED_FILE, O_RDONLY, 0);
    return fd >= 0 && pread_exact(fd, &writes, sizeof(writes), 0) == 0 ? writes : 0;
}

static void read_run_log(int fd, struct run_log *run_log)
{
    *run_log = (struct run_log){0};
    if (pread(fd, run_log, sizeof(*run_log), 0) < 0 || run_log->run_count < 0 || run_log->run_count > LIMIT_OPEN_RUNS)
        *run_log = (struct run_log){0};
    run_log->boot_id[sizeof(run_log->boot_id) - 1] = '\0';
}

int run_log_write(struct stage *stage, struct error *err)
{
    assert(stage->run_log.run_count >= 0 && stage->run_log.run_count <= LIMIT_OPEN_RUNS);
    struct run_log *run_log = &stage->run_log;
    run_log->format = STORE_FORMAT;
    memcpy(run_log->boot_id, boot_id, sizeof(boot_id));
    size_t size = offsetof(struct run_log, runs) + (size_t)run_log->run_count * sizeof(run_log->runs[0]);
    if (pwrite(stage->run_log_fd, run_log, size, 0) < 0)
        return error_set(err, -errno, "cannot write to the state directory");
    return 0;
}

int run_log_note_write(struct stage *stage, struct error *err)
{
    stage->run_log.writes++;
    return run_log_write(stage, err);
}

struct record_options run_log_record_options(const struct stage *stage, size_t index, bool live)
{
    return (struct record_options){
        .since_ns = stage->run_log.since_ns,
        .unseen_after_ns = stage->run_log.since_ns,
        .may_miss_moves = true,
        .live = live,
        .git_index_path = stage_git_index_path(stage, index),
        .git_index = stage->run_log.git_index,
    };
}

int run_log_record(struct stage *stage, size_t index, const struct scan *scan, const struct record_options *options,
                   struct error *err)
{
    struct tree *tree = &stage->trees[index];
    int r = history_record_scan(stage, index, scan, options, err);
    /* On a full disk the index lives in memory only, and the run log stays live so that every job scans again. */
    if (r > 0 && layer_write(tree->layers[0], false, NULL) < 0)
        stage->run_log.live = RUN_LOG_UNRECORDED;
    return r;
}

static int scan_tree(struct stage *stage, size_t index, bool live, struct error *err)
{
    const struct record_options options = run_log_record_options(stage, index, live);
    if (stage->trees[index].is_snapshot)
        return snapshot_record(stage, index, &options, err);

    cleanup_scan struct scan scan = {0};
    int r = scan_overlay(&stage->trees[index], NULL, &scan, err);
    return r < 0 ? r : run_log_record(stage, index, &scan, &options, err);
}

int run_log_scan(struct stage *stage, bool live, struct error *err)
{
    int changed = 0;
    stage->run_log.live = live;
    for (size_t i = 0; stage->ops->kind != STAGED_DIRECT && i < stage->tree_count; i++) {
        int r = scan_tree(stage, i, live, err);
        if (r < 0) {
            stage->run_log.live = RUN_LOG_UNRECORDED;
            return r;
        }
        changed |= r;
    }
    stage->run_log.writes += changed;
    return changed;
}

/* The files of a layer outlast its index. What they were made from is then unknown. */
static int rebuild_damaged_indexes(struct stage *stage, struct tree *tree, struct error *err)
{
    for (size_t i = tree->layer_count; i-- > 0;) {
        if (!tree->layers[i]->damaged)
            continue;
        struct tree below = *tree;
        below.layer_count -= i;
        memmove((void *)below.layers, (void *)(tree->layers + i), below.layer_count * sizeof(struct layer *));
        cleanup_scan struct scan scan = {0};
        stage->run_log.unsynced = true;
        int r = tree->is_snapshot ? 0 : scan_overlay(&below, NULL, &scan, err);
        if (r == 0)
            r = record_scan(&below, &scan, &(struct record_options){.may_miss_moves = true, .live = true}, err);
        if (r >= 0)
            r = layer_write(below.layers[0], false, err);
        if (r == 0)
            r = run_log_note_write(stage, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static bool predates_boot(int dir_fd)
{
    struct node node;
    return node_stat(dir_fd, "tmp", &node) == 0 && node_exists(&node) &&
           node.ctime_ns < realtime_ns() - boottime_us() * NS_PER_US - NS_PER_SECOND;
}

static uint64_t sum_of_changes(const struct stage *stage)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < stage->tree_count; i++) {
        TREE_EACH (item, &stage->trees[i])
            if (entry_is_change(item.entry))
                sum += digest_of(item.path, strlen(item.path)).low ^ item.entry->stamp ^ item.entry->staged.mode;
    }
    return sum;
}

/* A reboot may have lost even the note that a run had begun, so the top layers are scanned whatever the run log says.
 */
static int check_after_reboot(struct stage *stage, struct error *err)
{
    struct run_log *run_log = &stage->run_log;
    uint64_t recorded = sum_of_changes(stage);
    run_log->unsynced |= run_log->writes > read_synced(stage->dir_fd) || (run_log->format == 0 && recorded != 0);
    int r = stage_load_masks(stage, NULL, err);
    if (r == 0)
        r = run_log_scan(stage, false, err);
    if (r < 0)
        return r;
    run_log->unsynced |= sum_of_changes(stage) != recorded;
    history_repair(stage);
    run_log->unsynced &= stage_is_pending(stage);
    return run_log_write(stage, err);
}

int run_log_load(struct stage *stage, struct error *err)
{
    struct run_log *run_log = &stage->run_log;
    stage->run_log_fd = open_beneath(stage->dir_fd, RUN_LOG_FILE, O_RDWR | O_CREAT, 0600);
    if (stage->run_log_fd < 0)
        return error_set(err, stage->run_log_fd, "cannot write to the state directory");
    read_run_log(stage->run_log_fd, run_log);

    bool rebooted = run_log->format ? !string_equal(run_log->boot_id, boot_id) : predates_boot(stage->dir_fd);
    int r = 0;
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++)
        r = rebuild_damaged_indexes(stage, &stage->trees[i], err);
    if (r == 0 && run_log->live)
        r = intents_recover(stage, err);
    return r == 0 && rebooted ? check_after_reboot(stage, err) : r;
}

int run_log_sync(const struct stage_spec *spec, struct error *err)
{
    cleanup_fd int dir_fd =
        spec->mode == MODE_TMPFS ? -1 : open_beneath(spec->store_fd, spec->id, O_RDONLY | O_DIRECTORY, 0);
    cleanup_fd int run_log_fd = dir_fd < 0 ? -1 : open_beneath(dir_fd, RUN_LOG_FILE, O_RDONLY, 0);
    if (run_log_fd < 0)
        return 0;
    struct run_log run_log;
    read_run_log(run_log_fd, &run_log);
    if (!string_equal(run_log.boot_id, boot_id) || run_log.writes == read_synced(dir_fd) || test_hook("NO_SYNC"))
        return 0;

    int synced = file_system_sync(dir_fd);
    if (synced < 0)
        return error_set(err, synced, "cannot write the workspace's layers to the disk");
    cleanup_fd int fd = open_beneath(dir_fd, SYNCED_FILE, O_WRONLY | O_CREAT, 0600);
    if (fd == -ENOENT)
        return 0;
    if (fd < 0 || pwrite(fd, &run_log.writes, sizeof(run_log.writes), 0) < 0 || fsync(fd) < 0)
        return error_set(err, fd < 0 ? fd : -errno, "cannot write to the state directory");
    return 0;
}
