#include "daemon/server/workspace/sandbox.h"

#include <signal.h>
#include <stdio.h>

#include "backends/sys/process.h"
#include "daemon/server/ipc/launcher.h"
#include "daemon/server/loop/watch.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/mount.h"
#include "daemon/server/workspace/pids.h"
#include "daemon/server/workspace/sandbox_parts.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

/* Long enough for a container engine to fetch an image. */
#define SETUP_TIMEOUT_MS 300000
#define LAUNCH_ATTEMPTS 6

bool sandbox_is_exposed(const struct sandbox *sandbox)
{
    return sandbox->kind != PLAN_ESCALATED && !backend_traits[sandbox->workspace->backend].init_mounts;
}

int sandbox_send(struct sandbox *sandbox, uint32_t type, const struct buffer *payload, const struct fd_list *fds,
                 struct error *err)
{
    int r = message_send(sandbox->control_fd, type, payload, fds);
    return r < 0 ? error_set(err, r == -EAGAIN ? -EBUSY : r, "the sandbox of %s does not listen", sandbox->label) : 0;
}

void sandbox_kill(struct sandbox *sandbox)
{
    if (sandbox->pid_fd >= 0)
        (void)pid_handle_signal(sandbox->pid_fd, SIGKILL);
}

static void note_exit(struct sandbox *sandbox, const struct message *message)
{
    sandbox->exited = true;
    if (message && message->type == EVENT_FAILED) {
        sandbox->failed = true;
        launcher_failure(message, &sandbox->failure);
        return;
    }
    if (message) {
        struct record record = message_record(message);
        pass_outcome(PASS_READ(&record), &sandbox->outcome);
        sandbox->has_outcome = record_end(&record) == 0;
    }
    if (!sandbox->has_outcome) {
        error_raise(&sandbox->failure, ERROR_IO, "the sandbox's supervisor died without a report");
        error_hint(&sandbox->failure, "something killed it; the daemon's log may say more");
    }
}

bool sandbox_next_event(struct sandbox *sandbox, int64_t deadline, struct message *ret)
{
    cleanup_message struct message message = {0};
    int r = sandbox->exited ? -EAGAIN : message_receive(sandbox->control_fd, &message);
    if (r == -EAGAIN && !sandbox->exited) {
        task_wait_readable(sandbox->control_fd, deadline);
        r = message_receive(sandbox->control_fd, &message);
    }
    if (r == -EAGAIN)
        return false;
    if (r <= 0 || message.type == EVENT_EXITED || message.type == EVENT_FAILED) {
        note_exit(sandbox, r > 0 ? &message : NULL);
        return false;
    }
    if (message.type == EVENT_SPAWNED) {
        if (message.fds.count > 0 && sandbox->pid_fd < 0)
            sandbox->pid_fd = TAKE_FD(message.fds.fds[0]);
        return false;
    }
    if (message.type == EVENT_REFUSALS) {
        struct record record = message_record(&message);
        refusals_free(&sandbox->refusals);
        pass_refusals(PASS_READ(&record), &sandbox->refusals);
        if (record_end(&record) < 0)
            refusals_free(&sandbox->refusals);
        return false;
    }
    *ret = message;
    message = (struct message){0};
    return true;
}

bool sandbox_await_exit(struct sandbox *sandbox, int64_t patience_ms)
{
    for (int64_t deadline = monotonic_ms() + patience_ms; !sandbox->exited && monotonic_ms() < deadline;) {
        cleanup_message struct message ignored = {0};
        sandbox_next_event(sandbox, deadline, &ignored);
    }
    return sandbox->exited;
}

void doing_set_command(struct doing *doing, const char *command)
{
    size_t length = MIN(strlen(command), sizeof(doing->command) - 1);
    snprintf(doing->command, sizeof(doing->command), "%.*s", (int)(length - utf8_incomplete_tail(command, length)),
             command);
}

struct run_label doing_label(const struct doing *doing)
{
    bool is_step = doing->run[0] || doing->command[0];
    return (struct run_label){doing->run[0] ? doing->run : NULL, is_step ? doing->command : NULL, doing->is_one_shot};
}

