#include "daemon/core/session.h"

#include "daemon/core/job.h"
#include "daemon/core/processes.h"
#include "daemon/ipc/launcher.h"
#include "daemon/loop/watch.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/text.h"

#define LIMIT_DENIALS 100
#define REFRESH_TIMEOUT_MS 60000

/* One net.serve job. Its task frees it, once the session has let go. */
struct relay {
    struct link link;
    struct workspace *workspace;
    struct session *session; /* NULL after the session's end */
    struct job_order order;
    struct fd_list fds;
    struct task *task;
    struct task *starter; /* waits for `settled` */
    bool settled;
    int result;
    struct error error;
};

void session_await_drained(struct workspace *workspace)
{
    if (workspace->draining == 0)
        return;
    workspace->drain_is_awaited = true;
    condition_broadcast(&workspace->changed);
    while (workspace->draining > 0)
        condition_wait(&workspace->changed, NEVER);
    workspace->drain_is_awaited = false;
}

/* Names the members that are in the way; those that are about to leave by themselves are not. If there is none, the
 * idle shells are ended, and otherwise left as they were. The loops may wait: the lock keeps the list still. */
static void clear_session(struct session *session, struct strv *out_lasting)
{
    LIST_EACH (struct sandbox, member, &session->members, link) {
        member->claimed = member->claim && member->claim(member->owner);
        if (!member->claimed && !member->exited && !member->is_stopping && member->kind != PLAN_FILE_CALL)
            strv_add(out_lasting, member->label);
    }
    LIST_EACH (struct sandbox, member, &session->members, link)
        if (member->claimed)
            member->release(member->owner, out_lasting->count == 0);
}

int session_lock_for(struct workspace *workspace, const struct policy *policy, struct json_object *details,
                     struct error *err)
{
    for (;;) {
        int r = workspace_lock(workspace, err);
        if (r < 0)
            return r;
        if (policy && workspace->session && string_equal(workspace->session->policy_hash, policy->hash))
            return 0;

        cleanup_strv struct strv live = {0};
        if (workspace->session)
            clear_session(workspace->session, &live);
        if (!workspace->session) {
            session_await_drained(workspace);
            return 0;
        }

        workspace_unlock(workspace);
        if (live.count > 0)
            return workspace_refuse_busy(workspace, &live, policy != NULL, details, err);
        condition_wait(&workspace->changed, NEVER);
    }
}

int session_lock_quiet(struct workspace *workspace, struct json_object *details, struct error *err)
{
    return session_lock_for(workspace, NULL, details, err);
}

void session_add(struct sandbox *sandbox, const struct policy *policy)
{
    struct workspace *workspace = sandbox->workspace;
    if (workspace->session) {
        workspace->session->was_shared = true;
    } else {
        workspace->session = xcalloc(1, sizeof(*workspace->session));
        workspace->session->refresher_fd = -1;
        memcpy(workspace->session->policy_hash, policy->hash, sizeof(policy->hash));
    }
    list_append(&workspace->session->members, &sandbox->link);
}

void session_remove(struct sandbox *sandbox, struct fd_list *ret_handle)
{
    struct workspace *workspace = sandbox->workspace;
    struct session *session = workspace->session;
    list_remove(&session->members, &sandbox->link);
    condition_broadcast(&workspace->changed);
    if (session->members.count > 0)
        return;

    LIST_EACH (struct relay, relay, &session->relays, link) {
        relay->session = NULL;
        workspace->draining++;
        task_interrupt(relay->task);
    }
    fd_close(&session->refresher_fd);
    *ret_handle = session->handle;
    free(TAKE_PTR(workspace->session));
    workspace->session_pid = 0;
}

void session_begin_refresh(struct session *session)
{
    if (!session->refresh_begun && session->refresher_fd >= 0)
        session->refresh_begun = message_send(session->refresher_fd, LAUNCH_REFRESH, NULL, &session->handle) == 0;
}

static int await_refresher(struct session *session, struct error *err)
{
    cleanup_message struct message answer = {0};
    int r = -EAGAIN;
    for (int64_t deadline = monotonic_ms() + REFRESH_TIMEOUT_MS; r == -EAGAIN && monotonic_ms() < deadline;)
        r = task_receive(session->refresher_fd, deadline, &answer);
    if (r > 0 && answer.type == LAUNCH_DONE)
        return 0;
    fd_close(&session->refresher_fd);
    if (r > 0)
        return launcher_failure(&answer, err);
    return error_set(err, r == -EAGAIN ? -ETIMEDOUT : -EPIPE, "cannot refresh the workspace's view of the source");
}

