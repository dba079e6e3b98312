#include "daemon/server/run/replay.h"

#include <inttypes.h>

#include "daemon/server/run/replay_policy.h"
#include "daemon/server/service/admission.h"
#include "daemon/server/workspace/default_policy.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/lifecycle.h"
#include "daemon/server/workspace/sandbox_parts.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/policy/json/policy_json.h"

/* A replay may take this many times as long as its run, and some more unless the run was cut short. */
#define SLOWDOWN 3
#define SPARE_MS 10000
#define SPARE_AFTER_STOP_MS 1000
#define LONGEST_DEFAULT_MS (300L * 1000)
#define REMOVAL_PATIENCE_MS 10000

#define HINT_TRACE "run the command again with --trace (trace), which names the same paths while it runs"

struct replay {
    const struct caller *caller;
    const struct run *original;
    struct json_object *audit;
    struct json_object *recipe;   /* NULL for a run that has none */
    struct workspace *parent;     /* NULL if the replay starts from the source */
    struct workspace model;       /* only its place, mode and backend */
    struct policy policy;         /* the original's */
    struct json_object *warnings; /* borrowed */
};

static void replay_free(struct replay *replay)
{
    json_object_put(replay->audit);
    json_object_put(replay->recipe);
    workspace_release(&replay->parent);
    free(replay->model.source);
    free(replay->model.home);
    policy_free(&replay->policy);
}

char *replay_recipe_of(const struct run *run)
{
    cleanup_json struct json_object *recipe = json_new_object();
    cleanup_free char *cwd = json_get_path(run->record, "cwd");
    json_set(recipe, "policy", json_new_verbatim(run->policy.text));
    json_set_optional(recipe, "home", run->workspace->home);
    json_set_optional(recipe, "cwd", cwd);
    json_set_bool(recipe, "one_shot", run->spec.owns_workspace);
    if (run->spec.command && run->spec.argv.count > 0)
        json_set_strv(recipe, "argv", &run->spec.argv);
    return json_to_text(recipe);
}

static void warn(const struct replay *replay, const char *text)
{
    json_append(replay->warnings, json_new_text(text));
}

static int check_harmless(const struct replay *replay, struct error *err)
{
    const char *id = replay->original->id;
    if (json_get(replay->audit, "escalation")) {
        error_raise(err, ERROR_UNAVAILABLE, "run %s asked to run unconfined, so a replay would not be harmless", id);
        return error_hint(err, "run the command with --trace (trace) in place of --escalate");
    }
    if (replay->model.backend == BACKEND_HOST || replay->model.mode == MODE_DIRECT) {
        error_raise(err, ERROR_UNAVAILABLE, "run %s had %s, where a replay would not be harmless", id,
                    replay->model.backend == BACKEND_HOST ? "backend host" : "mode direct");
        return error_hint(err, HINT_TRACE);
    }
    if (replay->model.backend == BACKEND_AUTO || replay->model.mode == MODE_AUTO || !replay->model.source)
        return error_raise(err, ERROR_IO, "the database is damaged: the record of run %s is malformed", id);
    return service_check_source(replay->model.source, err);
}

/* Without a recipe, the policy is known only if the workspace or the default still has it. */
static int find_policy(struct replay *replay, struct error *err)
{
    if (json_get(replay->recipe, "policy"))
        return policy_resolve(json_get(replay->recipe, "policy"), NULL, &replay->policy, err);
    int r = replay->parent ? workspace_stored_policy(replay->parent, &replay->policy, err)
                           : default_policy_resolve(replay->model.source, &replay->policy, err);
    if (r < 0 || json_string_is(replay->audit, "policy_hash", replay->policy.hash))
        return r;
    error_raise(err, ERROR_UNAVAILABLE, "the policy of run %s was not kept", replay->original->id);
    return error_hint(err, HINT_TRACE);
}

/* Not workspace_find(), which would count as a use of the workspace. */
static struct workspace *find_parent(const char *id)
{
    LIST_EACH (struct workspace, workspace, &user.workspaces, link)
        if (workspace->state == WORKSPACE_READY && string_equal(workspace->id, id))
            return workspace_ref(workspace);
    return NULL;
}