/* Has the worker note where this command's changes begin. */
static int begin_with(struct sandbox *sandbox, struct job_order *order, struct job_reply *ret, struct error *err)
{
    job_reply_free(ret);
    order->home = sandbox->home;
    int r = workspace_job(sandbox->workspace, order, ret, err);
    if (r < 0)
        return r;
    if (!ret->run.masks_hash || !ret->run.masked_paths_hash)
        return error_raise(err, ERROR_INTERNAL, "the worker did not describe the workspace's masks");

    sandbox->cursor = ret->run.cursor;
    /* A prebuilt sandbox hears the same again when its run begins. */
    if (!sandbox->is_prebuilt || order->kind == JOB_RUN_CONFIRM)
        STRV_EACH (warning, &ret->warnings)
            json_append(sandbox->warnings, json_new_text(warning));
    return 0;
}

static int begin(struct sandbox *sandbox, const struct policy *policy, enum run_start start, struct job_reply *ret,
                 struct error *err)
{
    /* A shell that has only been opened has begun no command, so that beginning never gets an end. */
    struct job_order order = {
        JOB_RUN_BEGIN,
        {.begin = {start, .abandoned = sandbox->cursor, sandbox->view_request, doing_label(&sandbox->doing)}},
        .hooks.interruptible = true,
        .policy = policy};
    int r = begin_with(sandbox, &order, ret, err);
    if (r == 0 && sandbox->workspace->mount)
        mount_note_run(sandbox->workspace->mount, policy, ret->run.masks_hash);
    return r;
}

/* Begins a session around the kept mount if that shows what a new one would, and otherwise gives the mount up. */
static int begin_session(const struct caller *caller, struct sandbox *sandbox, const struct policy *policy,
                         struct job_reply *ret, struct error *err)
{
    struct workspace *workspace = sandbox->workspace;
    if (workspace->mount && mount_suits(workspace->mount, caller->credentials) &&
        begin(sandbox, policy, RUN_LEADS, ret, &(struct error){0}) == 0 &&
        mount_suits(workspace->mount, caller->credentials))
        return 0;

    mount_give_up(workspace);
    sandbox->cursor = 0;
    json_object_put(sandbox->warnings);
    sandbox->warnings = json_new_array();
    int r = begin(sandbox, policy, RUN_MOUNTS, ret, err);
    if (r == 0 && mount_can_be_kept(workspace)) {
        workspace->session->first.credentials = credentials_copy(caller->credentials);
        workspace->session->first.masks_hash = xstrdup(ret->run.masks_hash);
    }
    return r;
}

static void describe_view(struct sandbox *sandbox, const struct sandbox_spec *spec)
{
    struct view_request *request = &sandbox->view_request;
    sandbox->home = xstrdup_or_null(home_choose(spec->inherit_env, sandbox->workspace->home));
    sandbox_view_request(sandbox->workspace->backend, request);
    request->is_prebuilt = sandbox->is_prebuilt;
    request->is_replay = sandbox->workspace->is_scratch;
    if (sandbox->is_prebuilt) {
        request->cwd = xstrdup_or_null(spec->cwd);
        strv_extend(&request->variables, spec->prebuilt_view_variables);
    } else {
        sandbox_view_variables(spec->policy, spec->inherit_env, spec->env, &request->variables);
    }
}

static int begin_first_command(const struct caller *caller, struct sandbox *sandbox, const struct sandbox_spec *spec,
                               struct error *err)
{
    struct workspace *workspace = sandbox->workspace;
    describe_view(sandbox, spec);
    int r = 0;
    if (workspace->session->members.count == 1)
        r = begin_session(caller, sandbox, spec->policy, &sandbox->found, err);
    else if ((r = mount_keep(workspace, err)) == 0)
        r = begin(sandbox, spec->policy, RUN_JOINS, &sandbox->found, err);
    sandbox->view_request.known = sandbox->found.run.view.fingerprint;
    STRV_EACH (warning, &sandbox->found.run.view.warnings)
        json_append(sandbox->warnings, json_new_text(warning));
    if (r == 0 && sandbox->is_prebuilt && sandbox->found.run.view.fingerprint == 0)
        return error_raise(err, ERROR_CONFLICT, "the host's files could change unnoticed under a prebuilt sandbox");
    return r;
}

static int await_ready(struct sandbox *sandbox, struct error *err)
{
    int64_t deadline = monotonic_ms() + SETUP_TIMEOUT_MS;
    for (;;) {
        cleanup_message struct message message = {0};
        if (sandbox_next_event(sandbox, deadline, &message) && message.type == EVENT_READY)
            return ready_decode(&message, &sandbox->ready, err);
        if (sandbox->exited && !sandbox->has_outcome) {
            *err = sandbox->failure;
            return error_negative(err->code);
        }
        if (task_is_interrupted())
            return error_raise(err, ERROR_IO, "the request was cancelled before its sandbox was ready");
        if (sandbox->exited || monotonic_ms() >= deadline)
            return error_raise(err, ERROR_IO, "the sandbox did not become ready");
    }
}

