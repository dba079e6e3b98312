#include "daemon/server/workspace/processes.h"

#include <fcntl.h>
#include <inttypes.h>

#include "daemon/server/loop/watch.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

/* A command can stop its init, or make it wait. Its processes are then missing from the list. */
#define REPORT_PATIENCE_MS 1000
#define LISTING_PATIENCE_MS 3000
#define LIMIT_REPORT_BYTES (64 * KIB_BYTES)
/* In the sentence of a refusal. */
#define LIMIT_NAMED_PROCESSES 4
#define LIMIT_NAMED_COMMAND_BYTES 60

static struct sandbox *find_sandbox(const struct workspace *workspace, const char *id)
{
    LIST_EACH (struct sandbox, sandbox, &workspace->live_sandboxes, workspace_link)
        if (string_equal(sandbox->id, id) || string_equal(sandbox->label, id))
            return sandbox;
    return NULL;
}

/* The sandbox may be gone when this returns. */
static void fetch_report(struct sandbox *sandbox, int64_t deadline, struct buffer *out)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return;
    cleanup_fd int report_fd = ends[0];
    (void)sandbox_send(sandbox, CONTROL_LIST_PROCESSES, NULL, &(struct fd_list){{ends[1]}, 1}, NULL);
    close(ends[1]);
    while (read_all(report_fd, LIMIT_REPORT_BYTES - out->size, out) == -EAGAIN && out->size < LIMIT_REPORT_BYTES &&
           monotonic_ms() < deadline)
        task_wait_readable(report_fd, deadline);
}

/* Returns how many processes the sandbox has, listed or not. */
static int64_t add_processes(struct sandbox *sandbox, int64_t deadline, struct json_object *processes)
{
    const char *owner = sandbox->kind == PLAN_SHELL ? "shell" : "run";
    char id[ID_BYTES];
    memcpy(id, sandbox->id, ID_BYTES);
    cleanup_buffer struct buffer report = {0};
    fetch_report(sandbox, deadline, &report);

    struct record record = {.data = buffer_string(&report), .size = report.size};
    int64_t alive = record_get_range(&record, 0, INT32_MAX);
    for (int64_t i = 0; i < alive && json_length(processes) < LIMIT_LISTED_PROCESSES; i++) {
        int64_t pid = record_get_range(&record, 1, INT32_MAX);
        cleanup_free char *command = record_get_string(&record);
        if (!command || strlen(command) > LIMIT_LISTED_COMMAND_BYTES)
            break;
        struct json_object *process = json_new_object();
        json_set_int(process, "pid", pid);
        json_set_string(process, owner, id);
        json_set_string(process, "command", command);
        json_append(processes, process);
    }
    return alive;
}

void workspace_list_processes_of(const struct workspace *workspace, const struct strv *ids, struct json_object *out)
{
    struct json_object *processes = json_set_array(out, "processes");
    int64_t alive = 0;
    int64_t deadline = monotonic_ms() + LISTING_PATIENCE_MS;
    STRV_EACH (id, ids) {
        struct sandbox *sandbox = find_sandbox(workspace, id);
        /* One without an audit is still being built. */
        if (sandbox && sandbox->audit && !sandbox->exited)
            alive += add_processes(sandbox, MIN(deadline, monotonic_ms() + REPORT_PATIENCE_MS), processes);
    }
    json_set_int(out, "processes_omitted", alive - (int64_t)json_length(processes));
}

void workspace_list_processes(struct workspace *workspace, struct json_object *out)
{
    cleanup_strv struct strv ids = {0};
    LIST_EACH (struct sandbox, sandbox, &workspace->live_sandboxes, workspace_link)
        if (sandbox->kind != PLAN_FILE_CALL)
            strv_add(&ids, sandbox->id);
    workspace_list_processes_of(workspace, &ids, out);
}

static void name_process(struct buffer *out, struct json_object *process)
{
    cleanup_buffer struct buffer command = {0};
    const char *text = json_get_string(process, "command");
    text_escape(&command, text, strlen(text), false);
    size_t size = MIN(command.size, LIMIT_NAMED_COMMAND_BYTES);
    size -= utf8_incomplete_tail(buffer_string(&command), size);
    buffer_printf(out, "pid %" PRId64 " (%.*s%s), ", json_get_int(process, "pid", 0), (int)size,
                  buffer_string(&command), size < command.size ? "..." : "");
}

/* Such as "pid 7 (vite), pid 9 (esbuild), in r_0123456789abcdef". */
static void name_processes(struct buffer *out, struct json_object *listing, const struct strv *ids)
{
    struct json_object *processes = json_get(listing, "processes");
    size_t named = MIN(json_length(processes), LIMIT_NAMED_PROCESSES);
    for (size_t i = 0; i < named; i++)
        name_process(out, json_object_array_get_idx(processes, i));
    int64_t more = (int64_t)(json_length(processes) - named) + json_get_int(listing, "processes_omitted", 0);
    if (more > 0)
        buffer_printf(out, "and %" PRId64 " more, ", more);
    cleanup_free char *joined = strv_join(ids, ", ");
    buffer_printf(out, "%s%s", out->size > 0 ? "in " : "", joined);
}

int workspace_refuse_busy(struct workspace *workspace, const struct strv *ids, const char *policy_key,
                          struct json_object *details, struct error *err)
{
    cleanup_json struct json_object *listing = json_new_object();
    workspace_list_processes_of(workspace, ids, listing);
    if (details) {
        json_set_strv(details, "runs", ids);
        json_merge(details, listing);
    }
    cleanup_buffer struct buffer names = {0};
    name_processes(&names, listing, ids);
    if (policy_key) {
        error_raise(err, ERROR_BUSY, "workspace %s has live processes under another policy, which differs in %s: %s",
                    workspace->id, policy_key, names.data);
        return error_hint(err,
                          "wait for them, or end them with 'sbxctl stop -w %s' (workspace.stop); 'sbxctl policy set' "
                          "changes their hosts, ports and layer_bytes while they run",
                          workspace->id);
    }
    error_raise(err, ERROR_BUSY, "workspace %s has live processes: %s", workspace->id, names.data);
    return error_hint(err,
                      "wait for them to end, or end them all with 'sbxctl stop -w %s' (workspace.stop); files stay",
                      workspace->id);
}
