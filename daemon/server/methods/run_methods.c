/* The methods that act on a run that exists. */

#include <signal.h>
#include <sys/ioctl.h>

#include "backends/sys/process.h"
#include "daemon/server/methods/attribute_params.h"
#include "daemon/server/methods/run_request.h"
#include "daemon/server/run/background.h"
#include "daemon/server/run/replay.h"
#include "daemon/server/workspace/job.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define RUN_FIELD(id) FIELD_STRING("run", id, .required = true)

static int decode_run_alone(struct request *request, struct run **ret, struct error *err)
{
    const char *id = NULL;
    int r = REQUEST_DECODE(request, err, RUN_FIELD(&id));
    return r < 0 ? r : run_find(id, ret, err);
}

static int run_get(struct request *request, struct error *err)
{
    cleanup_run struct run *run = NULL;
    int r = decode_run_alone(request, &run, err);
    if (r == 0)
        run_describe(run, &(struct run_cursor){0}, request->result);
    return r;
}

static int run_cancel(struct request *request, struct error *err)
{
    cleanup_run struct run *run = NULL;
    int r = decode_run_alone(request, &run, err);
    if (r < 0)
        return r;
    run_stop(run, STATUS_CANCELLED);
    run_await_end(run, NEVER);
    background_end(run);
    run_describe(run, &(struct run_cursor){0}, request->result);
    return 0;
}

static bool has_output_after(const struct run *run, const struct run_cursor *cursor)
{
    return output_has_news(&run->streams[0].output, cursor->offsets[0]) ||
           output_has_news(&run->streams[1].output, cursor->offsets[1]);
}

static int run_wait(struct request *request, struct error *err)
{
    enum {
        UNTIL_EXIT,
        UNTIL_OUTPUT
    };
    static const char *const until_names[] = {"exit", "output", NULL};
    const char *id = NULL;
    const char *cursor_text = NULL;
    int64_t timeout_ms = -1;
    int until = UNTIL_EXIT;
    int r = REQUEST_DECODE(request, err, RUN_FIELD(&id), FIELD_STRING("cursor", &cursor_text),
                           FIELD_INT("timeout_ms", &timeout_ms, 0, LONGEST_WAIT_MS),
                           FIELD_CHOICE("until", &until, until_names));
    struct run_cursor cursor = {0};
    if (r == 0 && cursor_text)
        r = run_cursor_parse(cursor_text, &cursor, err);
    cleanup_run struct run *run = NULL;
    if (r == 0)
        r = run_find(id, &run, err);
    if (r != 0)
        return r;

    int64_t deadline = timeout_ms < 0 ? NEVER : monotonic_ms() + timeout_ms;
    while (run->state != RUN_ENDED && !(until == UNTIL_OUTPUT && has_output_after(run, &cursor)) &&
           !task_is_interrupted() && condition_wait(&run->changed, deadline)) {
    }
    run_describe(run, &cursor, request->result);
    return 0;
}

static int parse_signal(struct json_object *value, struct error *err)
{
    int64_t number = json_object_is_type(value, json_type_int) ? json_object_get_int64(value) : 0;
    if (json_object_is_type(value, json_type_string)) {
        const char *name = json_object_get_string(value);
        name += string_starts_with(name, "SIG") ? strlen("SIG") : 0;
        for (int candidate = 1; candidate < NSIG; candidate++)
            if (string_equal(signal_name(candidate), name))
                number = candidate;
    }
    if (number < 1 || number >= NSIG)
        return error_raise(err, ERROR_INVALID_PARAMS,
                           "params.signal must be a number from 1 to %d or a name such as \"TERM\"", NSIG - 1);
    return (int)number;
}

/* To a run that has just ended nothing is sent; the reply shows that. */
static int send_control(struct request *request, struct run *run, uint32_t type, const struct buffer *payload,
                        struct error *err)
{
    int r = run_is_live(run) && run->sandbox ? sandbox_send(run->sandbox, type, payload, NULL, err) : 0;
    if (r < 0 && r != -EPIPE && r != -ECONNRESET)
        return r;
    run_describe(run, NULL, request->result);
    return 0;
}

