#include "daemon/server/workspace/lifecycle.h"

#include <inttypes.h>
#include <uv.h>

#include "daemon/server/ipc/launcher.h"
#include "daemon/server/workspace/default_policy.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/layer_sync.h"
#include "daemon/server/workspace/mount.h"
#include "daemon/server/workspace/pids.h"
#include "daemon/server/workspace/policy_compare.h"
#include "daemon/server/workspace/session.h"
#include "daemon/server/workspace/workspace_ops.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"
#include "protocol/policy/json/policy_json.h"

/* Without layer_bytes, a layer in memory may take this share of it. */
#define MEMORY_STORE_SHARE 4

static int check_name(const char *name, struct error *err)
{
    cleanup_free char *escaped = text_escaped(name);
    if (!name[0] || strlen(name) > LIMIT_NAME_BYTES || strcmp(escaped, name) != 0)
        return error_raise(err, ERROR_INVALID_PARAMS, "params.name must have 1 to %d bytes and no control characters",
                           LIMIT_NAME_BYTES);
    return 0;
}

static int choose(enum backend_id backend, enum stage_mode mode, const struct policy *policy,
                  const char *overlay_obstacle, struct choice *ret, struct error *err)
{
    struct choice_request request = {
        .features = &service.features,
        .backend = backend,
        .mode = mode,
        .policy = policy,
        .allowed_backends = service.config.allowed_backends,
        .overlay_obstacle = overlay_obstacle,
    };
    return choice_make(&request, ret, err);
}

static int resolve_or_default(struct json_object *request, const char *source, struct policy *ret, struct error *err)
{
    return request ? policy_resolve(request, service.config.ceiling, ret, err)
                   : default_policy_resolve(source, ret, err);
}

static enum policy_choice choice_of(const struct json_object *request)
{
    return request ? POLICY_WAS_NAMED : POLICY_FOLLOWS_DEFAULT;
}

int workspace_check_policy(const struct workspace *workspace, struct json_object *request, struct policy *ret,
                           struct error *err)
{
    int r = workspace_check_ready(workspace, err);
    if (r == 0)
        r = resolve_or_default(request, workspace->source, ret, err);
    if (r < 0 || string_equal(ret->text, workspace->policy_text))
        return r;
    return choose(workspace->backend, workspace->mode, ret, NULL, &(struct choice){0}, err);
}

bool workspace_take_policy(struct workspace *workspace, struct json_object *request, const struct policy *policy)
{
    bool was_chosen_otherwise = workspace->policy_choice != choice_of(request);
    workspace->policy_choice = choice_of(request);
    return workspace_replace_policy(workspace, policy) || was_chosen_otherwise;
}

int workspace_set_policy(struct workspace *workspace, struct json_object *request, struct error *err)
{
    cleanup_policy struct policy policy = {0};
    int r = workspace_check_policy(workspace, request, &policy, err);
    if (r < 0)
        return r;
    free(workspace->earlier_policy_text);
    workspace->earlier_policy_text =
        workspace->policy_choice == POLICY_FOLLOWS_DEFAULT ? NULL : xstrdup(workspace->policy_text);
    return workspace_take_policy(workspace, request, &policy) ? workspace_save(workspace, DB_COMMITTED, err) : 0;
}

/* policy_tighter_key() leaves out the keys that do not concern live processes. */
static bool only_allows_more(const struct policy *policy, const struct policy *than, enum backend_id backend)
{
    return !policy_tighter_key(than, policy, backend) && strv_equal(&policy->commands_allow, &than->commands_allow) &&
           strv_equal(&policy->commands_deny, &than->commands_deny) && strv_equal(&policy->sensitive, &than->sensitive);
}

void workspace_withdraw_policy(struct workspace *workspace, struct json_object *request, enum error_kind cause)
{
    const char *text = workspace->earlier_policy_text;
    cleanup_json struct json_object *earlier_request = text ? json_parse_object(text) : NULL;
    cleanup_policy struct policy failed = {0};
    cleanup_policy struct policy earlier = {0};
    struct error ignored;
    if (workspace_check_policy(workspace, request, &failed, &ignored) == 0 &&
        workspace_check_policy(workspace, earlier_request, &earlier, &ignored) == 0 &&
        string_equal(failed.text, workspace->policy_text) &&
        (cause == ERROR_BUSY || !strv_equal(&failed.devices, &earlier.devices)) &&
        only_allows_more(&failed, &earlier, workspace->backend))
        (void)workspace_set_policy(workspace, earlier_request, &ignored);
}