static int prepare(struct replay *replay, struct error *err)
{
    const struct run *original = replay->original;
    replay->audit = json_parse_object(original->audit);
    replay->recipe = original->recipe ? json_parse_object(original->recipe) : NULL;
    replay->model.source = json_get_path(original->record, "source");
    replay->model.home = json_get_path(replay->recipe, "home");
    replay->model.mode = (enum stage_mode)MAX(names_find(stage_mode_names, json_get_string(replay->audit, "mode")), 0);
    replay->model.backend =
        (enum backend_id)MAX(names_find(backend_names, json_get_string(replay->audit, "backend")), 0);
    if (!json_get_bool(replay->recipe, "one_shot"))
        replay->parent = find_parent(json_get_string(original->record, "workspace"));
    return check_harmless(replay, err) ?: find_policy(replay, err);
}

/* Returns whether the object has a list `argv`. */
static bool read_argv(struct json_object *object, struct strv *out)
{
    struct json_object *exact = json_get(object, "argv_base64");
    JSON_EACH (item, exact ?: json_get(object, "argv")) {
        const char *text = json_object_get_string(item) ?: "";
        cleanup_buffer struct buffer bytes = {0};
        strv_add(out, exact && base64_decode(&bytes, text, strlen(text)) == 0 ? buffer_string(&bytes) : text);
    }
    return out->count > 0;
}

static int64_t default_timeout_ms(struct json_object *record)
{
    bool was_stopped = !json_string_is(record, "status", "exited") && !json_string_is(record, "status", "running");
    int64_t duration_ms = MIN(json_get_int(record, "duration_ms", 0), LONGEST_DEFAULT_MS);
    return MIN(SLOWDOWN * duration_ms + (was_stopped ? SPARE_AFTER_STOP_MS : SPARE_MS), LONGEST_DEFAULT_MS);
}

static struct run_spec describe_replay(const struct replay *replay, struct replay_request *request)
{
    struct json_object *record = replay->original->record;
    struct run_spec spec = {
        .command = json_get_path(record, "command"),
        .cwd = json_get_path(replay->recipe ?: record, "cwd"),
        .inherit_env = request->inherit_env,
        .env = request->env,
        .attributes = request->attributes,
        .timeout_ms = request->timeout_ms ?: default_timeout_ms(record),
        .on_exit = ON_EXIT_DISCARD,
        .is_traced = true,
        .is_replay = true,
        .owns_workspace = true,
        .holds_place = true,
        .requested_us = monotonic_us(),
    };
    request->inherit_env = request->env = (struct strv){0};
    if (!read_argv(replay->recipe, &spec.argv))
        read_argv(record, &spec.argv);
    return spec;
}

static int make_scratch(struct replay *replay, struct workspace **ret, struct error *err)
{
    cleanup_policy struct policy harmless = {0};
    int r = replay_policy_make(&replay->policy, &harmless, err);
    if (r < 0)
        return r;
    if (replay->parent)
        return workspace_fork_scratch(replay->caller, replay->parent, replay->original->id, &harmless, ret, err);
    if (!json_get_bool(replay->recipe, "one_shot"))
        warn(replay, "the run's workspace is gone, so the replay began with the source as it is now");
    return workspace_create_scratch(replay->caller, &replay->model, &harmless, ret, err);
}

/* The run's own task removes the workspace, whatever becomes of this one. */
static int await_replay(struct run *run, struct error *err)
{
    if (!run_await_end(run, NEVER)) {
        run_stop(run, STATUS_CANCELLED);
        return error_raise(err, ERROR_IO, "the request was cancelled during the replay");
    }
    int64_t deadline = monotonic_ms() + REMOVAL_PATIENCE_MS;
    while (run->workspace->state != WORKSPACE_GONE && !task_is_interrupted() &&
           condition_wait(&run->workspace->changed, deadline)) {
    }
    if (run->failure.code == 0)
        return 0;
    *err = run->failure;
    if (err->kind == ERROR_UNAVAILABLE)
        error_hint(err, HINT_TRACE);
    error_prefix(err, "cannot replay the run");
    return error_negative(err->code);
}

