/* Turns a workspace, a policy and a command into the plan that init follows. */

#include "backends/view/view_build.h"
#include "daemon/server/ipc/launcher.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/mount.h"
#include "daemon/server/workspace/pids.h"
#include "daemon/server/workspace/sandbox_parts.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/alloc.h"
#include "protocol/policy/command.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

void sandbox_view_variables(const struct policy *policy, const struct strv *inherit_env, const struct strv *env,
                            struct strv *out)
{
    const struct strv none = {0};
    view_select_variables(policy, inherit_env ? inherit_env : &none, env ? env : &none, out);
}

void sandbox_view_request(enum backend_id backend, struct view_request *out)
{
    out->backend = backend;
    strv_add(&out->daemon_paths, service.state_dir);
    if (service.socket_path)
        strv_add(&out->daemon_paths, service.socket_path);
}

static int check_home_is_known(const struct policy *policy, const char *home, struct error *err)
{
    const struct strv *lists[] = {&policy->read, &policy->write, &policy->hide};
    for (size_t i = 0; !home && i < ARRAY_SIZE(lists); i++)
        STRV_EACH (path, lists[i])
            if (path[0] == '~')
                return error_raise(err, ERROR_INVALID_PATH, "the policy names %s, but you have no HOME", path);
    return 0;
}

void sandbox_environment(const char *source, const struct sandbox_spec *spec, struct strv *out)
{
    const struct strv *explicit = spec->env ? spec->env : &(struct strv){0};
    if (spec->kind != PLAN_ESCALATED) {
        environment_build(spec->policy, source, spec->inherit_env, explicit, out);
    } else {
        strv_extend(out, spec->inherit_env);
        STRV_EACH (variable, explicit) {
            cleanup_free char *name = xmemdup(variable, strcspn(variable, "="));
            strv_setenv(out, name, strv_getenv(explicit, name));
        }
    }
    if (!strv_getenv(out, "PATH"))
        strv_setenv(out, "PATH", DEFAULT_PATH);
}

/* The plan is only encoded, so it borrows all that it points to. */
static struct plan make_plan(const struct caller *caller, const struct sandbox *sandbox,
                             const struct sandbox_spec *spec)
{
    const struct workspace *workspace = sandbox->workspace;
    struct plan plan = {
        .kind = spec->kind,
        .backend = BACKEND_HOST,
        .credentials = *caller->credentials,
        .run_id = (char *)spec->id,
        .is_prebuilt = sandbox->is_prebuilt,
        .argv = spec->argv ? *spec->argv : (struct strv){0},
        .cwd = (char *)spec->cwd,
        .home = (char *)home_choose(spec->inherit_env, workspace->home),
        .has_no_input = spec->has_no_input,
        .tty_rows = spec->tty_rows,
        .tty_cols = spec->tty_cols,
        .has_job_control = spec->has_job_control,
        .attributes = spec->attributes,
        .network = NETWORK_HOST,
    };
    if (spec->kind == PLAN_ESCALATED)
        return plan;

    plan.backend = workspace->backend;
    plan.staging = sandbox->found.run.staging;
    plan.view = sandbox->found.run.view;
    plan.secret = sandbox->view_request.daemon_paths;
    plan.joins = workspace->session->members.count > 1;
    plan.reuses_trees = !plan.joins && workspace->mount;
    plan.shares_processes = sandbox->shares_processes;
    plan.pid_range = sandbox->pid_range;
    plan.network = spec->policy->network;
    plan.publishes = spec->policy->publish_count > 0;
    plan.nested = spec->policy->nested;
    plan.ssh_agent = spec->policy->ssh_agent && spec->kind != PLAN_FILE_CALL;
    plan.is_traced = spec->is_traced;
    plan.limits = spec->policy->limits;
    plan.container_image = spec->policy->container_image;
    return plan;
}

int sandbox_launch(const struct caller *caller, const struct sandbox *sandbox, const struct sandbox_spec *spec,
                   struct error *err)
{
    const struct workspace *workspace = sandbox->workspace;
    bool staged = spec->kind != PLAN_ESCALATED;
    struct plan plan = make_plan(caller, sandbox, spec);
    int r = staged ? check_home_is_known(spec->policy, plan.home, err) : 0;
    if (r < 0)
        return r;

    cleanup_strv struct strv env = {0};
    if (!spec->prebuilt_env)
        sandbox_environment(workspace->source, spec, &env);
    cleanup_free char *store = workspace->memory && staged ? NULL : user_store_path(workspace_store_kind(workspace));
    plan.env = spec->prebuilt_env ? *spec->prebuilt_env : env;
    plan.store = store;
    cleanup_buffer struct buffer payload = {0};
    plan_encode(&plan, &payload);

    struct fd_list fds = {.fds = {spec->stdio[0], spec->stdio[1], spec->stdio[2]}, .count = 3};
    const struct fd_list *handle = plan.joins          ? &workspace->session->handle
                                   : plan.reuses_trees ? &workspace->mount->handle
                                   : plan.store        ? NULL
                                                       : &workspace->memory->handle;
    for (size_t i = 0; handle && i < handle->count; i++)
        fd_list_add(&fds, handle->fds[i]);
    if (sandbox->anchor) {
        fd_list_add(&fds, sandbox->anchor->fds.fds[ANCHOR_PID_NAMESPACE]);
        fd_list_add(&fds, sandbox->anchor->fds.fds[ANCHOR_NETWORK_NAMESPACE]);
    }
    return launcher_request(LAUNCH_RUN, &payload, &fds, err);
}