static int check_room(struct error *err)
{
    int64_t count = (int64_t)user.workspaces.count;
    if (count >= service.config.quota.workspaces)
        LIST_EACH (struct workspace, workspace, &user.workspaces, link)
            count -= workspace->is_scratch;
    if (count < service.config.quota.workspaces)
        return 0;
    error_raise(err, ERROR_LIMIT_EXCEEDED, "you have %" PRId64 " workspaces, which is the quota",
                service.config.quota.workspaces);
    return error_hint(err, "apply or discard some ('sbxctl ls'), or run 'sbxctl gc'");
}

static int make_memory_store(struct workspace *workspace, const struct policy *policy, struct error *err)
{
    int64_t size = (int64_t)(uv_get_total_memory() / MEMORY_STORE_SHARE);
    if (policy->limits.layer_bytes != NO_LIMIT)
        size = MIN(size, policy->limits.layer_bytes);
    if (service.config.quota.disk_bytes > 0)
        size = MIN(size, service.config.quota.disk_bytes);

    cleanup_buffer struct buffer payload = {0};
    credentials_encode(&workspace->credentials, &payload);
    record_put_int(&payload, size);
    cleanup_message struct message answer = {0};
    int r = launcher_call(LAUNCH_MEMORY_STORE, &payload, NULL, &answer, err);
    if (r < 0)
        return r;
    if (answer.fds.count == 0)
        return error_raise(err, ERROR_INTERNAL, "the launcher made no memory store");

    workspace->memory = xmalloc(sizeof(*workspace->memory));
    *workspace->memory = (struct memory_store){.references = 1, .root_fd = TAKE_FD(answer.fds.fds[0])};
    for (size_t i = 1; i < answer.fds.count; i++)
        fd_list_add(&workspace->memory->handle, TAKE_FD(answer.fds.fds[i]));
    return 0;
}

static int stage(const struct caller *caller, struct workspace *workspace, const struct workspace_spec *wanted,
                 const struct policy *policy, struct error *err)
{
    int r = workspace->mode == MODE_TMPFS ? make_memory_store(workspace, policy, err) : 0;
    if (r < 0)
        return r;

    struct job_order order = {JOB_STAGE_CREATE,
                              {.create = {wanted->branch, MAX(wanted->timeout_ms, 0)}},
                              .hooks = {caller, .interruptible = true}};
    cleanup_job_reply struct job_reply reply = {0};
    r = workspace_job(workspace, &order, &reply, err);
    strv_extend(&workspace->warnings, &reply.warnings);
    return r;
}

/* Ends the creation of a workspace, which holds its place on the list meanwhile, with the given result. */
static int conclude(struct workspace *workspace, int result, enum workspace_state state, struct workspace **ret)
{
    if (result < 0) {
        workspace_remove_later(workspace);
        return result;
    }
    workspace_set_state(workspace, state);
    *ret = workspace_ref(workspace);
    return 0;
}

/* In the place, and with the mode and the backend, of `model`. */
static struct workspace *new_like(const struct caller *caller, const struct workspace *model, const char *policy_text)
{
    struct workspace *workspace = workspace_new(caller->credentials);
    workspace->source = xstrdup(model->source);
    workspace->home = xstrdup_or_null(model->home);
    workspace->mode = model->mode;
    workspace->backend = model->backend;
    workspace->policy_text = xstrdup(policy_text);
    return workspace;
}

int workspace_create_prebuilt(const struct caller *caller, const struct workspace *model, const struct policy *policy,
                              struct workspace **ret, struct error *err)
{
    cleanup_workspace struct workspace *workspace = new_like(caller, model, policy->text);
    workspace_set_state(workspace, WORKSPACE_PREBUILT);
    return conclude(workspace, stage(caller, workspace, &(struct workspace_spec){0}, policy, err), WORKSPACE_PREBUILT,
                    ret);
}

