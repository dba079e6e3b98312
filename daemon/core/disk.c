#include "daemon/core/disk.h"

#include <inttypes.h>

#include "daemon/core/job.h"
#include "protocol/base/io.h"

#define QUOTA_FRESH_MS 1000

int64_t disk_used_by_workspace(struct workspace *workspace)
{
    cleanup_json struct json_object *result = NULL;
    struct error ignored;
    (void)workspace_job(workspace, &(struct job_order){"stage.usage"}, &result, &ignored);
    return json_get_int(result, "bytes", -1);
}

static void measure_user(const struct caller *caller)
{
    cleanup_json struct json_object *params = json_new_object();
    json_set_bool(params, "all", true);
    int64_t total = 0;
    for (int store = 0; store < STORE_KIND_COUNT; store++) {
        cleanup_json struct json_object *result = NULL;
        struct error ignored;
        if (user_job(caller, &(struct job_order){"stage.usage", params, .store = store}, &result, &ignored) < 0)
            return;
        total += json_get_int(result, "bytes", 0);
    }
    caller->user->disk_measured_at = monotonic_ms();
    caller->user->disk_bytes = total;
}

bool disk_is_over_quota(const struct caller *caller, int64_t more_bytes, int64_t fresh_ms)
{
    const struct user *user = caller->user;
    if (service.config.quota.disk_bytes == 0)
        return false;
    if (user->disk_measured_at == 0 || monotonic_ms() - user->disk_measured_at >= fresh_ms)
        measure_user(caller);
    return user->disk_bytes + more_bytes > service.config.quota.disk_bytes;
}

int disk_check_room(const struct caller *caller, int64_t more_bytes, struct error *err)
{
    struct disk_space disk = service_disk_space();
    int r = 0;
    if (disk.reserve_bytes > 0 && disk.free_bytes - more_bytes < disk.reserve_bytes)
        r = error_raise(err, ERROR_LIMIT_EXCEEDED,
                        "the disk of the state directory is too full: %" PRId64
                        " bytes are free, and the reserve is %" PRId64,
                        disk.free_bytes, disk.reserve_bytes);
    else if (disk_is_over_quota(caller, more_bytes, QUOTA_FRESH_MS) && disk_is_over_quota(caller, more_bytes, 0))
        r = error_raise(err, ERROR_LIMIT_EXCEEDED,
                        "your workspaces take %" PRId64 " bytes of disk, and the quota is %" PRId64,
                        caller->user->disk_bytes, service.config.quota.disk_bytes);
    if (r < 0)
        error_hint(err, "apply or discard workspaces ('sbxctl ls'), or run 'sbxctl gc'; nothing pending is lost");
    else
        caller->user->disk_bytes += more_bytes;
    return r;
}

int disk_check_layer_room(const struct caller *caller, struct workspace *workspace, const struct policy *policy,
                          int64_t more_bytes, struct error *err)
{
    int64_t limit = policy->limits.layer_bytes;
    if (limit == NO_LIMIT || disk_used_by_workspace(workspace) + more_bytes <= limit)
        return disk_check_room(caller, more_bytes, err);
    int r =
        error_raise(err, ERROR_LIMIT_EXCEEDED, "the workspace would pass its limit layer_bytes (%" PRId64 ")", limit);
    error_hint(err, "remove files, apply or discard changes, or raise limits.layer_bytes in the policy");
    return r;
}