static int run_signal(struct request *request, struct error *err)
{
    const char *id = NULL;
    struct json_object *value = NULL;
    int r = REQUEST_DECODE(request, err, RUN_FIELD(&id), FIELD_ANY("signal", &value, .required = true));
    int number = r < 0 ? r : parse_signal(value, err);
    cleanup_run struct run *run = NULL;
    r = number < 0 ? number : run_find(id, &run, err);
    if (r != 0)
        return r;

    cleanup_buffer struct buffer payload = {0};
    record_put_int(&payload, number);
    return send_control(request, run, CONTROL_SIGNAL, &payload, err);
}

static int run_resize(struct request *request, struct error *err)
{
    const char *id = NULL;
    int64_t rows = 0;
    int64_t columns = 0;
    int r = REQUEST_DECODE(request, err, RUN_FIELD(&id), TERMINAL_SIZE_FIELDS(&rows, &columns, .required = true));
    cleanup_run struct run *run = NULL;
    if (r == 0)
        r = run_find(id, &run, err);
    if (r == 0 && run_is_live(run) && run->spec.tty_rows == 0) {
        r = error_raise(err, ERROR_CONFLICT, "run %s has no terminal", run->id);
        error_hint(err, "start it with tty");
    }
    if (r != 0)
        return r;

    /* Here as well as in init, so that input sent after the reply cannot overtake the new size. */
    if (run_is_live(run) && run->sandbox && run->sandbox->ready.terminal_fd >= 0)
        (void)ioctl(run->sandbox->ready.terminal_fd, TIOCSWINSZ, &(struct winsize){(uint16_t)rows, (uint16_t)columns});

    cleanup_buffer struct buffer payload = {0};
    record_put_int(&payload, rows);
    record_put_int(&payload, columns);
    return send_control(request, run, CONTROL_RESIZE, &payload, err);
}

static int run_input(struct request *request, struct error *err)
{
    const char *id = NULL;
    cleanup_buffer struct buffer data = {0};
    bool eof = false;
    int r = REQUEST_DECODE(request, err, RUN_FIELD(&id), FIELD_BYTES("data", &data), FIELD_BOOL("eof", &eof));
    cleanup_run struct run *run = NULL;
    if (r == 0)
        r = run_find(id, &run, err);
    if (r == 0)
        r = run_write_input(run, &data, eof, err);
    if (r == 0)
        run_describe(run, NULL, request->result);
    return r;
}

static int list_page(struct request *request, const struct run_filter *filter, struct error *err)
{
    CLEANUP(run_rows_free) struct run_rows rows = {0};
    int r = db_list_runs(filter, &rows, err);
    if (r < 0)
        return r;

    struct json_object *runs = json_set_array(request->result, "runs");
    for (size_t i = 0; i < rows.count; i++) {
        cleanup_json struct json_object *run = run_row_describe(&rows.items[i]);
        if (!run)
            return error_raise(err, ERROR_IO, "the database is damaged: the record of run %s is malformed",
                               rows.items[i].id);
        cleanup_free char *text = json_to_text(run);
        json_append(runs, json_new_verbatim(text));
    }
    cursor_set_next(request->result, rows.more, rows.count > 0 ? rows.items[rows.count - 1].number : 0);
    return 0;
}

/* A workspace that is gone is still known by its runs. */
static int check_workspace_is_known(const struct caller *caller, const char *id, struct error *err)
{
    cleanup_workspace struct workspace *workspace = NULL;
    int r = workspace_find(caller, id, &workspace, err);
    if (r == 0)
        return 0;
    CLEANUP(run_rows_free) struct run_rows none = {0};
    struct run_filter filter = {.workspace = id, .before_number = INT64_MAX};
    int listed = db_list_runs(&filter, &none, err);
    return listed < 0 || none.more ? listed : r;
}

