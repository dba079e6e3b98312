/* The tools `run` and `job`: commands in the persistent shell, and in the background. */
#include <inttypes.h>

#include "client/sbxctl/environment.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/mcp/excerpt.h"
#include "client/sbxctl/mcp/tools.h"
#include "protocol/base/text.h"
#include "protocol/fields.h"

#define FOREGROUND_TIMEOUT_MS 120000
#define LIMIT_WAIT_MS (24 * 3600 * 1000L)
#define FIRST_REPLY_MS 100 /* after this the run has an id, by which it can be cancelled */
#define BACKGROUND_GLANCE_MS 1000
#define STREAM_BYTES (16 * KIB_BYTES)

static void show_stream(struct buffer *out, struct json_object *run, const char *stream, const char *gap_key)
{
    cleanup_buffer struct buffer data = {0};
    json_get_bytes(run, stream, &data);
    if (data.size == 0)
        return;
    if (string_equal(stream, "stderr"))
        excerpt_note(out, "stderr");
    struct json_object *gap = json_get(run, gap_key);
    excerpt_ends(out, data.data, data.size, (size_t)json_get_int(gap, "offset", 0),
                 (size_t)json_get_int(gap, "bytes", 0), STREAM_BYTES);
}

static void show_outcome(struct buffer *out, struct json_object *run)
{
    const char *status = format_member(run, "status", "");
    if (string_equal(status, "exited"))
        excerpt_note(out, "exit code %" PRId64, json_get_int(run, "exit_code", 0));
    else if (string_equal(status, "running"))
        excerpt_note(out, "running as job %s", format_member(run, "run", ""));
    else if (string_equal(status, "signaled"))
        excerpt_note(out, "ended by %s", format_signal(json_get_int(run, "signal", 0)).text);
    else if (string_equal(status, "timed_out"))
        excerpt_note(out, "timed out; give a larger timeout_ms, or run it with background");
    else if (string_equal(status, "limit_exceeded"))
        excerpt_note(out, "ended by the limit %s", format_member(run, "limit", "of the policy"));
    else
        excerpt_note(out, "%s", status);
}

/* An exit code, whichever, is an answer. A command that was cut short is a failure of the tool. */
static int show_run(struct tool_context *context, struct buffer *out, struct json_object *run)
{
    show_stream(out, run, "stdout", "stdout_omitted");
    show_stream(out, run, "stderr", "stderr_omitted");
    denials_add(&context->denials, run);
    denials_note(&context->denials, out);
    if (json_get_int(json_get(run, "summary"), "total", 0) > 0)
        excerpt_note(out, "%s", format_summary(json_get(run, "summary")).text);
    show_outcome(out, run);
    const char *status = json_get_string(run, "status");
    return string_equal(status, "exited") || string_equal(status, "running") ? 0 : TOOL_FAILED;
}

static bool is_running(struct json_object *run)
{
    return json_string_is(run, "status", "running");
}

/* For a request that starts a process: in the workspace, where the shell last was. */
static struct json_object *start_params(const struct tool_context *context)
{
    struct json_object *params = context_params(context);
    environment_inherit(params);
    environment_set(params, &context->cli->env);
    json_set_optional(params, "cwd", context->cwd);
    return params;
}

static int shell_open(struct tool_context *context)
{
    cleanup_json struct json_object *opened = NULL;
    int r = context_call(context, "shell.open", start_params(context), &opened);
    if (r < 0 && r != -ECANCELED && context->cwd) {
        free(TAKE_PTR(context->cwd)); /* it may be gone */
        r = context_call(context, "shell.open", start_params(context), &opened);
    }
    if (r == 0)
        context->shell = json_get_path(opened, "shell");
    return r;
}

static int shell_start(struct tool_context *context, const char *command, int64_t timeout_ms, struct json_object **ret)
{
    int r = context->shell ? 0 : shell_open(context);
    if (r < 0)
        return r;
    struct json_object *params = json_new_object_with("shell", context->shell);
    json_set_string(params, "command", command);
    json_set_int(params, "timeout_ms", timeout_ms);
    json_set_int(params, "max_output_bytes", STREAM_BYTES);
    json_set_int(params, "yield_ms", FIRST_REPLY_MS);
    return context_call(context, "shell.exec", params, ret);
}

/* Replaces a running `run` with its end, which comes early if the call is cancelled. */
static int await_end(struct tool_context *context, struct json_object **run)
{
    cleanup_json struct json_object *started = TAKE_PTR(*run);
    const char *id = json_get_string(started, "run");
    int r = context_wait(context, "run.wait", json_new_object_with("run", id), run);
    return r == -ECANCELED ? context_call(context, "run.cancel", json_new_object_with("run", id), run) : r;
}

