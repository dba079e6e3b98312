/* The methods about the daemon itself. */

#include <stdio.h>
#include <string.h>

#include "daemon/server/methods/dispatch.h"
#include "daemon/server/methods/request.h"
#include "daemon/server/run/prebuilt.h"
#include "daemon/server/service/standing.h"
#include "daemon/server/upkeep/gc.h"
#include "daemon/server/workspace/mount.h"
#include "schema/embedded.h"

/* `feature` may be NULL for one that is available. */
static void add_feature(struct json_object *list, const char *name, const struct feature *feature)
{
    struct json_object *entry = json_new_object_with("name", name);
    json_set_bool(entry, "available", !feature || !feature->reason);
    json_set(entry, "reason", json_new_text(feature ? feature->reason : NULL));
    json_set(entry, "hint", json_new_text(feature ? feature->hint : NULL));
    json_append(list, entry);
}

static void describe_host(struct json_object *out)
{
    static const struct feature off = {"the administrator has switched it off", "see 'backends' in sandboxd.conf"};
    struct json_object *backends = json_set_array(out, "backends");
    for (int backend = BACKEND_AUTO + 1; backend < BACKEND_COUNT; backend++) {
        const struct feature *obstacle = backend_obstacle(&service.features, backend);
        bool is_allowed = service.config.allowed_backends & 1U << backend;
        add_feature(backends, backend_names[backend], obstacle || is_allowed ? obstacle : &off);
    }

    struct json_object *modes = json_set_array(out, "modes");
    for (int mode = MODE_AUTO + 1; mode < MODE_COUNT; mode++)
        add_feature(modes, stage_mode_names[mode], mode_obstacle(&service.features, mode));

    struct json_object *features = json_set_array(out, "features");
    for (int mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++)
        add_feature(features, mechanism_names[mechanism], &service.features.mechanisms[mechanism]);
}

static void describe_limits(struct json_object *out)
{
    json_set_int(out, "request_bytes", LIMIT_REQUEST_BYTES);
    json_set_int(out, "json_depth", LIMIT_JSON_DEPTH);
    json_set_int(out, "request_values", LIMIT_REQUEST_VALUES);
    json_set_int(out, "batch_requests", LIMIT_BATCH_REQUESTS);
    json_set_int(out, "open_requests", LIMIT_USER_REQUESTS);
    json_set_int(out, "metadata_bytes", LIMIT_METADATA_BYTES);
    json_set_int(out, "name_bytes", LIMIT_NAME_BYTES);
    json_set_int(out, "run_changes", LIMIT_RUN_CHANGES);
    json_set_int(out, "page_items", LIMIT_PAGE_ITEMS);
    json_set_int(out, "output_bytes", LIMIT_OUTPUT_BYTES);
    json_set_int(out, "file_chunk_bytes", LIMIT_FILE_CHUNK_BYTES);
    json_set_int(out, "patch_bytes", LIMIT_PATCH_BYTES);
    json_set_int(out, "kill_grace_ms", KILL_GRACE_MS);
    json_set_int(out, "connections", service.config.quota.connections);
    json_set_int(out, "live_runs", service.config.quota.runs);
    json_set_int(out, "queued_runs", service.config.quota.queued_runs);
    json_set_int(out, "buffered_bytes", service.config.quota.buffered_bytes);
    json_set_int(out, "workspaces", service.config.quota.workspaces);
    json_set_int(out, "disk_bytes", service.config.quota.disk_bytes);
    json_set_int(out, "disk_reserve_bytes", service_disk_space().reserve_bytes);
}

static int compare_samples(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static void describe_latency(const struct buffer *latencies, struct json_object *out)
{
    uint64_t samples[LATENCY_SAMPLES] = {0};
    size_t count = latencies->size / sizeof(samples[0]);
    memcpy(samples, buffer_string(latencies), latencies->size);
    qsort(samples, count, sizeof(samples[0]), compare_samples);

    static const int percentiles[] = {50, 99};
    for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++) {
        char key[16];
        char value[32];
        snprintf(key, sizeof(key), "p%d", percentiles[i]);
        size_t rank = count * (size_t)percentiles[i] / 100;
        snprintf(value, sizeof(value), "%.3f", (double)samples[rank] / 1000);
        json_set(out, key, json_new_verbatim(value));
    }
}

/* They are those of all users together. */
static void describe_counters(struct json_object *out)
{
    static const char *const names[] = {
        [TALLY_RUNS] = "runs",          [TALLY_FAILURES] = "failures",       [TALLY_LIVE_RUNS] = "live_runs",
        [TALLY_QUEUED_RUNS] = "queued", [TALLY_CONNECTIONS] = "connections", [TALLY_WORKSPACES] = "workspaces",
    };
    cleanup_buffer struct buffer latencies = {0};
    standing_refresh(&latencies);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        json_set_int(out, names[i], (int64_t)standing.totals[i]);
    describe_latency(&latencies, json_set_object(out, "latency_ms"));
    struct json_object *disk = json_set_object(out, "disk");
    json_set_int(disk, "database_bytes", (int64_t)standing.totals[TALLY_DATABASE_BYTES]);
    json_set_int(disk, "free_bytes", service_disk_space().free_bytes);
}

static int info(struct request *request, struct error *err)
{
    (void)err;
    struct json_object *out = request->result;
    json_set_string(out, "version", SANDBOXD_VERSION);
    json_set_int(out, "protocol", PROTOCOL_VERSION);
    json_set_int(out, "pid", service.daemon_pid);
    json_set_int(out, "uid", service.daemon_uid);
    json_set_bool(out, "privileged", service.daemon_uid == 0);
    describe_host(out);
    describe_limits(json_set_object(out, "limits"));
    describe_counters(json_set_object(out, "counters"));
    return 0;
}

static int discover(struct request *request, struct error *err)
{
    (void)err;
    buffer_append_string(&request->more_members, openrpc_document);
    return 0;
}

static int collect(struct request *request, struct error *err)
{
    bool all = false;
    struct collected removed = {0};
    int r = REQUEST_DECODE(request, err, FIELD_BOOL("all", &all));
    if (r < 0)
        return r;
    prebuilts_dismiss();
    mounts_expire_vacant();
    r = gc_collect(&request->caller, all, &removed, err);
    json_set_int(request->result, "runs", removed.runs);
    json_set_int(request->result, "workspaces", removed.workspaces);
    json_set_int(request->result, "layers", removed.layers);
    json_set_int(request->result, "undo", removed.undo);
    return r;
}

const struct method daemon_methods[] = {
    {"daemon.info", info, .has_no_params = true},
    {"daemon.gc", collect},
    {"rpc.discover", discover, .has_no_params = true},
    {0},
};