static int run_list(struct request *request, struct error *err)
{
    struct run_filter filter = {.before_number = INT64_MAX, .limit = DEFAULT_PAGE_ITEMS};
    cleanup_free char *source = NULL;
    const char *cursor = NULL;
    int status = -1;
    int r = REQUEST_DECODE(request, err, FIELD_STRING("workspace", &filter.workspace), FIELD_PATH("source", &source),
                           FIELD_CHOICE("status", &status, run_status_names),
                           FIELD_INT("limit", &filter.limit, 1, LIMIT_PAGE_ITEMS), FIELD_STRING("cursor", &cursor));
    if (r == 0)
        r = cursor_parse(cursor, &filter.before_number, err);
    if (r == 0 && filter.workspace)
        r = check_workspace_is_known(&request->caller, filter.workspace, err);
    if (r < 0)
        return r;

    cleanup_free char *filed_source = source ? source_filed_name(&request->caller, source) : NULL;
    filter.source = filed_source;
    filter.status = status < 0 ? NULL : run_status_names[status];
    return list_page(request, &filter, err);
}

/* `workspace` and `source` may be NULL. */
static int find_last_run(const struct caller *caller, const char *workspace, const char *source, struct run **ret,
                         struct error *err)
{
    cleanup_free char *filed = source ? source_filed_name(caller, source) : NULL;
    struct run_filter filter = {workspace, filed, .before_number = INT64_MAX, .limit = 1};
    CLEANUP(run_rows_free) struct run_rows rows = {0};
    int r = db_list_runs(&filter, &rows, err);
    if (r < 0 || rows.count > 0)
        return r < 0 ? r : run_find(rows.items[0].id, ret, err);
    error_raise(err, ERROR_NOT_FOUND, "%s has no run to explain", workspace ?: filed ?: "your log");
    return error_hint(err, "'sbxctl log' lists your runs");
}

static void replay_request_free(struct replay_request *replay)
{
    strv_free(&replay->inherit_env);
    strv_free(&replay->env);
}

static int explain(struct request *request, struct error *err)
{
    const char *id = "last";
    const char *workspace = NULL;
    cleanup_free char *source = NULL;
    CLEANUP(replay_request_free) struct replay_request replay = {0};
    struct json_object *rlimits = NULL;
    int r =
        REQUEST_DECODE(request, err, FIELD_STRING("run", &id), FIELD_STRING("workspace", &workspace),
                       FIELD_PATH("source", &source), FIELD_ENV("inherit_env", &replay.inherit_env),
                       FIELD_ENV("env", &replay.env), FIELD_INT("timeout_ms", &replay.timeout_ms, 1, LONGEST_REPLAY_MS),
                       ATTRIBUTE_FIELDS(&replay.attributes, &rlimits));
    if (r == 0)
        r = rlimits_decode(rlimits, &replay.attributes, err);
    bool is_last = string_equal(id, "last");
    if (r == 0 && !is_last && (workspace || source))
        r = error_raise(err, ERROR_INVALID_PARAMS, "params.%s goes only with the run \"last\"",
                        workspace ? "workspace" : "source");
    cleanup_run struct run *run = NULL;
    if (r == 0)
        r = is_last ? find_last_run(&request->caller, workspace, source, &run, err) : run_find(id, &run, err);
    return r != 0 ? r : run_explain(&request->caller, run, &replay, request->result, err);
}

static int audit_verify(struct request *request, struct error *err)
{
    struct chain_report report = {0};
    int r = db_verify_chain(&report, err);
    if (r < 0)
        return r;

    json_set_bool(request->result, "valid", !report.problem);
    json_set_int(request->result, "checked", report.checked);
    json_set_string(request->result, "first_invalid", report.run[0] ? report.run : NULL);
    json_set_string(request->result, "reason", report.problem);
    json_set_string(request->result, "head", report.head);
    return 0;
}

const struct method run_methods[] = {
    {"execute", execute},
    {"run.get", run_get},
    {"run.wait", run_wait},
    {"run.cancel", run_cancel},
    {"run.signal", run_signal},
    {"run.resize", run_resize},
    {"run.input", run_input},
    {"run.list", run_list},
    {"run.explain", explain},
    {"audit.verify", audit_verify, .has_no_params = true},
    {0},
};
