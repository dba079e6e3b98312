/* The session's record. Layers are mounted `volatile` and no run waits for the disk, so a reboot may cut off what was
 * written last. Such a workspace is flagged, and the flag stays until its changes are gone. */

#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <time.h>

#include "backends/changes/record.h"
#include "backends/stage/intents.h"
#include "backends/stage/session.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"

#define SESSION_FILE "session"
#define SYNCED_FILE "synced"

static char boot_id[sizeof(((struct session *)NULL)->boot_id)];

__attribute__((constructor)) static void read_boot_id(void)
{
    cleanup_buffer struct buffer text = {0};
    (void)read_file_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", sizeof(boot_id), &text);
    snprintf(boot_id, sizeof(boot_id), "%s", test_hook("BOOT_ID") ?: buffer_string(&text));
}

static int64_t read_synced(int dir_fd)
{
    int64_t writes = 0;
    cleanup_fd int fd = open_beneath(dir_fd, SYNCED_FILE, O_RDONLY, 0);
    return fd >= 0 && pread_exact(fd, &writes, sizeof(writes), 0) == 0 ? writes : 0;
}

static void read_session(int fd, struct session *session)
{
    *session = (struct session){0};
    if (pread(fd, session, sizeof(*session), 0) < 0 || session->run_count < 0 || session->run_count > LIMIT_OPEN_RUNS)
        *session = (struct session){0};
    session->boot_id[sizeof(session->boot_id) - 1] = '\0';
}

int session_store(struct stage *stage, struct error *err)
{
    struct session *session = &stage->session;
    session->format = STORE_FORMAT;
    memcpy(session->boot_id, boot_id, sizeof(boot_id));
    size_t size = offsetof(struct session, runs) + (size_t)session->run_count * sizeof(session->runs[0]);
    if (pwrite(stage->session_fd, session, size, 0) < 0)
        return error_set(err, -errno, "cannot write to the state directory");
    return 0;
}

int session_note_write(struct stage *stage, struct error *err)
{
    stage->session.writes++;
    return session_store(stage, err);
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
        stage->session.unsynced = true;
        int r = tree->is_snapshot ? 0 : scan_overlay(&below, NULL, &scan, err);
        if (r == 0)
            r = record_scan(&below, &scan, &(struct record_options){.may_miss_moves = true, .live = true}, err);
        if (r >= 0)
            r = layer_store(below.layers[0], false, err);
        if (r == 0)
            r = session_note_write(stage, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static bool predates_boot(int dir_fd)
{
    struct timespec up;
    struct node node;
    return clock_gettime(CLOCK_BOOTTIME, &up) == 0 && node_stat(dir_fd, "tmp", &node) == 0 && node_exists(&node) &&
           node.ctime_ns < realtime_ns() - (up.tv_sec + 1) * NS_PER_SECOND;
}

static uint64_t sum_of_changes(const struct stage *stage)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < stage->tree_count; i++) {
        struct tree_pass pass = tree_pass_from(&stage->trees[i], 0, stage->trees[i].layer_count, "");
        for (struct item item; tree_pass_next(&pass, &item);)
            if (entry_is_change(item.entry))
                sum += digest_of(item.path, strlen(item.path)).low ^ item.entry->stamp ^ item.entry->staged.mode;
    }
    return sum;
}

/* Even the note that a run had begun may be lost, so the top layers have the last word. */
static int check_after_reboot(struct stage *stage, struct error *err)
{
    struct session *session = &stage->session;
    uint64_t recorded = sum_of_changes(stage);
    session->unsynced |= session->writes > read_synced(stage->dir_fd) || (session->format == 0 && recorded != 0);
    int r = stage_load_masks(stage, NULL, err);
    if (r == 0)
        r = session_scan(stage, false, err);
    if (r < 0)
        return r;
    session->unsynced |= sum_of_changes(stage) != recorded;
    session->unsynced &= stage_has_changes(stage) || stage->state.checkpoint_count > 0;
    return session_store(stage, err);
}

int session_load(struct stage *stage, struct error *err)
{
    struct session *session = &stage->session;
    stage->session_fd = open_beneath(stage->dir_fd, SESSION_FILE, O_RDWR | O_CREAT, 0600);
    if (stage->session_fd < 0)
        return error_set(err, stage->session_fd, "cannot write to the state directory");
    read_session(stage->session_fd, session);

    bool rebooted = session->format ? !string_equal(session->boot_id, boot_id) : predates_boot(stage->dir_fd);
    int r = 0;
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++)
        r = rebuild_damaged_indexes(stage, &stage->trees[i], err);
    if (r == 0 && session->live)
        r = intents_recover(stage, err);
    return r == 0 && rebooted ? check_after_reboot(stage, err) : r;
}

int session_sync(const struct stage_spec *spec, struct error *err)
{
    cleanup_fd int dir_fd =
        spec->mode == MODE_TMPFS ? -1 : open_beneath(spec->store_fd, spec->id, O_RDONLY | O_DIRECTORY, 0);
    cleanup_fd int session_fd = dir_fd < 0 ? -1 : open_beneath(dir_fd, SESSION_FILE, O_RDONLY, 0);
    if (session_fd < 0)
        return 0;
    struct session session;
    read_session(session_fd, &session);
    if (!string_equal(session.boot_id, boot_id) || session.writes == read_synced(dir_fd) || test_hook("NO_SYNC"))
        return 0;

    if (syncfs(dir_fd) < 0)
        return error_set(err, -errno, "cannot write the workspace's layers to the disk");
    cleanup_fd int fd = open_beneath(dir_fd, SYNCED_FILE, O_WRONLY | O_CREAT, 0600);
    if (fd == -ENOENT)
        return 0;
    if (fd < 0 || pwrite(fd, &session.writes, sizeof(session.writes), 0) < 0 || fsync(fd) < 0)
        return error_set(err, fd < 0 ? fd : -errno, "cannot write to the state directory");
    return 0;
}
