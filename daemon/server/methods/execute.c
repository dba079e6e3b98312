/* The method `execute`: a workspace, a place, and a run. */

#include "daemon/server/methods/approval.h"
#include "daemon/server/methods/attribute_params.h"
#include "daemon/server/methods/run_request.h"
#include "daemon/server/run/prebuilt.h"
#include "daemon/server/service/admission.h"
#include "daemon/server/workspace/lifecycle.h"
#include "protocol/policy/command.h"

#define DEFAULT_ROWS 24
#define DEFAULT_COLUMNS 80

struct execution {
    struct run_request asked;
    struct workspace_spec wanted;
    const char *workspace_id;
    const char *escalate;
};

static void execution_free(struct execution *execution)
{
    run_spec_free(&execution->asked.spec);
    free(execution->wanted.source);
}

static int check_command(struct run_spec *spec, bool has_argv, bool use_shell, struct error *err)
{
    if (has_argv == (spec->command != NULL))
        return error_raise(err, ERROR_INVALID_PARAMS, "give exactly one of params.argv and params.command");
    if (spec->command && use_shell)
        return 0;
    int r = spec->command ? command_split(spec->command, &spec->argv, err) : 0;
    if (r == 0 && (spec->argv.count == 0 || !spec->argv.items[0][0]))
        r = error_raise(err, ERROR_INVALID_PARAMS, "params.%s names no program", has_argv ? "argv" : "command");
    return r;
}

static int check_place(const struct execution *execution, struct error *err)
{
    const struct workspace_spec *wanted = &execution->wanted;
    if ((execution->workspace_id != NULL) == (wanted->source != NULL))
        return error_raise(err, ERROR_INVALID_PARAMS, "give exactly one of params.workspace and params.source");
    if (execution->workspace_id && (wanted->name || wanted->branch))
        return error_raise(err, ERROR_INVALID_PARAMS, "params.%s goes with params.source, not with params.workspace",
                           wanted->name ? "name" : "branch");
    return 0;
}

static int decode(struct request *request, struct execution *execution, struct error *err)
{
    struct run_spec *spec = &execution->asked.spec;
    bool has_argv = false;
    bool use_shell = true;
    struct json_object *tty = NULL;
    struct json_object *rlimits = NULL;
    int r = REQUEST_DECODE(request, err, FIELD_STRV("argv", &spec->argv, .present = &has_argv),
                           FIELD_PATH("command", &spec->command), FIELD_BOOL("shell", &use_shell),
                           FIELD_STRING("workspace", &execution->workspace_id), WORKSPACE_FIELDS(&execution->wanted),
                           FIELD_CHOICE("on_exit", (int *)&spec->on_exit, on_exit_names),
                           FIELD_BOOL("allow_sensitive", &spec->allow_sensitive), FIELD_PATH("cwd", &spec->cwd),
                           FIELD_ENV("inherit_env", &spec->inherit_env), FIELD_ENV("env", &spec->env),
                           FIELD_STRV("allow_net", &spec->allow_net), FIELD_OBJECT("tty", &tty),
                           FIELD_STRING("escalate", &execution->escalate), FIELD_BOOL("trace", &spec->is_traced),
                           FIELD_BOOL("progress", &request->wants_progress), RUN_REQUEST_FIELDS(&execution->asked),
                           ATTRIBUTE_FIELDS(&spec->attributes, &rlimits));
    execution->wanted.inherit_env = &spec->inherit_env;
    spec->policy = json_object_get(execution->wanted.policy);
    if (r == 0 && tty) {
        spec->tty_rows = DEFAULT_ROWS;
        spec->tty_cols = DEFAULT_COLUMNS;
        r = FIELDS_DECODE(tty, "params.tty", err, TERMINAL_SIZE_FIELDS(&spec->tty_rows, &spec->tty_cols),
                          FIELD_BOOL("job_control", &spec->has_job_control));
    }
    if (r == 0)
        r = rlimits_decode(rlimits, &spec->attributes, err);
    if (r == 0)
        r = check_command(spec, has_argv, use_shell, err);
    if (r == 0)
        r = check_place(execution, err);
    return r < 0 ? r : run_request_check(request, &execution->asked, err);
}

static int find_workspace(struct request *request, struct execution *execution, struct workspace **ret,
                          struct error *err)
{
    const struct workspace_spec *wanted = &execution->wanted;
    if (execution->workspace_id)
        return workspace_obtain_by_id(&request->caller, execution->workspace_id, wanted, ret, err);

    struct run_spec *spec = &execution->asked.spec;
    *ret = execution->escalate || spec->is_traced ? NULL : prebuilt_take(&request->caller, wanted, spec);
    int r = *ret ? 0 : workspace_obtain(&request->caller, wanted, ret, err);
    if (r < 0)
        return r;
    spec->owns_workspace = !wanted->name;
    return wanted->name ? workspace_save(*ret, DB_LATER, err) : 0;
}

/* A request that waits in the queue has no workspace yet, and one that waits for a person holds no place. */
static int prepare(struct request *request, struct execution *execution, struct workspace **ret, struct error *err)
{
    struct run_spec *spec = &execution->asked.spec;
    int r = 0;
    if (execution->escalate) {
        r = find_workspace(request, execution, ret, err);
        if (r == 0)
            r = approval_obtain(request, *ret, &execution->asked, execution->escalate, err);
    }
    if (r == 0)
        r = admission_enter(err);
    spec->holds_place = r == 0;
    return r < 0 || execution->escalate ? r : find_workspace(request, execution, ret, err);
}

int execute(struct request *request, struct error *err)
{
    CLEANUP(execution_free) struct execution execution = {.asked = run_request_new(request)};
    struct run_spec *spec = &execution.asked.spec;
    cleanup_workspace struct workspace *workspace = NULL;
    int r = decode(request, &execution, err);
    if (r == 0)
        r = prepare(request, &execution, &workspace, err);
    if (r < 0) {
        if (spec->holds_place)
            admission_leave();
        if (workspace && spec->owns_workspace && workspace->state == WORKSPACE_READY)
            workspace_remove_later(workspace);
        return r;
    }

    cleanup_run struct run *run = run_start(&request->caller, workspace, spec, &run_command_driver, NULL);
    r = run_request_serve(request, &execution.asked, run, err);
    if (run->failure.code != 0 && run->started_ms == 0 && run->spec.policy && !run->spec.owns_workspace)
        workspace_withdraw_policy(workspace, run->spec.policy, run->failure.kind);
    return r;
}