bool workspace_enlist(struct workspace *workspace, const struct workspace_spec *wanted)
{
    struct error ignored;
    if (check_room(&ignored) < 0)
        return false;
    workspace->created_at = workspace->used_at = realtime_ms();
    workspace->policy_choice = choice_of(wanted->policy);
    workspace_update_default(workspace);
    workspace_set_state(workspace, WORKSPACE_READY);
    return true;
}

static int create(const struct caller *caller, const struct workspace_spec *wanted, const struct job_reply *found,
                  const char *home, struct workspace **ret, struct error *err)
{
    cleanup_policy struct policy policy = {0};
    struct choice choice = {0};
    int r = check_room(err);
    if (r == 0)
        r = resolve_or_default(wanted->policy, found->source.path, &policy, err);
    if (r == 0)
        r = choose(wanted->backend, wanted->mode, &policy, found->source.overlay_obstacle, &choice, err);
    if (r == 0 && wanted->branch && choice.mode != MODE_WORKTREE)
        r = error_raise(err, ERROR_INVALID_PARAMS, "params.branch needs mode worktree");
    if (r == 0 && wanted->shared_processes)
        r = pids_check_sharing(choice.backend, err);
    if (r < 0)
        return r;

    struct workspace model = {
        .source = found->source.path, .home = (char *)home, .mode = choice.mode, .backend = choice.backend};
    cleanup_workspace struct workspace *workspace = new_like(caller, &model, policy.text);
    workspace->name = xstrdup_or_null(wanted->name);
    workspace->policy_choice = choice_of(wanted->policy);
    workspace->shares_processes = wanted->shared_processes;
    workspace_set_state(workspace, WORKSPACE_CREATING);
    return conclude(workspace, stage(caller, workspace, wanted, &policy, err), WORKSPACE_READY, ret);
}

static bool has_other_pair(const struct workspace *workspace, const struct workspace_spec *wanted)
{
    return (wanted->mode != MODE_AUTO && wanted->mode != workspace->mode) ||
           (wanted->backend != BACKEND_AUTO && wanted->backend != workspace->backend);
}

/* Whether a new workspace would serve the request differently, in a way that this one cannot be changed to. */
static bool is_unsuitable(const struct workspace *workspace, const struct workspace_spec *wanted)
{
    return workspace->state == WORKSPACE_LOST || has_other_pair(workspace, wanted) ||
           (wanted->branch && workspace->mode != MODE_WORKTREE);
}

static int refuse_unsuitable(const struct workspace *workspace, struct error *err)
{
    int r = workspace_check_ready(workspace, err);
    if (r < 0)
        return r;
    error_raise(err, ERROR_CONFLICT, "workspace '%s' of %s has mode %s and backend %s, and holds %s", workspace->name,
                workspace->source, stage_mode_names[workspace->mode], backend_names[workspace->backend],
                workspace->pending ? "pending changes" : "live runs");
    return error_hint(err, "apply or discard it first, or use another workspace (--new, -w NAME)");
}

/* ERROR_BUSY if it was off and anything but an idle shell is alive. */
static int share_processes(const struct caller *caller, struct workspace *workspace, struct error *err)
{
    if (workspace->shares_processes)
        return 0;
    int r = pids_check_sharing(workspace->backend, err);
    if (r < 0)
        return r;
    r = session_lock_quiet(workspace, caller->details, err);
    /* Another request may have done it meanwhile, and started a run. */
    if (r < 0)
        return workspace->shares_processes ? 0 : error_prefix(err, "cannot turn shared_processes on");
    workspace->shares_processes = true;
    workspace_unlock(workspace);
    return workspace_save(workspace, DB_COMMITTED, err);
}

static int reuse(const struct caller *caller, struct workspace *workspace, const struct workspace_spec *wanted,
                 struct workspace **ret, struct error *err)
{
    workspace_touch(workspace, caller);
    cleanup_workspace struct workspace *held = workspace_ref(workspace);
    int r = wanted->shared_processes ? share_processes(caller, workspace, err) : 0;
    if (r == 0 && (wanted->policy || wanted->default_policy))
        r = workspace_set_policy(workspace, wanted->policy, err);
    /* The ceiling may be another by now. */
    workspace_update_default(workspace);
    if (r == 0)
        *ret = TAKE_PTR(held);
    return r;
}

