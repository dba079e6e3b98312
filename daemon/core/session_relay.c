/* The jobs that serve a session's proxy and its forwarded ports. */
#include "daemon/core/job.h"
#include "daemon/core/session.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"

#define LIMIT_DENIALS 100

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

void session_end_relays(struct workspace *workspace)
{
    LIST_EACH (struct relay, relay, &workspace->session->relays, link) {
        relay->session = NULL;
        workspace->draining++;
        task_interrupt(relay->task);
    }
}
