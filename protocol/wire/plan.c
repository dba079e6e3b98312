#include "protocol/wire/plan.h"

void plan_encode(const struct plan *plan, struct buffer *out)
{
    credentials_encode(&plan->credentials, out);
    record_put_int(out, plan->kind);
    record_put_int(out, plan->backend);
    record_put_string(out, plan->run_id);
    record_put_int(out, plan->is_prebuilt);

    record_put_strv(out, &plan->argv);
    record_put_strv(out, &plan->env);
    record_put_string(out, plan->cwd);
    record_put_string(out, plan->home);
    record_put_int(out, plan->tty_rows);
    record_put_int(out, plan->tty_cols);
    record_put_int(out, plan->has_no_input);

    record_put_string(out, plan->store);
    record_put_bytes(out, buffer_string(&plan->staging), plan->staging.size);
    view_encode(&plan->view, out);
    record_put_strv(out, &plan->secret);
    record_put_int(out, plan->joins);
    record_put_int(out, plan->reuses_trees);
    record_put_int(out, plan->shares_processes);
    record_put_int(out, plan->pid_range);

    record_put_int(out, plan->network);
    record_put_int(out, plan->publishes);
    record_put_int(out, plan->limits.memory_bytes);
    record_put_int(out, plan->limits.processes);
    record_put_int(out, plan->limits.cpu_ms);
    record_put_int(out, plan->limits.layer_bytes);
    record_put_string(out, plan->container_image);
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
    bool has_command = plan->is_prebuilt ? plan->kind == PLAN_COMMAND && backend_traits[plan->backend].init_mounts &&
                                               !plan->joins && !plan->reuses_trees
                                         : plan->argv.count > 0 || plan->kind == PLAN_SHELL;
    bool needs_view = plan->kind != PLAN_ESCALATED && backend_traits[plan->backend].confines;
    return has_command && (!plan->store || plan->store[0] == '/') && all_absolute(&plan->secret) &&
           (!needs_view || view_home(&plan->view));
}

int plan_decode(struct record *record, struct plan *out, struct error *err)
{
    credentials_decode(record, &out->credentials);
    out->kind = (enum plan_kind)record_get_range(record, PLAN_COMMAND, PLAN_ESCALATED);
    out->backend = (enum backend_id)record_get_range(record, 0, BACKEND_COUNT - 1);
    out->run_id = record_get_string(record);
    out->is_prebuilt = record_get_range(record, 0, 1);

    record_get_strv(record, &out->argv);
    record_get_strv(record, &out->env);
    out->cwd = record_get_string(record);
    out->home = record_get_string(record);
    out->tty_rows = record_get_range(record, 0, UINT16_MAX);
    out->tty_cols = record_get_range(record, 0, UINT16_MAX);
    out->has_no_input = record_get_range(record, 0, 1);

    out->store = record_get_string(record);
    size_t staging_size = 0;
    const char *staging = record_get_bytes(record, &staging_size);
    buffer_append(&out->staging, staging, staging_size);
    view_decode(record, &out->view);
    record_get_strv(record, &out->secret);
    out->joins = record_get_range(record, 0, 1);
    out->reuses_trees = record_get_range(record, 0, 1);
    out->shares_processes = record_get_range(record, 0, 1);
    out->pid_range = record_get_range(record, 0, PID_RANGES);

    out->network = (enum network_mode)record_get_range(record, NETWORK_NONE, NETWORK_HOST);
    out->publishes = record_get_range(record, 0, 1);
    out->limits.memory_bytes = record_get_range(record, 0, INT64_MAX);
    out->limits.processes = record_get_range(record, 0, INT64_MAX);
    out->limits.cpu_ms = record_get_range(record, 0, INT64_MAX);
    out->limits.layer_bytes = record_get_range(record, 0, INT64_MAX);
    out->container_image = record_get_string(record);

    if (record_end(record) < 0 || !plan_is_sound(out))
        return error_raise(err, ERROR_INTERNAL, "the plan of the sandbox is malformed");
    return 0;
}

void late_command_encode(enum plan_kind kind, const struct strv *argv, const struct strv *env, struct buffer *out)
{
    record_put_int(out, kind);
    record_put_strv(out, argv);
    record_put_strv(out, env);
}

int late_command_decode(struct record *record, struct plan *plan, struct strv *out_env)
{
    plan->kind = (enum plan_kind)record_get_range(record, PLAN_COMMAND, PLAN_SCRIPT);
    record_get_strv(record, &plan->argv);
    record_get_strv(record, out_env);
    return plan->argv.count == 0 ? -EBADMSG : record_end(record);
}

void plan_free(struct plan *plan)
{
    credentials_free(&plan->credentials);
    free(plan->run_id);
    strv_free(&plan->argv);
    strv_free(&plan->env);
    free(plan->cwd);
    free(plan->home);
    free(plan->store);
    buffer_free(&plan->staging);
    strv_free(&plan->secret);
    view_free(&plan->view);
    free(plan->container_image);
    *plan = (struct plan){0};
}
