#include "daemon/server/workspace/disk.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "daemon/server/workspace/job.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/limits.h"

/* Even a command that only deletes writes a little: whiteouts, their directories, a shell's history. */
#define HARMLESS_GROWTH_BYTES (256 * KIB_BYTES)
/* The reserve is everybody's, so it takes more to be the one that fills the disk. */
#define HARMLESS_RESERVE_GROWTH_BYTES MIB_BYTES
/* Each run that is stopped for growing has written something by then. Once that has added up to this much, the user's
 * runs are refused. */
#define QUOTA_GRACE_BYTES (1024 * MIB_BYTES)

#define SPARE_INODES 1024
#define WORKING_INODES 64
#define SPARE_INODE_NAME "spare-%d"

#define HINT_FREE_SPACE \
    "delete files ('sbxctl run -w WORKSPACE -- rm -rf PATH'), apply or discard workspaces ('sbxctl ls'), or run " \
    "'sbxctl gc'; nothing pending is lost"

/* -1 when the worker cannot tell. */
static int64_t measure_workspace(struct workspace *workspace, bool is_exact)
{
    cleanup_job_reply struct job_reply reply = {0};
    struct error ignored;
    struct job_order order = {JOB_STAGE_USAGE, {.usage = {is_exact}}};
    return workspace_job(workspace, &order, &reply, &ignored) < 0 ? -1 : reply.bytes;
}

bool disk_was_over_quota(void)
{
    return service.config.quota.disk_bytes > 0 && user.disk_bytes > service.config.quota.disk_bytes;
}

static void measure_user(const struct workspace *workspace)
{
    int64_t total = 0;
    for (int store = 0; store < STORE_KIND_COUNT; store++) {
        cleanup_job_reply struct job_reply reply = {0};
        struct error ignored;
        struct job_order order = {JOB_STORE_USAGE, .store = store};
        if (user_job(&(struct caller){&workspace->credentials}, &order, &reply, &ignored) < 0)
            return;
        total += reply.bytes;
    }
    user.disk_measured_at = monotonic_ms();
    user.disk_bytes = total;
    if (!disk_was_over_quota())
        user.disk_overrun_from = 0;
    else if (user.disk_overrun_from == 0 || total < user.disk_overrun_from)
        user.disk_overrun_from = total;
}

/* A recent measurement is enough to say no. Before saying yes, the user's disk use is measured anew. */
static bool is_over_quota(const struct workspace *workspace, int64_t more_bytes, int64_t fresh_ms)
{
    int64_t quota = service.config.quota.disk_bytes;
    if (quota == 0)
        return false;
    if (user.disk_measured_at == 0 || monotonic_ms() - user.disk_measured_at >= fresh_ms ||
        user.disk_bytes + more_bytes > quota)
        measure_user(workspace);
    return user.disk_bytes + more_bytes > quota;
}

bool disk_is_bounded(const struct workspace *workspace)
{
    struct disk_space disk = service_disk_space();
    return workspace->disk.limit_bytes != NO_LIMIT || service.config.quota.disk_bytes > 0 ||
           disk.free_bytes / 2 < disk.reserve_bytes;
}

int64_t disk_headroom(const struct workspace *workspace)
{
    const struct workspace_disk *own = &workspace->disk;
    struct disk_space disk = service_disk_space();
    int64_t headroom = INT64_MAX;
    /* A workspace is first measured at twice the reserve, to have a size to compare with at the reserve itself. */
    if (disk.reserve_bytes > 0)
        headroom = disk.free_bytes - disk.reserve_bytes - (own->is_measured ? 0 : disk.reserve_bytes);
    if (own->limit_bytes != NO_LIMIT)
        headroom = MIN(headroom, own->limit_bytes - own->bytes);
    if (service.config.quota.disk_bytes > 0)
        headroom = MIN(headroom, service.config.quota.disk_bytes - user.disk_bytes);
    return MAX(headroom, 1);
}

int64_t disk_free_bytes(const struct workspace *workspace)
{
    struct statvfs store;
    if (workspace->memory && fstatvfs(workspace->memory->root_fd, &store) == 0)
        return (int64_t)(store.f_bavail * store.f_frsize);
    return service_disk_space().free_bytes;
}

static enum disk_bound review(struct workspace *workspace, int64_t fresh_ms, bool is_exact)
{
    struct workspace_disk *own = &workspace->disk;
    int64_t size = disk_is_bounded(workspace) ? measure_workspace(workspace, is_exact) : -1;
    if (size < 0) {
        own->is_measured = false;
        return DISK_BOUND_NONE;
    }
    bool over_quota = is_over_quota(workspace, 0, fresh_ms) && !workspace->memory;
    bool over_limit = own->limit_bytes != NO_LIMIT && size > own->limit_bytes;
    struct disk_space disk = service_disk_space();
    bool in_reserve = disk.free_bytes < disk.reserve_bytes && !workspace->memory;

