/* The methods shell.*, and the driver that makes a run of one command in a shell. */

#include <string.h>

#include "daemon/server/methods/attribute_params.h"
#include "daemon/server/methods/run_request.h"
#include "daemon/server/run/shell.h"
#include "protocol/base/io.h"
#include "protocol/policy/command.h"
#include "protocol/wire/shell_messages.h"

#define LIMIT_WAITING_COMMANDS 256

static void describe_position(struct run *run, const struct shell *shell)
{
    json_object_object_del(run->record, "cwd_base64");
    json_set_string(run->record, "cwd", shell->cwd);
}

static void end_turn(struct shell *shell)
{
    if (shell->sandbox)
        memcpy(shell->sandbox->label, shell->id, ID_BYTES);
    shell->run = NULL;
    shell->used_ms = monotonic_ms();
    lock_release(&shell->turn);
}

static int send_command(struct run *run, struct shell *shell, const int stdio[3], struct error *err)
{
    cleanup_strv struct strv script = {0};
    strv_add(&script, run->spec.command);
    if (shell->is_new)
        node_permissions_wrap(&run->policy, &script, true);
    shell->is_new = false;

    cleanup_buffer struct buffer payload = {0};
    shell_command_encode(script.items[0], run->spec.input.size > 0 || run->spec.open_stdin,
                         run->spec.attributes.merges_stderr, &payload);
    const struct fd_list fds = {.fds = {stdio[0], stdio[1], stdio[2]}, .count = 3};
    return sandbox_send(run->sandbox, CONTROL_SHELL_EXEC, &payload, &fds, err);
}

/* Leaves `run->sandbox` NULL for a command that is refused. */
static int take_turn(struct run *run, struct shell *shell, struct error *err)
{
    bool waits = !lock_is_free(&shell->turn);
    lock_acquire(&shell->turn);
    shell->run = run;
    if (shell->closing)
        return error_raise(err, ERROR_NOT_FOUND, "shell %s was closed before this command's turn", shell->id);
    if (task_is_interrupted())
        return error_raise(err, ERROR_IO, "the command was cancelled before its turn");
    if (waits) {
        policy_free(&run->policy);
        int r = workspace_run_policy(run->workspace, NULL, &run->policy, err);
        if (r < 0)
            return r;
    }

    describe_position(run, shell);
    bool restarted = false;
    json_set_bool(run->record, "restarted", false);
    if (run_refuse_unless_allowed(run))
        return 0;

    struct caller caller = run_caller(run);
    int r = shell_prepare(shell, &caller, &run->policy, &restarted, err);
    if (r < 0)
        return r;
    describe_position(run, shell);
    json_set_bool(run->record, "restarted", restarted);
    memcpy(shell->sandbox->label, run->id, ID_BYTES);
    run_announce(run, shell->sandbox);
    return 0;
}

static int start(struct run *run, const int stdio[3], struct error *err)
{
    /* By its id, since it may have been closed since the request found it. */
    struct shell *shell = NULL;
    int r = shell_find(json_get_string(run->record, "shell"), &shell, err);
    if (r < 0)
        return r;
    if (shell->turn.queue.waiters.count >= LIMIT_WAITING_COMMANDS)
        return error_raise(err, ERROR_BUSY, "%d commands are waiting for shell %s", LIMIT_WAITING_COMMANDS, shell->id);

    run->driver_context = shell;
    r = take_turn(run, shell, err);
    if (run->sandbox)
        return send_command(run, shell, stdio, err);
    end_turn(shell);
    return r;
}

static bool on_event(struct run *run, const struct message *message)
{
    return shell_take_done(run->driver_context, message, &run->outcome);
}

static struct json_object *finish(struct run *run)
{
    struct shell *shell = run->driver_context;
    struct json_object *scan = shell_end_command(shell, &run->outcome);
    describe_position(run, shell);
    end_turn(shell);
    return scan;
}

static const struct run_driver shell_driver = {
    .start = start,
    .stop_message = CONTROL_SHELL_INTERRUPT,
    .on_event = on_event,
    .finish = finish,
};

static int method_shell_open(struct request *request, struct error *err)
{
    const char *workspace_id = NULL;
    cleanup_strv struct strv inherit_env = {0};
    cleanup_strv struct strv env = {0};
    cleanup_free char *cwd = NULL;
    struct attributes attributes = {0};
    struct json_object *rlimits = NULL;
    cleanup_workspace struct workspace *workspace = NULL;
    struct shell *shell = NULL;
    int r = REQUEST_DECODE(request, err, FIELD_STRING("workspace", &workspace_id, .required = true),
                           FIELD_ENV("inherit_env", &inherit_env), FIELD_ENV("env", &env), FIELD_PATH("cwd", &cwd),
                           ATTRIBUTE_FIELDS(&attributes, &rlimits));
    if (r >= 0)
        r = rlimits_decode(rlimits, &attributes, err);
    if (r >= 0)
        r = workspace_find(&request->caller, workspace_id, &workspace, err);
    if (r >= 0)
        r = shell_open(&request->caller, workspace, &inherit_env, &env, cwd, &attributes, &shell, err);
    if (r < 0)
        return r;

    json_set_string(request->result, "shell", shell->id);
    json_set_string(request->result, "workspace", workspace->id);
    json_set_string(request->result, "cwd", shell->cwd);
    return 0;
}

static int method_shell_exec(struct request *request, struct error *err)
{
    CLEANUP(run_request_free) struct run_request asked = run_request_new(request);
    const char *id = NULL;
    struct shell *shell = NULL;
    int r = REQUEST_DECODE(request, err, FIELD_STRING("shell", &id, .required = true),
                           FIELD_PATH("command", &asked.spec.command, .required = true), RUN_REQUEST_FIELDS(&asked));
    if (r >= 0)
        r = run_request_check(request, &asked, err);
    if (r >= 0)
        r = shell_find(id, &shell, err);
    if (r < 0)
        return r;

    workspace_touch(shell->workspace, &request->caller);
    cleanup_run struct run *run = run_start(&request->caller, shell->workspace, &asked.spec, &shell_driver, NULL);
    json_set_string(run->record, "shell", shell->id);
    return run_request_serve(request, &asked, run, err);
}

static int method_shell_close(struct request *request, struct error *err)
{
    const char *id = NULL;
    struct shell *shell = NULL;
    int r = REQUEST_DECODE(request, err, FIELD_STRING("shell", &id, .required = true));
    if (r >= 0)
        r = shell_find(id, &shell, err);
    if (r < 0)
        return r;
    json_set_string(request->result, "shell", shell->id);
    shell_close(shell);
    return 0;
}

const struct method shell_methods[] = {
    {"shell.open", method_shell_open},
    {"shell.exec", method_shell_exec},
    {"shell.close", method_shell_close},
    {0},
};
