#include "daemon/core/shape.h"

#include <string.h>

#include "backends/policy/visibility.h"
#include "daemon/core/job.h"
#include "daemon/core/run_parts.h"
#include "daemon/core/sandbox_parts.h"
#include "protocol/base/alloc.h"

#define LIMIT_SHAPE_BYTES 32768

static void withhold_values(struct strv *env)
{
    for (size_t i = 0; i < env->count; i++) {
        cleanup_free char *name = xmemdup(env->items[i], strcspn(env->items[i], "="));
        if (variable_shapes_sandbox(name))
            continue;
        free(env->items[i]);
        env->items[i] = xasprintf("%s=" VALUE_WITHHELD, name);
    }
}

static void write_key(struct shape *shape, const struct workspace_wish *wish, const char *home)
{
    const struct sandbox_spec *spec = &shape->spec;
    const char *const texts[] = {wish->source, home, shape->workspace_policy.hash, shape->policy.hash, spec->cwd};
    const int64_t numbers[] = {wish->mode, wish->backend, spec->tty_rows, spec->tty_cols, spec->has_no_input};
    credentials_encode(&shape->credentials, &shape->key);
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        record_put_string(&shape->key, texts[i]);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        record_put_int(&shape->key, numbers[i]);
    record_put_strv(&shape->key, &shape->env);
}

/* Limits count from the moment when their sandbox is built. */
static bool has_limits(const struct policy *policy)
{
    return policy->limits.memory_bytes || policy->limits.processes || policy->limits.cpu_ms;
}

struct shape *shape_of_run(const struct caller *caller, const struct workspace_wish *wish, const struct run_spec *run)
{
    CLEANUP(shape_release) struct shape *shape = xcalloc(1, sizeof(*shape));
    struct error ignored;
    if (wish->name || wish->branch || wish->shared_processes ||
        policy_resolve_for_run(wish->policy, &(struct strv){0}, &shape->workspace_policy, &ignored) < 0 ||
        policy_resolve_for_run(wish->policy, &run->allow_net, &shape->policy, &ignored) < 0 ||
        has_limits(&shape->policy))
        return NULL;

    struct sandbox_spec *spec = &shape->spec;
    *spec = run_sandbox_spec(run, &shape->policy);
    sandbox_environment(wish->source, spec, &shape->env);
    withhold_values(&shape->env);
    spec->id = "standby";
    spec->standby_env = &shape->env;
    spec->inherit_env = spec->env = NULL;
    spec->cwd = shape->cwd = xstrdup_or_null(run->cwd);
    shape->credentials = credentials_copy(caller->credentials);
    write_key(shape, wish, home_choose(caller->user, wish->inherit_env, NULL));
    return shape->key.size <= LIMIT_SHAPE_BYTES ? TAKE_PTR(shape) : NULL;
}

void shape_release(struct shape **pointer)
{
    cleanup_free struct shape *shape = TAKE_PTR(*pointer);
    if (!shape)
        return;
    buffer_free(&shape->key);
    credentials_free(&shape->credentials);
    policy_free(&shape->workspace_policy);
    policy_free(&shape->policy);
    strv_free(&shape->env);
    free(shape->cwd);
}