int session_refresh_view(struct session *session, struct error *err)
{
    if (session->handle.count == 0)
        return 0;
    session_begin_refresh(session);
    int r = session->refresh_begun ? await_refresher(session, err) : -EPIPE;
    session->refresh_begun = false;
    if (r != -EPIPE)
        return r;

    fd_close(&session->refresher_fd);
    r = launcher_request(LAUNCH_REFRESH, NULL, &session->handle, err);
    if (r < 0)
        return r;
    session->refresher_fd = r;
    return await_refresher(session, err);
}

/* The proxy cannot tell which sandbox asked, so each member hears of each refusal, once. */
static void record_denial(struct session *session, struct json_object *denial)
{
    LIST_EACH (struct sandbox, member, &session->members, link) {
        size_t count = json_length(member->denials);
        size_t same = 0;
        while (same < count && !json_object_equal(json_object_array_get_idx(member->denials, same), denial))
            same++;
        if (same == count && count < LIMIT_DENIALS)
            json_append(member->denials, json_object_get(denial));
    }
}

static void settle(struct relay *relay)
{
    relay->settled = true;
    task_wake(TAKE_PTR(relay->starter));
    fd_list_close(&relay->fds);
}

static void on_relay_event(void *context, struct json_object *event)
{
    struct relay *relay = context;
    struct json_object *denial = json_get(event, "denial");
    if (json_get_bool(event, "ready"))
        settle(relay);
    else if (relay->session && json_object_is_type(denial, json_type_object))
        record_denial(relay->session, denial);
}

static void run_relay(void *argument)
{
    cleanup_free struct relay *relay = argument;
    cleanup_workspace struct workspace *workspace = relay->workspace;
    relay->result = workspace_job(workspace, &relay->order, NULL, &relay->error);
    if (relay->result < 0 && relay->settled && relay->session) {
        log_warning("the network of %s is cut off: %s", workspace->id, relay->error.message);
        LIST_EACH (struct sandbox, member, &relay->session->members, link)
            json_append(member->warnings, json_new_text("the proxy died, which left the run without a network"));
    }
    settle(relay);

    while (relay->session)
        task_park(NEVER);
    workspace->draining--;
    condition_broadcast(&workspace->changed);
}

static void add_proxy_variables(struct json_object *upstream, const struct strv *env)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "all_proxy", "no_proxy",
                                        "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *value = env ? strv_getenv(env, names[i]) : getenv(names[i]);
        if (value)
            json_set(upstream, names[i], json_new_text(value));
    }
}

int session_serve_network(struct sandbox *sandbox, const struct policy *policy, const struct strv *inherit_env,
                          struct ready *ready, struct error *err)
{
    if (ready->proxy_fd < 0 && ready->dial_fd < 0)
        return 0;

    cleanup_json struct json_object *params = json_new_object();
    json_set_bool(params, "proxy", ready->proxy_fd >= 0);
    json_set_bool(params, "dial", ready->dial_fd >= 0);
    /* The client's upstream proxy, else the one that the daemon was started with. */
    struct json_object *upstream = json_set_object(params, "upstream");
    add_proxy_variables(upstream, inherit_env);
    if (json_object_object_length(upstream) == 0)
        add_proxy_variables(upstream, NULL);

    /* The job reads its order before it first waits, so that may point into this frame. */
    struct relay *relay = xmalloc(sizeof(*relay));
    *relay = (struct relay){
        .workspace = workspace_ref(sandbox->workspace),
        .session = sandbox->workspace->session,
        .order = {"net.serve", params, {true, on_relay_event, relay}, &relay->fds, policy},
        .starter = task_current(),
    };
    if (ready->proxy_fd >= 0)
        fd_list_add(&relay->fds, TAKE_FD(ready->proxy_fd));
    if (ready->dial_fd >= 0)
        fd_list_add(&relay->fds, TAKE_FD(ready->dial_fd));
    list_append(&relay->session->relays, &relay->link);
    relay->task = service_start_task(run_relay, relay);

    while (!relay->settled)
        task_park(NEVER);
    if (relay->result < 0)
        *err = relay->error;
    return relay->result;
}