static void join_session(struct sandbox *sandbox)
{
    struct workspace *workspace = sandbox->workspace;
    struct session *session = workspace->session;
    if (session->members.count == 1) {
        session->handle = sandbox->ready.session;
        sandbox->ready.session = (struct fd_list){0};
    }
    /* After a crash, the next server waits for this process before it reads the layer. */
    workspace->session_pid = session->members.count == 1 ? pid_handle_pid(sandbox->pid_fd) : -1;
}

static int prepare_for_command(struct sandbox *sandbox, const struct sandbox_spec *spec, struct error *err)
{
    (void)workspace_save(sandbox->workspace, DB_LATER, NULL);
    int r = sandbox->workspace->session->members.count == 1 ? mount_adopt(sandbox, err) : 0;
    return r < 0 ? r : session_serve_network(sandbox, spec->policy, spec->inherit_env, err);
}

/* A blank sandbox that was dying when it got the plan never announced itself and has touched nothing, so another may
 * try. */
static int launch(const struct caller *caller, struct sandbox *sandbox, const struct sandbox_spec *spec,
                  struct error *err)
{
    for (int attempt = 1;; attempt++) {
        sandbox->control_fd = sandbox_launch(caller, sandbox, spec, err);
        int r = sandbox->control_fd < 0 ? sandbox->control_fd : await_ready(sandbox, err);
        if (r == 0 || !sandbox->exited || sandbox->failed || sandbox->pid_fd >= 0 || attempt == LAUNCH_ATTEMPTS)
            return r;
        fd_close(&sandbox->control_fd);
        sandbox->exited = false;
    }
}

static int build(const struct caller *caller, struct sandbox *sandbox, const struct sandbox_spec *spec,
                 struct error *err)
{
    bool staged = spec->kind != PLAN_ESCALATED;
    int r = staged ? begin_first_command(caller, sandbox, spec, err) : 0;
    if (r == 0 && staged)
        r = pids_assign(caller, sandbox, err);
    if (r < 0)
        return r;

    struct ready *ready = &sandbox->ready;
    service.sandboxes_in_making++;
    r = launch(caller, sandbox, spec, err);
    buffer_free(&sandbox->found.run.staging);
    service.sandboxes_in_making--;
    if (r == 0 && staged)
        session_note_other_hosts(sandbox);
    if (r == 0)
        r = audit_from_evidence(sandbox, spec->policy, &ready->evidence, &sandbox->audit, err);
    evidence_free(&ready->evidence);
    if (r < 0)
        return r;
    STRV_EACH (warning, &ready->warnings)
        json_append(sandbox->warnings, json_new_text(warning));
    if (staged)
        join_session(sandbox);
    return staged && !sandbox->is_prebuilt ? prepare_for_command(sandbox, spec, err) : 0;
}

/* The configuration may have changed since the workspace was made. */
static int check_still_allowed(const struct workspace *workspace, struct error *err)
{
    if (service.stopping)
        return error_raise(err, ERROR_BUSY, "the daemon is stopping and starts no more runs");
    if (!(service.config.allowed_backends & 1U << workspace->backend))
        return error_raise(err, ERROR_POLICY_DENIED, "the administrator has switched off backend %s, which %s uses",
                           backend_names[workspace->backend], workspace->id);
    return service_check_source(workspace->source, err);
}

static void set_names(struct sandbox *sandbox, const struct sandbox_spec *spec)
{
    sandbox->doing = spec->doing ? *spec->doing : (struct doing){0};
    snprintf(sandbox->id, sizeof(sandbox->id), "%s", spec->id);
    memcpy(sandbox->label, sandbox->id, ID_BYTES);
}

static struct sandbox *sandbox_new(struct workspace *workspace, const struct sandbox_spec *spec)
{
    struct sandbox *sandbox = xmalloc(sizeof(*sandbox));
    *sandbox = (struct sandbox){
        .workspace = workspace_ref(workspace),
        .kind = spec->kind,
        .control_fd = -1,
        .pid_fd = -1,
        .is_prebuilt = spec->prebuilt_env != NULL,
        .ready = READY_EMPTY,
        .warnings = json_new_array(),
        .denials = json_new_array(),
    };
    set_names(sandbox, spec);
    user.exposed_sandboxes += sandbox_is_exposed(sandbox);
    workspace->sandboxes++;
    list_append(&workspace->live_sandboxes, &sandbox->workspace_link);
    return sandbox;
}

