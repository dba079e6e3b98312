/* The limits on a run's disk use, and the naming of any limit that a run has hit. No file system offers a quota on a
 * directory to everyone, so use is sampled: a fast writer can overshoot by what it writes between two samples. */

#include <inttypes.h>
#include <sys/statvfs.h>

#include "daemon/core/disk.h"
#include "daemon/core/run_parts.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/limits.h"

#define SAMPLE_INTERVAL_MS 50
/* Measuring a large layer takes time; at most this share of it goes to that. */
#define MEASURING_SHARE 5
/* Below the reserve, a run that has grown by less is not the one that fills the disk. */
#define HARMLESS_GROWTH_BYTES MIB_BYTES

static void record_limit(struct run *run, const char *limit, int64_t value, const char *allow)
{
    if (run->status != STATUS_RUNNING)
        return;
    run_stop(run, STATUS_LIMIT_EXCEEDED);
    run->status = STATUS_LIMIT_EXCEEDED;
    cleanup_free char *reason = xasprintf("the run reached the limit %s (%" PRId64 ")", limit, value);
    cleanup_free char *option = allow ? xstrdup(allow) : xasprintf("a larger limits.%s in the policy", limit);
    json_set_string(run->record, "limit", limit);
    run_record_denial(run, "limit", limit, reason, option);
}

static void check_layer(struct run *run)
{
    int64_t limit = run->policy.limits.layer_bytes;
    if (limit != NO_LIMIT && disk_used_by_workspace(run->workspace) > limit)
        record_limit(run, "layer_bytes", limit, NULL);
}

/* `smallest` is the least that the workspace has measured since the disk became tight, or -1. */
static void check_reserve(struct run *run, int64_t *smallest)
{
    struct disk_space disk = service_disk_space();
    if (disk.free_bytes / 2 >= disk.reserve_bytes)
        return;
    int64_t size = disk_used_by_workspace(run->workspace);
    if (*smallest < 0 || (size >= 0 && size < *smallest))
        *smallest = size;
    if (run->state == RUN_RUNNING && disk.free_bytes < disk.reserve_bytes &&
        (size - *smallest > HARMLESS_GROWTH_BYTES || size > disk.reserve_bytes))
        record_limit(run, "disk_reserve", disk.reserve_bytes, "more room on the disk of the daemon's state directory");
}

static void watch_disk(void *argument)
{
    cleanup_run struct run *run = argument;
    struct caller caller = run_caller(run);
    int64_t smallest = -1;
    while (run->state == RUN_RUNNING && run->status == STATUS_RUNNING) {
        int64_t began = monotonic_ms();
        check_layer(run);
        check_reserve(run, &smallest);
        if (disk_is_over_quota(&caller, 0, SAMPLE_INTERVAL_MS) && run->state == RUN_RUNNING)
            record_limit(run, "disk_bytes", service.config.quota.disk_bytes, "a larger disk quota in sandboxd.conf");

        int64_t now = monotonic_ms();
        task_sleep(MAX(SAMPLE_INTERVAL_MS, (now - began) * MEASURING_SHARE));
    }
}

void run_limits_watch(struct run *run)
{
    if (!run->spec.escalation)
        service_start_task(watch_disk, run_ref(run));
}

static void check_memory_store(struct run *run)
{
    struct statvfs store;
    if (run->workspace->memory && fstatvfs(run->workspace->memory->root_fd, &store) == 0 && store.f_blocks > 0 &&
        store.f_bavail == 0)
        record_limit(run, "layer_bytes", (int64_t)(store.f_blocks * store.f_frsize), NULL);
}

void run_limits_check_end(struct run *run)
{
    const struct resource_limits *limits = &run->policy.limits;
    if (run->outcome.limit == LIMIT_HIT_MEMORY)
        record_limit(run, "memory_bytes", limits->memory_bytes, NULL);
    else if (run->outcome.limit == LIMIT_HIT_PROCESSES)
        record_limit(run, "processes", limits->processes, NULL);
    else if (run->outcome.limit == LIMIT_HIT_CPU)
        record_limit(run, "cpu_ms", limits->cpu_ms, NULL);

    if (run->status == STATUS_RUNNING && !run->spec.escalation) {
        check_memory_store(run);
        check_layer(run);
    }
}
