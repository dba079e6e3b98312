#include "protocol/wire/plan.h"

static void pass_plan(struct pass pass, struct plan *plan)
{
    pass_credentials(pass, &plan->credentials);
    PASS_RANGE(pass, &plan->kind, PLAN_COMMAND, PLAN_ESCALATED);
    PASS_RANGE(pass, &plan->backend, 0, BACKEND_COUNT - 1);
    pass_string(pass, &plan->run_id);
    PASS_BOOL(pass, &plan->is_traced);
    PASS_BOOL(pass, &plan->is_prebuilt);

    pass_strv(pass, &plan->argv);
    pass_strv(pass, &plan->env);
    pass_string(pass, &plan->cwd);
    pass_string(pass, &plan->home);
    PASS_RANGE(pass, &plan->tty_rows, 0, UINT16_MAX);
    PASS_RANGE(pass, &plan->tty_cols, 0, UINT16_MAX);
    PASS_BOOL(pass, &plan->has_job_control);
    PASS_BOOL(pass, &plan->has_no_input);
    pass_attributes(pass, &plan->attributes);

    pass_string(pass, &plan->store);
    pass_bytes(pass, &plan->staging);
    pass_view(pass, &plan->view);
    pass_strv(pass, &plan->secret);
    PASS_BOOL(pass, &plan->joins);
    PASS_BOOL(pass, &plan->reuses_trees);
    PASS_BOOL(pass, &plan->shares_processes);
    PASS_RANGE(pass, &plan->pid_range, 0, PID_RANGES);

    PASS_RANGE(pass, &plan->network, NETWORK_NONE, NETWORK_HOST);
    PASS_BOOL(pass, &plan->publishes);
    PASS_BOOL(pass, &plan->nested);
    PASS_BOOL(pass, &plan->ssh_agent);
    PASS_COUNT(pass, &plan->limits.memory_bytes);
    PASS_COUNT(pass, &plan->limits.processes);
    PASS_COUNT(pass, &plan->limits.cpu_ms);
    PASS_COUNT(pass, &plan->limits.layer_bytes);
    pass_string(pass, &plan->container_image);
}

void plan_encode(const struct plan *plan, struct buffer *out)
{
    pass_plan(PASS_WRITE(out), (struct plan *)plan);
}

static bool all_absolute(const struct strv *paths)
{
    STRV_EACH (path, paths)
        if (path[0] != '/')
            return false;
    return true;
}

static bool plan_is_sound(const struct plan *plan)
{
    bool has_command = plan->is_prebuilt
                           ? plan->kind == PLAN_COMMAND && backend_traits[plan->backend].init_mounts && !plan->joins &&
                                 !plan->reuses_trees
                           : plan->argv.count > 0 || plan->kind == PLAN_SHELL || plan->kind == PLAN_FILE_CALL;
    bool needs_view = plan->kind != PLAN_ESCALATED && backend_traits[plan->backend].confines;
    return has_command && (!plan->store || plan->store[0] == '/') && all_absolute(&plan->secret) &&
           (!needs_view || view_home(&plan->view));
}

int plan_decode(struct record *record, struct plan *out, struct error *err)
{
    pass_plan(PASS_READ(record), out);
    if (record_end(record) < 0 || !plan_is_sound(out))
        return error_raise(err, ERROR_INTERNAL, "the plan of the sandbox is malformed");
    return 0;
}

void late_command_encode(enum plan_kind kind, const struct strv *argv, const struct strv *env,
                         const struct attributes *attributes, struct buffer *out)
{
    record_put_int(out, kind);
    record_put_strv(out, argv);
    record_put_strv(out, env);
    pass_attributes(PASS_WRITE(out), (struct attributes *)attributes);
}

int late_command_decode(struct record *record, struct plan *plan, struct strv *out_env)
{
    plan->kind = (enum plan_kind)record_get_range(record, PLAN_COMMAND, PLAN_SCRIPT);
    record_get_strv(record, &plan->argv);
    record_get_strv(record, out_env);
    pass_attributes(PASS_READ(record), &plan->attributes);
    return plan->argv.count == 0 ? -EBADMSG : record_end(record);
}

void plan_free(struct plan *plan)
{
    pass_plan(PASS_FREE, plan);
    *plan = (struct plan){0};
}
