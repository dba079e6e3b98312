#include "daemon/server/run/prebuilt_key.h"

#include <string.h>

#include "daemon/server/run/run_parts.h"
#include "daemon/server/workspace/default_policy.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/sandbox_parts.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_KEY_BYTES 32768

static void withhold_values(struct strv *env)
{
    for (size_t i = 0; i < env->count; i++) {
        cleanup_free char *name = xmemdup(env->items[i], strcspn(env->items[i], "="));
        /* Init reads these two. */
        if (string_equal(name, "PATH") || string_equal(name, "HOME"))
            continue;
        free(env->items[i]);
        env->items[i] = xasprintf("%s=" VALUE_WITHHELD, name);
    }
}

static void write_key(struct prebuilt_key *key, const struct workspace_spec *wanted, const char *home)
{
    const struct sandbox_spec *spec = &key->spec;
    const char *const texts[] = {wanted->source, home, key->workspace_policy.hash, key->policy.hash, spec->cwd};
    const int64_t numbers[] = {wanted->mode,   wanted->backend,       spec->tty_rows,
                               spec->tty_cols, spec->has_job_control, spec->has_no_input};
    credentials_encode(&key->credentials, &key->bytes);
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        record_put_string(&key->bytes, texts[i]);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        record_put_int(&key->bytes, numbers[i]);
    record_put_strv(&key->bytes, &key->env);
    record_put_strv(&key->bytes, &key->view_variables);
}

struct prebuilt_key *prebuilt_key_of_run(const struct caller *caller, const struct workspace_spec *wanted,
                                         const struct run_spec *run)
{
    CLEANUP(prebuilt_key_release) struct prebuilt_key *key = xcalloc(1, sizeof(*key));
    struct error ignored;
    struct json_object *request = wanted->policy;
    cleanup_json struct json_object *stored = request ? NULL : default_policy_request(wanted->source);
    /* Limits count from the moment when their sandbox is built. */
    if (wanted->name || wanted->branch || wanted->shared_processes ||
        policy_resolve_for_run(request ?: stored, &(struct strv){0}, &key->workspace_policy, &ignored) < 0 ||
        policy_resolve_for_run(request ?: stored, &run->allow_net, &key->policy, &ignored) < 0 ||
        limits_bound_processes(&key->policy.limits))
        return NULL;

    struct sandbox_spec *spec = &key->spec;
    *spec = run_sandbox_spec(run, &key->policy);
    sandbox_environment(wanted->source, spec, &key->env);
    withhold_values(&key->env);
    sandbox_view_variables(spec->policy, spec->inherit_env, spec->env, &key->view_variables);
    spec->id = "prebuilt";
    spec->prebuilt_view_variables = &key->view_variables;
    spec->prebuilt_env = &key->env;
    spec->inherit_env = spec->env = NULL;
    spec->cwd = key->cwd = xstrdup_or_null(run->cwd);
    key->credentials = credentials_copy(caller->credentials);
    write_key(key, wanted, home_choose(wanted->inherit_env, NULL));
    return key->bytes.size <= LIMIT_KEY_BYTES ? TAKE_PTR(key) : NULL;
}

void prebuilt_key_release(struct prebuilt_key **pointer)
{
    cleanup_free struct prebuilt_key *key = TAKE_PTR(*pointer);
    if (!key)
        return;
    buffer_free(&key->bytes);
    credentials_free(&key->credentials);
    policy_free(&key->workspace_policy);
    policy_free(&key->policy);
    strv_free(&key->env);
    strv_free(&key->view_variables);
    free(key->cwd);
    workspace_release(&key->model);
}