/* Makes the new workspace before it lets go of the old, so that a refusal changes nothing. */
static int replace(const struct caller *caller, struct workspace *workspace, const struct workspace_spec *wanted,
                   const struct job_reply *found, const char *home, struct workspace **ret, struct error *err)
{
    cleanup_workspace struct workspace *old = workspace_ref(workspace);
    LOCK_HOLD(&old->lock);
    int r = 0;
    if (old->pending || old->session) {
        r = refuse_unsuitable(old, err);
    } else {
        /* The policy stays with the name, unless the request has its own. */
        bool keeps_policy = old->policy_choice == POLICY_WAS_NAMED && !wanted->default_policy;
        cleanup_json struct json_object *policy = keeps_policy ? json_parse_object(old->policy_text) : NULL;
        struct workspace_spec full_spec = *wanted;
        full_spec.policy = wanted->policy ?: policy;
        old->is_being_replaced = true;
        r = create(caller, &full_spec, found, home, ret, err);
        old->is_being_replaced = false;
        condition_broadcast(&old->changed);
        /* So does the sharing of processes, where the new backend has it. */
        if (r == 0 && old->shares_processes && pids_check_sharing((*ret)->backend, &(struct error){0}) == 0)
            (*ret)->shares_processes = true;
        if (r == 0)
            workspace_remove_later(old);
    }
    return r;
}

static struct workspace *await_named(const char *source, const char *name)
{
    struct workspace *workspace = NULL;
    while (name && (workspace = workspace_named(source, name)) &&
           (workspace->state == WORKSPACE_CREATING || workspace->is_being_replaced)) {
        cleanup_workspace struct workspace *held = workspace_ref(workspace);
        condition_wait(&held->changed, NEVER);
    }
    return workspace;
}

int workspace_obtain(const struct caller *caller, const struct workspace_spec *wanted, struct workspace **ret,
                     struct error *err)
{
    cleanup_job_reply struct job_reply found = {0};
    const char *home = home_choose(wanted->inherit_env, NULL);
    int r = wanted->name ? check_name(wanted->name, err) : 0;
    if (r == 0)
        r = source_examine(caller, wanted->source, home, &found, err);
    if (r == 0)
        r = service_check_source(found.source.path, err);
    if (r < 0)
        return r;

    for (;;) {
        struct workspace *existing = await_named(found.source.path, wanted->name);
        if (!existing)
            return create(caller, wanted, &found, home, ret, err);
        if (!is_unsuitable(existing, wanted))
            return reuse(caller, existing, wanted, ret, err);
        if (existing->pending || existing->session || lock_is_free(&existing->lock))
            return replace(caller, existing, wanted, &found, home, ret, err);

        /* Somebody is at work in it: see what they leave. */
        cleanup_workspace struct workspace *held = workspace_ref(existing);
        lock_acquire(&held->lock);
        lock_release(&held->lock);
    }
}

int workspace_obtain_by_id(const struct caller *caller, const char *id, const struct workspace_spec *wanted,
                           struct workspace **ret, struct error *err)
{
    cleanup_workspace struct workspace *workspace = NULL;
    int r = workspace_find(caller, id, &workspace, err);
    if (r == 0)
        r = workspace_check_ready(workspace, err);
    if (r != 0)
        return r;
    if (has_other_pair(workspace, wanted))
        return error_raise(err, ERROR_CONFLICT, "workspace %s has mode %s and backend %s, which cannot change",
                           workspace->id, stage_mode_names[workspace->mode], backend_names[workspace->backend]);
    return reuse(caller, workspace, wanted, ret, err);
}

static struct workspace *new_child(const struct caller *caller, struct workspace *parent, const char *policy_text)
{
    struct workspace *child = new_like(caller, parent, policy_text);
    child->pending = parent->pending;
    child->memory = parent->memory;
    if (child->memory)
        child->memory->references++;
    workspace_set_environment(child, &parent->inherit_env);
    workspace_set_state(child, WORKSPACE_CREATING);
    return child;
}

