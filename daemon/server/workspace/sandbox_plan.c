/* Turns a workspace, a policy and a command into the plan that init follows. */

#include "backends/view/view_build.h"
#include "daemon/server/ipc/launcher.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/mount.h"
#include "daemon/server/workspace/pids.h"
#include "daemon/server/workspace/sandbox_parts.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/policy/command.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

void sandbox_view_variables(const struct strv *inherit_env, const struct strv *env, struct strv *out)
{
    const char *search_path = env ? strv_getenv(env, "PATH") : NULL;
    strv_setenv(out, "PATH", search_path || !inherit_env ? search_path : strv_getenv(inherit_env, "PATH"));
    /* The client's too, whether or not the command gets them: they say where the caller's stores are. */
    view_select_variables(inherit_env, out);
    view_select_variables(env, out);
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

static char *absolute_cwd(const char *source, const char *cwd)
{
    return cwd && cwd[0] == '/' ? xstrdup(cwd) : cwd ? xasprintf("%s/%s", source, cwd) : xstrdup(source);
}

static int fill_plan(const struct caller *caller, const struct workspace *workspace, const struct sandbox_spec *spec,
                     const struct buffer *staging, struct plan *plan, struct error *err)
{
    const struct policy *policy = spec->policy;
    *plan = (struct plan){
        .kind = spec->kind,
        .backend = staging ? workspace->backend : BACKEND_HOST,
        .credentials = credentials_copy(caller->credentials),
        .run_id = xstrdup(spec->id),
        .is_prebuilt = spec->prebuilt_env != NULL,
        .cwd = staging ? xstrdup_or_null(spec->cwd) : absolute_cwd(workspace->source, spec->cwd),
        .home = xstrdup_or_null(home_choose(spec->inherit_env, workspace->home)),
        .has_no_input = spec->has_no_input,
        .tty_rows = spec->tty_rows,
        .tty_cols = spec->tty_cols,
        .store = workspace->memory && staging ? NULL : user_store_path(workspace_store_kind(workspace)),
        .network = NETWORK_HOST,
    };
    if (spec->argv)
        strv_extend(&plan->argv, spec->argv);
    if (spec->prebuilt_env)
        strv_extend(&plan->env, spec->prebuilt_env);
    else
        sandbox_environment(workspace->source, spec, &plan->env);
    if (!staging)
        return 0;

    buffer_append(&plan->staging, staging->data, staging->size);
    plan->joins = workspace->session->members.count > 1;
    plan->reuses_trees = !plan->joins && workspace->mount;
    plan->network = policy->network;
    plan->publishes = policy->publish_count > 0;
    plan->limits = policy->limits;
    plan->container_image = xstrdup_or_null(policy->container_image);
    return check_home_is_known(policy, plan->home, err);
}

int sandbox_launch(const struct caller *caller, const struct sandbox *sandbox, const struct sandbox_spec *spec,
                   const struct buffer *staging, struct error *err)
{
    const struct workspace *workspace = sandbox->workspace;
    CLEANUP(plan_free) struct plan plan = {0};
    int r = fill_plan(caller, workspace, spec, staging, &plan, err);
    if (r < 0)
        return r;
    plan.shares_processes = sandbox->shares_processes;
    plan.pid_range = sandbox->pid_range;
    strv_extend(&plan.secret, &sandbox->view_request.daemon_paths);
    cleanup_buffer struct buffer payload = {0};
    struct plan with_view = plan;
    with_view.view = sandbox->view;
    plan_encode(&with_view, &payload);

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