int sandbox_open(const struct caller *caller, struct workspace *workspace, const struct sandbox_spec *spec,
                 struct sandbox **ret, struct error *err)
{
    bool staged = spec->kind != PLAN_ESCALATED;
    int r = check_still_allowed(workspace, err);
    if (r == 0)
        r = staged ? session_lock_for(workspace, spec->policy, caller->details, err) : workspace_lock(workspace, err);
    if (r < 0)
        return r;

    /* A copy, since another request may replace the workspace's while this one waits. */
    cleanup_strv struct strv inherited = {0};
    struct sandbox_spec full = *spec;
    if (!full.inherit_env || full.inherit_env->count == 0) {
        strv_extend(&inherited, &workspace->inherit_env);
        full.inherit_env = &inherited;
    }

    workspace_touch(workspace, caller);
    struct sandbox *sandbox = sandbox_new(workspace, &full);
    if (staged)
        session_add(sandbox, full.policy);
    r = build(caller, sandbox, &full, err);
    if (r < 0)
        json_object_put(sandbox_close_locked(sandbox));
    else
        *ret = sandbox;
    if (r < 0 || !spec->prebuilt_env)
        workspace_unlock(workspace);
    return r;
}

bool sandbox_confirm(struct sandbox *sandbox, const char *source, const struct policy *policy)
{
    struct job_order order = {JOB_RUN_CONFIRM, {.confirm = {source, sandbox->view_request}}, .policy = policy};
    cleanup_job_reply struct job_reply now = {0};
    return begin_with(sandbox, &order, &now, &(struct error){0}) == 0 && now.run.view.count == 0 &&
           string_equal(now.run.masks_hash, sandbox->found.run.masks_hash);
}

int sandbox_assign(struct sandbox *sandbox, const struct sandbox_spec *spec, struct buffer *out_go, struct error *err)
{
    struct workspace *workspace = sandbox->workspace;
    sandbox->kind = spec->kind;
    sandbox->is_prebuilt = false;
    set_names(sandbox, spec);
    int r = check_still_allowed(workspace, err);
    if (r == 0)
        r = prepare_for_command(sandbox, spec, err);
    if (r < 0) {
        sandbox_abandon(sandbox);
        return r;
    }
    cleanup_strv struct strv env = {0};
    sandbox_environment(workspace->source, spec, &env);
    late_command_encode(spec->kind, spec->argv, &env, &spec->attributes, out_go);
    workspace_unlock(workspace);
    return 0;
}

static bool is_stale(const struct sandbox *sandbox, const struct job_reply *now)
{
    const struct workspace *workspace = sandbox->workspace;
    /* A keeper brings what stand-ins and git's indexes hold up to date. */
    bool has_other_masks = workspace->mount
                               ? !string_equal(now->run.masked_paths_hash, sandbox->found.run.masked_paths_hash)
                               : !string_equal(now->run.masks_hash, sandbox->found.run.masks_hash);
    return has_other_masks || view_hides_more(&now->run.view, &sandbox->found.run.view, sandbox->ready.home_is_overlay,
                                              sandbox->closes_sockets);
}

int sandbox_begin_command(struct sandbox *sandbox, const struct doing *doing, const struct policy *policy,
                          bool *ret_stale, struct error *err)
{
    struct workspace *workspace = sandbox->workspace;
    int r = check_still_allowed(workspace, err);
    if (r == 0)
        r = workspace_lock(workspace, err);
    if (r < 0)
        return r;

    /* What the proxy refused while this sandbox was idle was asked for by others. */
    json_object_put(sandbox->denials);
    sandbox->denials = json_new_array();

    session_begin_refresh(workspace->session);
    cleanup_job_reply struct job_reply now = {0};
    sandbox->doing = *doing;
    r = mount_keep(workspace, err);
    if (r == 0)
        r = begin(sandbox, policy, RUN_JOINS, &now, err);
    *ret_stale = r == 0 && is_stale(sandbox, &now);
    int refreshed = session_refresh_home(workspace, &now.run.view, r < 0 ? &(struct error){0} : err);
    r = r < 0 ? r : refreshed;
    if (r < 0 || *ret_stale)
        sandbox->doing = (struct doing){0};
    if (r == 0 && !*ret_stale && now.run.view.count > 0)
        sandbox->view_request.known = now.run.view.fingerprint;
    workspace_unlock(workspace);
    return r;
}