int workspace_fork(const struct caller *caller, struct workspace *parent, const char *checkpoint, const char *name,
                   bool keeps_home, struct workspace **ret, struct error *err)
{
    int r = name ? check_name(name, err) : 0;
    if (r == 0)
        r = workspace_lock_to(JOB_STAGE_FORK, caller, parent, err);
    if (r < 0)
        return r;
    LOCK_KEEP(&parent->lock);
    if (name && workspace_named(parent->source, name))
        return error_raise(err, ERROR_CONFLICT, "%s already has a workspace named '%s'", parent->source, name);
    r = check_room(err) ?: workspace_check_environment_room(err);
    if (r < 0)
        return r;

    cleanup_workspace struct workspace *child = new_child(caller, parent, parent->policy_text);
    child->name = xstrdup_or_null(name);
    child->policy_choice = parent->policy_choice;
    child->shares_processes = parent->shares_processes;

    struct job_order order = {JOB_STAGE_FORK, {.fork = {child->id, checkpoint, keeps_home}}, .hooks.caller = caller};
    r = conclude(child, workspace_job(parent, &order, NULL, err), WORKSPACE_READY, ret);

    /* A fork writes to both, and neither may ever run again. */
    layer_sync_schedule(parent, SYNC_AFTER_CALL);
    if (r == 0)
        layer_sync_schedule(child, SYNC_AFTER_CALL);
    return r;
}

/* The row comes before the layers, so that no crash can leave them behind. */
static int save_as_scratch(struct workspace *workspace, struct error *err)
{
    workspace->is_scratch = true;
    return workspace_save(workspace, DB_DURABLE, err);
}

int workspace_create_scratch(const struct caller *caller, const struct workspace *model, const struct policy *policy,
                             struct workspace **ret, struct error *err)
{
    cleanup_workspace struct workspace *workspace = new_like(caller, model, policy->text);
    workspace_set_state(workspace, WORKSPACE_CREATING);
    int r = save_as_scratch(workspace, err) ?: stage(caller, workspace, &(struct workspace_spec){0}, policy, err);
    return conclude(workspace, r, WORKSPACE_READY, ret);
}

int workspace_fork_scratch(const struct caller *caller, struct workspace *parent, const char *run,
                           const struct policy *policy, struct workspace **ret, struct error *err)
{
    int r = workspace_lock_to(JOB_STAGE_FORK, caller, parent, err);
    if (r < 0)
        return r;
    LOCK_KEEP(&parent->lock);
    cleanup_workspace struct workspace *child = new_child(caller, parent, policy->text);
    struct job_order order = {
        JOB_STAGE_FORK, {.fork = {child->id, run, .keeps_home = true, .is_before = true}}, .hooks.caller = caller};
    cleanup_job_reply struct job_reply reply = {0};
    r = save_as_scratch(child, err) ?: workspace_job(parent, &order, &reply, err);
    strv_extend(&child->warnings, &reply.warnings);
    layer_sync_schedule(parent, SYNC_AFTER_CALL);
    return conclude(child, r, WORKSPACE_READY, ret);
}

static int destroy(struct workspace *workspace, struct error *err)
{
    mount_give_up(workspace);
    bool has_layers = workspace->mode != MODE_TMPFS || workspace->memory;
    bool leaves = workspace->leaves_directories && !service.stopping;
    int r = has_layers
                ? workspace_job(workspace, &(struct job_order){JOB_STAGE_DESTROY, {.destroy = {leaves}}}, NULL, err)
                : 0;
    user.has_leftovers |= leaves;
    if (r < 0)
        return r;
    workspace_set_state(workspace, WORKSPACE_GONE);
    return workspace_save(workspace, DB_LATER, err);
}

int workspace_remove(struct workspace *workspace, struct error *err)
{
    workspace_set_state(workspace, WORKSPACE_REMOVING);
    /* On a full disk this write may fail, and removing layers is then the way out. */
    (void)workspace_save(workspace, DB_COMMITTED, NULL);
    return destroy(workspace, err);
}

static void remove_in_background(void *argument)
{
    cleanup_workspace struct workspace *workspace = argument;
    task_sleep(AFTER_REPLY_MS);
    LOCK_HOLD(&workspace->lock);
    struct error err;
    if (destroy(workspace, &err) < 0)
        log_warning("workspace %s stays on the disk until the next start: %s", workspace->id, err.message);
}

void workspace_remove_later(struct workspace *workspace)
{
    workspace_set_state(workspace, WORKSPACE_REMOVING);
    (void)workspace_save(workspace, DB_LATER, NULL);
    task_start(remove_in_background, workspace_ref(workspace));
}