static bool has_denial(struct json_object *denials, struct json_object *denial)
{
    JSON_EACH (known, denials)
        if (json_object_equal(json_get(known, "kind"), json_get(denial, "kind")) &&
            json_object_equal(json_get(known, "target"), json_get(denial, "target")) &&
            json_object_equal(json_get(known, "target_base64"), json_get(denial, "target_base64")))
            return true;
    return false;
}

static void add_denials(const struct replay *replay, const struct run *run, const struct strv *view_variables,
                        struct json_object *denials)
{
    const struct replay_place place = {replay->caller, replay->model.source, run->workspace->home, view_variables};
    bool was_hindered = false;
    JSON_EACH (denial, json_get(run->record, "denials")) {
        /* The replay's size and speed are not the run's. */
        if (has_denial(denials, denial) || json_string_is(denial, "kind", "limit"))
            continue;
        if (replay_policy_caused(&replay->policy, &place, denial))
            was_hindered = true;
        else
            json_append(denials, json_object_get(denial));
    }
    if (was_hindered)
        warn(replay, "the replay lacked a host or a grant that the run had, so it may have stopped earlier; "
                     "--trace names what the run itself looks for");
}

static void describe_ending(const struct replay *replay, const struct run *run, struct json_object *out)
{
    static const char *const shown[] = {"status", "exit_code", "signal", "duration_ms"};
    struct json_object *ending = json_set_object(out, "replay");
    for (size_t i = 0; i < ARRAY_SIZE(shown); i++)
        json_set(ending, shown[i], json_object_get(json_get(run->record, shown[i])));

    JSON_EACH (warning, json_get(run->record, "warnings")) {
        bool is_known = false;
        JSON_EACH (known, json_get(replay->original->record, "warnings"))
            is_known |= json_object_equal(known, warning) != 0;
        if (!is_known)
            json_append(replay->warnings, json_object_get(warning));
    }
    if (run->status == STATUS_TIMED_OUT) {
        cleanup_free char *text =
            xasprintf("the replay was ended after %" PRId64 " ms; --timeout (timeout_ms) gives it "
                      "longer",
                      run->spec.timeout_ms);
        warn(replay, text);
    }
}

static bool was_refused(const struct run *run)
{
    JSON_EACH (denial, json_get(run->record, "denials"))
        if (json_string_is(denial, "kind", "command"))
            return true;
    return false;
}

static int run_replay(struct replay *replay, struct replay_request *request, struct json_object *out, struct error *err)
{
    int r = admission_enter(err);
    if (r < 0)
        return r;
    cleanup_workspace struct workspace *scratch = NULL;
    r = make_scratch(replay, &scratch, err);
    if (r != 0) {
        admission_leave();
        return r;
    }

    /* The run forgets its variables once it has started. */
    const struct strv *inherited = request->inherit_env.count > 0 ? &request->inherit_env : &scratch->inherit_env;
    cleanup_strv struct strv view_variables = {0};
    sandbox_view_variables(&replay->policy, inherited, &request->env, &view_variables);
    char *home = xstrdup_or_null(home_choose(inherited, scratch->home));
    free(scratch->home);
    scratch->home = home;

    struct run_spec spec = describe_replay(replay, request);
    cleanup_run struct run *run = run_start(replay->caller, scratch, &spec, &run_command_driver, NULL);
    r = await_replay(run, err);
    if (r < 0)
        return r;
    add_denials(replay, run, &view_variables, json_get(out, "denials"));
    describe_ending(replay, run, out);
    return 0;
}

int run_explain(const struct caller *caller, const struct run *original, struct replay_request *request,
                struct json_object *out, struct error *err)
{
    CLEANUP(replay_free) struct replay replay = {caller, original, .warnings = json_set_array(out, "warnings")};
    int r = prepare(&replay, err);
    if (r < 0)
        return r;

    json_set_string(out, "run", original->id);
    json_extend(json_set_array(out, "denials"), json_get(original->record, "denials"));
    json_set(out, "replay", NULL);
    /* A command that never started has looked for nothing. */
    return was_refused(original) ? 0 : run_replay(&replay, request, out, err);
}
