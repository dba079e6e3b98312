/* The limits on a run's disk use, and the naming of any limit that a run has hit. No file system offers a quota on a
 * directory to everyone, so use is sampled: a fast writer can overshoot by what it writes between two samples. */

#include <inttypes.h>
#include <sys/statvfs.h>

#include "daemon/core/job.h"
#include "daemon/core/run_parts.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/limits.h"

#define SAMPLE_INTERVAL_MS 50
/* Measuring a large layer takes time; at most this share of it goes to that. */
#define MEASURING_SHARE 5
#define QUOTA_FRESH_MS 1000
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

/* Both return -1 when the worker cannot tell. */
static int64_t measure_workspace(struct run *run)
{
    cleanup_json struct json_object *result = NULL;
    struct error ignored;
    (void)workspace_job(run->workspace, &(struct job_order){"stage.usage"}, &result, &ignored);
    return json_get_int(result, "bytes", -1);
}

static int64_t measure_user(struct run *run, int64_t fresh_ms)
{
    struct user *user = run->user;
    if (user->disk_measured_at > 0 && monotonic_ms() - user->disk_measured_at < fresh_ms)
        return user->disk_bytes;

    cleanup_json struct json_object *params = json_new_object();
    json_set_bool(params, "all", true);
    struct caller caller = {.user = user, .credentials = &run->credentials};
    int64_t total = 0;
    for (int store = 0; store < STORE_KIND_COUNT; store++) {
        cleanup_json struct json_object *result = NULL;
        struct error ignored;
        if (user_job(&caller, &(struct job_order){"stage.usage", params, .store = store}, &result, &ignored) < 0)
            return -1;
        total += json_get_int(result, "bytes", 0);
    }
    user->disk_measured_at = monotonic_ms();
    user->disk_bytes = total;
    return total;
}

static bool is_over_quota(struct run *run, int64_t fresh_ms)
{
    return service.config.quota.disk_bytes > 0 && measure_user(run, fresh_ms) > service.config.quota.disk_bytes;
}

int run_limits_check_start(struct run *run, struct error *err)
{
    struct disk_space disk = service_disk_space();
    int r = 0;
    if (disk.free_bytes < disk.reserve_bytes)
        r = error_raise(err, ERROR_LIMIT_EXCEEDED,
                        "the disk of the state directory is too full for a run: %" PRId64
                        " bytes are free, and the reserve is %" PRId64,
                        disk.free_bytes, disk.reserve_bytes);
    else if (is_over_quota(run, QUOTA_FRESH_MS) && is_over_quota(run, 0))
        r = error_raise(err, ERROR_LIMIT_EXCEEDED,
                        "your workspaces take %" PRId64 " bytes of disk, and the quota is %" PRId64,
                        run->user->disk_bytes, service.config.quota.disk_bytes);
    if (r < 0)
        error_hint(err, "apply or discard workspaces ('sbxctl ls'), or run 'sbxctl gc'; nothing pending is lost");
    return r;
}

static void check_layer(struct run *run)
{
    int64_t limit = run->policy.limits.layer_bytes;
    if (limit != NO_LIMIT && measure_workspace(run) > limit)
        record_limit(run, "layer_bytes", limit, NULL);
}

/* `smallest` is the least that the workspace has measured since the disk became tight, or -1. */
static void check_reserve(struct run *run, int64_t *smallest)
{
    struct disk_space disk = service_disk_space();
    if (disk.free_bytes / 2 >= disk.reserve_bytes)
        return;
    int64_t size = measure_workspace(run);
    if (*smallest < 0 || (size >= 0 && size < *smallest))
        *smallest = size;
    if (run->state == RUN_RUNNING && disk.free_bytes < disk.reserve_bytes &&
        (size - *smallest > HARMLESS_GROWTH_BYTES || size > disk.reserve_bytes))
        record_limit(run, "disk_reserve", disk.reserve_bytes, "more room on the disk of the daemon's state directory");
}

static void watch_disk(void *argument)
{
    cleanup_run struct run *run = argument;
    int64_t smallest = -1;
    while (run->state == RUN_RUNNING && run->status == STATUS_RUNNING) {
        int64_t began = monotonic_ms();
        check_layer(run);
        check_reserve(run, &smallest);
        if (is_over_quota(run, SAMPLE_INTERVAL_MS) && run->state == RUN_RUNNING)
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
