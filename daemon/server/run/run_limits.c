/* Holds live workspaces to the bounds of disk.h, and names any limit that a run has hit.
 *
 * No file system offers a quota on a directory to everyone, so use is sampled: a fast writer can overshoot by what it
 * writes between two samples. A sample only reads the disk's free space. The workspace's files are walked when that has
 * moved far enough to matter and the workspace's processes have run. */

#include <inttypes.h>
#include <sys/statvfs.h>

#include "backends/confine/memory_files.h"
#include "backends/sys/process.h"
#include "backends/sys/process_tree.h"
#include "daemon/server/run/run_parts.h"
#include "daemon/server/run/stop.h"
#include "daemon/server/workspace/disk.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

/* The next sample is taken before a writer this fast could use up the headroom. */
#define FASTEST_BYTES_PER_MS (4 * MIB_BYTES)
#define SHORTEST_INTERVAL_MS 50
#define LONGEST_INTERVAL_MS 2000
/* Walking a large workspace takes time; at most this share of it goes to that. */
#define WALKING_SHARE 5
/* Free space can lag, or hide one writer behind another's deletions, so an active workspace is also walked by time. */
#define ROUTINE_WALK_MS 1000
#define ROUTINE_WALKING_SHARE 100

struct limit {
    const char *name;
    int64_t value;
    const char *advice; /* where it is not the policy that sets it */
    bool is_cured_by_cleaning;
    const char *more_options; /* that it takes to lift it; may be NULL */
    const char *place;        /* for the reason; may be NULL */
};

static struct limit describe_bound(const struct workspace *workspace, enum disk_bound bound)
{
    if (bound == DISK_BOUND_LAYER)
        return (struct limit){"layer_bytes", workspace->disk.limit_bytes, NULL, true};
    if (bound == DISK_BOUND_QUOTA)
        return (struct limit){"disk_bytes", service.config.quota.disk_bytes, "it is the disk quota in sandboxd.conf",
                              true};
    return (struct limit){"disk_reserve", service_disk_space().reserve_bytes,
                          "the disk of the daemon's state directory needs more room"};
}

static bool is_at_ceiling(struct limit limit)
{
    cleanup_policy struct policy loosest = {0};
    if (!policy_resolve_loosest(&loosest))
        return true;
    int64_t most = string_equal(limit.name, "memory_bytes") ? loosest.limits.memory_bytes
                   : string_equal(limit.name, "processes")  ? loosest.limits.processes
                   : string_equal(limit.name, "cpu_ms")     ? loosest.limits.cpu_ms
                                                            : loosest.limits.layer_bytes;
    return most != NO_LIMIT && most <= limit.value;
}

static void record_limit(struct run *run, struct limit limit)
{
    if (!run_set_status(run, STATUS_LIMIT_EXCEEDED))
        return;
    const char *advice = limit.advice ?: is_at_ceiling(limit) ? "it is the administrator's ceiling" : NULL;
    cleanup_buffer struct buffer reason = {0};
    buffer_printf(&reason, "the run reached the limit %s (%" PRId64 ")%s", limit.name, limit.value, limit.place ?: "");
    if (advice)
        buffer_printf(&reason, "; %s", advice);
    if (limit.is_cured_by_cleaning)
        buffer_printf(&reason, "; to make room, delete files, also in /tmp and home: 'sbxctl run -w %s -- rm -rf PATH'",
                      run->workspace->id);
    cleanup_free char *allow = advice ? NULL : xasprintf("--limit %s=none%s", limit.name, limit.more_options ?: "");
    json_set_string(run->record, "limit", limit.name);
    run_record_denial(run, "limit", limit.name, reason.data, allow);
}

static bool holds_only_background_jobs(struct sandbox *member)
{
    if (run_in(member))
        return false;
    if (!member->claim)
        return member->kind != PLAN_FILE_CALL;
    /* A shell can be claimed only if it has no job. */
    if (!member->claim(member->owner))
        return true;
    member->release(member->owner, false);
    return false;
}