static int run_in_shell(struct tool_context *context, const char *command, int64_t timeout_ms, struct buffer *out)
{
    cleanup_json struct json_object *run = NULL;
    int r = shell_start(context, command, timeout_ms, &run);
    /* The shell expired, or went with its workspace or its daemon. */
    bool gone = r < 0 && context->shell && context->cli->err.kind == ERROR_NOT_FOUND;
    if (gone) {
        free(TAKE_PTR(context->shell));
        r = shell_start(context, command, timeout_ms, &run);
    }
    if (r == 0 && is_running(run))
        r = await_end(context, &run);
    if (r < 0)
        return r;

    free(context->cwd);
    context->cwd = json_get_path(run, "cwd");
    if (gone || json_get_bool(run, "restarted"))
        excerpt_note(out, "this is a new shell: earlier variables and functions are gone");
    return show_run(context, out, run);
}

static void remember_job(struct tool_context *context, struct json_object *run)
{
    json_set(context->jobs, json_get_string(run, "run"), json_object_get(json_get(run, "next_cursor")));
}

static int run_in_background(struct tool_context *context, const char *command, int64_t timeout_ms, struct buffer *out)
{
    struct json_object *params = start_params(context);
    json_set_string(params, "command", command);
    json_set_int(params, "timeout_ms", timeout_ms);
    json_set_int(params, "yield_ms", BACKGROUND_GLANCE_MS);
    cleanup_json struct json_object *run = NULL;
    int r = context_call(context, "execute", params, &run);
    /* The model would never learn the id of a job whose call was cancelled. */
    if (r == 0 && is_running(run) && peer_call_is_unwanted(context->peer))
        r = await_end(context, &run);
    if (r < 0)
        return r;
    if (is_running(run))
        remember_job(context, run);
    return show_run(context, out, run);
}

static int call_run(struct tool_context *context, struct json_object *arguments, struct buffer *out)
{
    const char *command = NULL;
    int64_t timeout_ms = -1;
    bool background = false;
    int r =
        FIELDS_DECODE(arguments, "arguments", &context->cli->err, FIELD_STRING("command", &command, .required = true),
                      FIELD_INT("timeout_ms", &timeout_ms, 0, LIMIT_WAIT_MS), FIELD_BOOL("background", &background));
    if (r < 0)
        return r;
    if (background)
        return run_in_background(context, command, MAX(timeout_ms, 0), out);
    return run_in_shell(context, command, timeout_ms < 0 ? FOREGROUND_TIMEOUT_MS : timeout_ms, out);
}

const struct tool tool_run = {
    .name = "run",
    .title = "Run a command",
    .description = "Runs a bash command in the sandbox, and returns its output and exit code. The shell is persistent: "
                   "the directory, variables and functions carry over. It starts in the project and has no input. Long "
                   "output loses its middle, so send it to a file under /tmp when you need all of it.",
    .arguments =
        {
            {"command", "string", "The bash script.", .required = true},
            {"timeout_ms", "integer", "End it after this long. The default is 120000, or no limit in the background."},
            {"background", "boolean",
             "For servers and long work: return after a second with an id for the job tool. It runs in the shell's "
             "directory, without the shell's variables. Later commands can reach its ports on localhost."},
        },
    .destructive = true,
    .open_world = true,
    .call = call_run,
};

static int call_job(struct tool_context *context, struct json_object *arguments, struct buffer *out)
{
    const char *id = NULL;
    int64_t wait_ms = 0;
    bool stop = false;
    struct error *err = &context->cli->err;
    int r = FIELDS_DECODE(arguments, "arguments", err, FIELD_STRING("id", &id, .required = true),
                          FIELD_INT("wait_ms", &wait_ms, 0, LIMIT_WAIT_MS), FIELD_BOOL("stop", &stop));
    if (r < 0)
        return r;
    /* The user's other runs are not the model's to read or to end. */
    struct json_object *cursor = NULL;
    if (!json_object_object_get_ex(context->jobs, id, &cursor))
        return error_raise(err, ERROR_NOT_FOUND, "no job %.100s was started here", id);
    if (stop && (r = context_call(context, "run.cancel", json_new_object_with("run", id), NULL)) < 0)
        return r;

    struct json_object *params = json_new_object_with("run", id);
    json_set(params, "cursor", json_object_get(cursor));
    json_set_int(params, "timeout_ms", wait_ms);
    cleanup_json struct json_object *run = NULL;
    r = context_wait(context, "run.wait", params, &run);
    if (r < 0)
        return r;
    remember_job(context, run);
    r = show_run(context, out, run);
    return stop ? 0 : r;
}

const struct tool tool_job = {
    .name = "job",
    .title = "Check or stop a background command",
    .description = "Returns the status of a command that was run with background, and its output since the last look.",
    .arguments =
        {
            {"id", "string", "The job's id.", .required = true},
            {"wait_ms", "integer", "Wait up to this long for it to end. The default is 0."},
            {"stop", "boolean", "End it first."},
        },
    .call = call_job,
};
