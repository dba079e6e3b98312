#include "daemon/server/run/prebuilt_key.h"

#include <string.h>

#include "backends/view/visibility.h"
#include "daemon/server/run/run_parts.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/sandbox_parts.h"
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

static void write_key(struct prebuilt_key *shape, const struct workspace_spec *wanted, const char *home)
{
    const struct sandbox_spec *spec = &shape->spec;
    const char *const texts[] = {wanted->source, home, shape->workspace_policy.hash, shape->policy.hash, spec->cwd};
    const int64_t numbers[] = {wanted->mode, wanted->backend, spec->tty_rows, spec->tty_cols, spec->has_no_input};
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

struct prebuilt_key *prebuilt_key_of_run(const struct caller *caller, const struct workspace_spec *wanted,
                                         const struct run_spec *run)
{
    CLEANUP(prebuilt_key_release) struct prebuilt_key *shape = xcalloc(1, sizeof(*shape));
    struct error ignored;
    if (wanted->name || wanted->branch || wanted->shared_processes ||
        policy_resolve_for_run(wanted->policy, &(struct strv){0}, &shape->workspace_policy, &ignored) < 0 ||
        policy_resolve_for_run(wanted->policy, &run->allow_net, &shape->policy, &ignored) < 0 ||
        has_limits(&shape->policy))
        return NULL;

    struct sandbox_spec *spec = &shape->spec;
    *spec = run_sandbox_spec(run, &shape->policy);
    sandbox_environment(wanted->source, spec, &shape->env);
    withhold_values(&shape->env);
    spec->id = "standby";
    spec->prebuilt_env = &shape->env;
    spec->inherit_env = spec->env = NULL;
    spec->cwd = shape->cwd = xstrdup_or_null(run->cwd);
    shape->credentials = credentials_copy(caller->credentials);
    write_key(shape, wanted, home_choose(caller->user, wanted->inherit_env, NULL));
    return shape->key.size <= LIMIT_SHAPE_BYTES ? TAKE_PTR(shape) : NULL;
}

void prebuilt_key_release(struct prebuilt_key **pointer)
{
    cleanup_free struct prebuilt_key *shape = TAKE_PTR(*pointer);
    if (!shape)
        return;
    buffer_free(&shape->key);
    credentials_free(&shape->credentials);
    policy_free(&shape->workspace_policy);
    policy_free(&shape->policy);
    strv_free(&shape->env);
    free(shape->cwd);
}