/* They have no run to report on, so the workspace's next run is told. */
static void stop_background_jobs(struct workspace *workspace, struct limit limit)
{
    if (workspace_lock(workspace, NULL) < 0)
        return;
    bool stopped = false;
    const struct list *members = workspace->session ? &workspace->session->members : &(struct list){0};
    LIST_EACH (struct sandbox, member, members, link) {
        if (!member->is_stopping && holds_only_background_jobs(member)) {
            sandbox_ask_to_stop(member);
            stopped = true;
        }
    }
    workspace_unlock(workspace);
    if (!stopped)
        return;
    char *warning = xasprintf("the background jobs of %s were ended: they reached the limit %s "
                              "(%" PRId64 ")",
                              workspace->id, limit.name, limit.value);
    log_info("%s", warning);
    if (workspace->warnings.count == 0)
        strv_add(&workspace->warnings, warning);
    free(warning);
}

/* Which process wrote is not known, so growth past a bound stops every run of the workspace. */
static void enforce_bounds(struct workspace *workspace, int64_t fresh_ms)
{
    enum disk_bound passed = disk_review(workspace, fresh_ms);
    if (passed == DISK_BOUND_NONE)
        return;
    struct limit limit = describe_bound(workspace, passed);
    bool has_run = false;
    LIST_EACH (struct run, run, &user.runs, link) {
        if (run->workspace != workspace || run->spec.escalation || run->state == RUN_STARTING)
            continue;
        has_run = true;
        record_limit(run, limit);
    }
    if (!has_run && workspace->session)
        stop_background_jobs(workspace, limit);
}

/* Init itself is left out: it wakes to check limits, and writes only for a process that has asked it to. */
static bool measure_session(const struct session *session, struct process_activity *activity)
{
    LIST_EACH (struct sandbox, member, &session->members, link) {
        int before = activity->processes;
        pid_t init = pid_handle_pid(member->pid_fd);
        if (init <= 0 || !process_activity_add(activity, init) || activity->processes == before)
            return false;
    }
    return true;
}

/* Whether its processes have run since the last look; if not, they have written nothing. `fingerprint` starts at 0.
 * Errs towards true. */
static bool has_run_since(const struct workspace *workspace, uint64_t *fingerprint)
{
    struct process_activity activity = {.fingerprint = (uint64_t)workspace->sandboxes};
    /* A container's processes descend from its engine, not from init. */
    if (!workspace->session || backend_traits[workspace->backend].uses_image ||
        !measure_session(workspace->session, &activity))
        return true;
    bool has_run = activity.fingerprint != *fingerprint;
    *fingerprint = activity.fingerprint;
    return has_run;
}

/* Waits for a multiple of the shortest interval, so that one wake-up serves all workspaces. */
static bool await_sample(struct workspace *workspace, int64_t interval_ms)
{
    int64_t deadline = monotonic_ms() + MAX(interval_ms, SHORTEST_INTERVAL_MS);
    deadline -= deadline % SHORTEST_INTERVAL_MS;
    while (workspace->session && condition_wait(&workspace->changed, deadline)) {
    }
    return workspace->session;
}

static void watch_disk(void *argument)
{
    cleanup_workspace struct workspace *workspace = argument;
    int64_t free_bytes = disk_free_bytes(workspace);
    int64_t moved_bytes = 0; /* in either direction, since the last look at the processes */
    int64_t routine_at = 0;
    int64_t rest_ms = 0;
    uint64_t fingerprint = 0;
    do {
        int64_t before = free_bytes;
        free_bytes = disk_free_bytes(workspace);
        moved_bytes += llabs(free_bytes - before);

        int64_t began = monotonic_ms();
        int64_t walk_ms = 0;
        if (moved_bytes >= disk_headroom(workspace) || began >= routine_at) {
            moved_bytes = 0;
            if (disk_is_bounded(workspace) && has_run_since(workspace, &fingerprint))
                enforce_bounds(workspace, 0);
            walk_ms = monotonic_ms() - began;
            routine_at = began + MAX(ROUTINE_WALK_MS, walk_ms * ROUTINE_WALKING_SHARE);
        }
        rest_ms = MIN((disk_headroom(workspace) - moved_bytes) / FASTEST_BYTES_PER_MS, LONGEST_INTERVAL_MS);
        rest_ms = MAX(rest_ms, walk_ms * WALKING_SHARE);
    } while (await_sample(workspace, rest_ms));
    workspace->disk.is_watched = false;
}

