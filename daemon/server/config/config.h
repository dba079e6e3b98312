/* The administrator's settings: sandboxd.conf laid over the defaults. */
#pragma once

#include "protocol/json.h"

#define LIMIT_CONFIG_BYTES (1024L * 1024)

struct config {
    struct strv source_roots;  /* empty: anywhere */
    uint32_t allowed_backends; /* a bit for each backend_id */
    bool escalation;
    int64_t approval_timeout_ms;
    int64_t shell_idle_ms;
    int64_t mount_idle_ms;
    int64_t stop_drain_ms;       /* how long runs may go on after SIGTERM */
    struct json_object *ceiling; /* for policy_resolve(), or NULL */

    /* For each uid. */
    struct {
        int64_t connections;
        int64_t runs;        /* live at once; shells count */
        int64_t queued_runs; /* waiting for one of those places */
        int64_t queue_wait_ms;
        int64_t buffered_bytes;
        int64_t workspaces;
        int64_t disk_bytes; /* 0: no quota */
    } quota;
    int64_t total_runs;         /* live at once, all users together */
    int64_t disk_reserve_bytes; /* -1: chosen by the size of the disk */

    struct {
        int64_t runs_ms;
        int64_t runs_count; /* for each uid */
        int64_t runs_bytes; /* stored output and change sets, for each uid */
        int64_t undo_ms;
        int64_t empty_workspaces_ms;
        int64_t pending_workspaces_ms; /* 0: pending changes never expire */
    } retention;
};

/* A mistake names its line and leaves `ret` untouched. */
int config_parse(const struct buffer *text, struct config *ret, struct error *err);
void config_free(struct config *config);