    /* With no size to compare with, only a workspace that is larger than the whole reserve is blamed for it. */
    int64_t growth = own->is_measured ? size - own->accepted_bytes : size > disk.reserve_bytes ? size : 0;
    enum disk_bound passed = DISK_BOUND_NONE;
    if (over_limit && (growth > HARMLESS_GROWTH_BYTES || own->accepted_bytes <= own->limit_bytes))
        passed = DISK_BOUND_LAYER;
    else if (over_quota && growth > HARMLESS_GROWTH_BYTES)
        passed = DISK_BOUND_QUOTA;
    else if (in_reserve && growth > HARMLESS_RESERVE_GROWTH_BYTES)
        passed = DISK_BOUND_RESERVE;

    if (passed != DISK_BOUND_NONE && workspace->mount && !is_exact)
        return review(workspace, 0, true);

    /* Past a bound, small gains add up until they are no longer harmless. */
    bool adds_up = (over_limit || over_quota || in_reserve) && growth > 0 && passed == DISK_BOUND_NONE;
    if (!adds_up)
        own->accepted_bytes = size;
    own->bytes = size;
    own->is_measured = true;
    return passed;
}

enum disk_bound disk_review(struct workspace *workspace, int64_t fresh_ms)
{
    LOCK_HOLD(&workspace->disk.reviewing);
    return review(workspace, fresh_ms, false);
}

void disk_provide_inodes(struct memory_store *store)
{
    struct statvfs status;
    if (fstatvfs(store->root_fd, &status) < 0)
        return;
    int64_t surplus = (int64_t)status.f_favail - WORKING_INODES;
    for (; surplus < 0 && store->spare_inodes > 0; surplus++) {
        cleanup_free char *name = xasprintf(SPARE_INODE_NAME, --store->spare_inodes);
        (void)unlinkat(store->root_fd, name, 0);
    }
    for (; surplus > 0 && store->spare_inodes < SPARE_INODES; surplus--) {
        cleanup_free char *name = xasprintf(SPARE_INODE_NAME, store->spare_inodes++);
        (void)mknodat(store->root_fd, name, S_IFREG, 0);
    }
}

static int refuse_for_reserve(struct disk_space disk, struct error *err)
{
    error_raise(err, ERROR_LIMIT_EXCEEDED,
                "the disk of the state directory is too full: %" PRId64 " bytes are free, and the reserve is %" PRId64,
                disk.free_bytes, disk.reserve_bytes);
    return error_hint(err, "apply or discard workspaces ('sbxctl ls'), or run 'sbxctl gc'; nothing pending is lost");
}

static int refuse_for_quota(struct error *err)
{
    error_raise(err, ERROR_LIMIT_EXCEEDED, "your workspaces take %" PRId64 " bytes of disk, and the quota is %" PRId64,
                user.disk_bytes, service.config.quota.disk_bytes);
    return error_hint(err, HINT_FREE_SPACE);
}

int disk_check_run(const struct workspace *workspace, struct error *err)
{
    bool can_be_cleaned = workspace->disk.bytes > HARMLESS_GROWTH_BYTES;
    struct disk_space disk = service_disk_space();
    /* The other half of the reserve is for the database. */
    if (disk.free_bytes < (can_be_cleaned ? disk.reserve_bytes / 2 : disk.reserve_bytes))
        return refuse_for_reserve(disk, err);
    if (!is_over_quota(workspace, 0, DISK_QUOTA_FRESH_MS))
        return 0;
    if (!can_be_cleaned)
        return refuse_for_quota(err);
    if (user.disk_bytes - user.disk_overrun_from <= QUOTA_GRACE_BYTES)
        return 0;
    refuse_for_quota(err);
    return error_hint(err, "your runs have kept growing past it; apply or discard workspaces ('sbxctl ls')");
}

int disk_check_write(struct workspace *workspace, const struct policy *policy, int64_t more_bytes, struct error *err)
{
    /* Emptying a file is a way to make room. */
    if (more_bytes == 0)
        return 0;
    int64_t limit = policy->limits.layer_bytes;
    if (limit != NO_LIMIT && measure_workspace(workspace, false) + more_bytes > limit) {
        error_raise(err, ERROR_LIMIT_EXCEEDED, "the workspace would pass its limit layer_bytes (%" PRId64 ")", limit);
        return error_hint(
            err,
            "delete files, also in its /tmp and home (file.remove, or 'sbxctl run -w %s -- rm -rf PATH'), "
            "apply or discard changes, or raise limits.layer_bytes in the policy",
            workspace->id);
    }
    struct disk_space disk = service_disk_space();
    if (disk.reserve_bytes > 0 && disk.free_bytes - more_bytes < disk.reserve_bytes)
        return refuse_for_reserve(disk, err);
    if (is_over_quota(workspace, more_bytes, DISK_QUOTA_FRESH_MS))
        return refuse_for_quota(err);
    user.disk_bytes += more_bytes;
    return 0;
}