void run_limits_watch(struct run *run)
{
    struct workspace *workspace = run->workspace;
    if (run->spec.escalation)
        return;
    workspace->disk.limit_bytes = run->policy.limits.layer_bytes;
    if (workspace->disk.is_watched || !workspace->session)
        return;
    workspace->disk.is_watched = true;
    task_start(watch_disk, workspace_ref(workspace));
}

/* Returns the store's size if it is in memory and full, else 0. */
static int64_t full_memory_store_bytes(const struct workspace *workspace)
{
    struct statvfs store;
    if (!workspace->memory || fstatvfs(workspace->memory->root_fd, &store) < 0 || !tmpfs_is_full(&store))
        return 0;
    return (int64_t)(store.f_blocks * store.f_frsize);
}

int run_limits_admit(struct run *run, struct error *err)
{
    struct workspace *workspace = run->workspace;
    struct workspace_disk *disk = &workspace->disk;
    run->found_store_full = full_memory_store_bytes(workspace) > 0;

    /* What lives in the workspace now answers to the limit that it was started under. */
    if (disk->is_watched && workspace->session)
        enforce_bounds(workspace, DISK_QUOTA_FRESH_MS);
    bool is_live_and_known = disk->is_watched && workspace->session && disk->is_measured;
    if (!is_live_and_known) {
        int64_t earlier_limit = disk->limit_bytes;
        disk->limit_bytes = run->policy.limits.layer_bytes;
        if (run->spec.owns_workspace)
            disk->is_measured = disk_is_bounded(workspace);
        else
            (void)disk_review(workspace, DISK_QUOTA_FRESH_MS);
        disk->accepted_bytes = disk->bytes;
        if (disk->is_watched)
            disk->limit_bytes = earlier_limit;
    }
    return disk_check_run(workspace, err);
}

static void name_memory_files(struct run *run)
{
    const struct resource_limits *limits = &run->policy.limits;
    bool is_layer_limit = limits->layer_bytes != NO_LIMIT &&
                          (limits->memory_bytes == NO_LIMIT || limits->layer_bytes < limits->memory_bytes);
    int64_t bound = memory_files_limit(limits);
    bool is_policys = (is_layer_limit ? limits->layer_bytes : limits->memory_bytes) <= bound &&
                      (is_layer_limit || limits->memory_bytes != NO_LIMIT);
    record_limit(run, (struct limit){is_layer_limit ? "layer_bytes" : "memory_bytes", bound,
                                     is_policys ? NULL : "they hold at most a quarter of the machine's memory",
                                     .place = " in /dev/shm and /run"});
}

void run_limits_check_end(struct run *run)
{
    const struct resource_limits *limits = &run->policy.limits;
    if (run->outcome.limit == LIMIT_HIT_MEMORY)
        record_limit(run, (struct limit){"memory_bytes", limits->memory_bytes});
    else if (run->outcome.limit == LIMIT_HIT_PROCESSES)
        record_limit(run, (struct limit){"processes", limits->processes});
    else if (run->outcome.limit == LIMIT_HIT_CPU)
        record_limit(run, (struct limit){"cpu_ms", limits->cpu_ms});
    else if (run->outcome.limit == LIMIT_HIT_MEMORY_FILES)
        name_memory_files(run);
    if (run->spec.escalation)
        return;

    struct workspace *workspace = run->workspace;
    /* A store in memory keeps the size that it was made with. */
    int64_t store_bytes = full_memory_store_bytes(workspace);
    if (store_bytes > 0 && (!run->found_store_full || run->outcome.exit_code != 0))
        record_limit(run, (struct limit){"layer_bytes", store_bytes, NULL, true, " --new --mode overlay"});

    /* A shell may leave jobs behind. */
    run_limits_watch(run);
    if (limits->layer_bytes != NO_LIMIT || disk_was_over_quota())
        enforce_bounds(workspace, DISK_QUOTA_FRESH_MS);
}
