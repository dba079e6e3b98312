/* The jobs that serve a session's proxy and its forwarded ports. */
#include "daemon/server/loop/watch.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"

#define LIMIT_DENIALS 100
#define CHANGE_TIMEOUT_MS 30000

/* One JOB_NET_SERVE. It is started once a policy has a proxy or ports. Its task, if it has one, frees it when the
 * session has let go. */
struct network_job {
    struct link link;
    struct workspace *workspace;
    struct session *session; /* NULL after the session's end */
    union job_arguments arguments;
    struct fd_list fds;
    const struct policy *first_policy; /* the starter's */
    struct socket_pair changes;        /* carries JOB_CHANGE_POLICY */
    struct task *task;                 /* NULL until it is started */
    bool has_answered;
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

static void note_answer(struct network_job *job)
{
    job->has_answered = true;
    condition_broadcast(&job->workspace->changed);
    fd_list_close(&job->fds);
    fd_close(&job->changes.theirs);
}

static void network_job_free(struct network_job *job)
{
    fd_list_close(&job->fds);
    socket_pair_close(&job->changes);
    strv_free(&job->arguments.net.upstream);
    free(job);
}

static void on_job_event(void *context, enum job_message type, struct json_object *denial)
{
    struct network_job *job = context;
    if (type == JOB_EVENT_READY)
        note_answer(job);
    else if (type == JOB_EVENT_DENIAL && job->session && json_object_is_type(denial, json_type_object))
        record_denial(job->session, denial);
}

static void attend_job(void *argument)
{
    struct network_job *job = argument;
    cleanup_workspace struct workspace *workspace = job->workspace;
    struct job_order order = {
        .kind = JOB_NET_SERVE,
        .arguments = job->arguments,
        .hooks = {.interruptible = true, .on_event = on_job_event, .context = job},
        .extra_fds = &job->changes.passed,
        .policy = job->first_policy,
    };
    job->result = workspace_job(workspace, &order, NULL, &job->error);
    if (job->result < 0 && job->has_answered && job->session) {
        log_warning("the network of %s is cut off: %s", workspace->id, job->error.message);
        LIST_EACH (struct sandbox, member, &job->session->members, link)
            json_append(member->warnings, json_new_text("the proxy died, which left the run without a network"));
    }
    note_answer(job);

    while (job->session)
        task_park(NEVER);
    network_job_free(job);
    workspace->draining--;
    condition_broadcast(&workspace->changed);
}

/* Waits until its ports are bound. */
static int start_job(struct network_job *job, const struct policy *policy, struct error *err)
{
    int r = socket_pair_open(&job->changes, &job->fds, err);
    if (r < 0)
        return r;
    workspace_ref(job->workspace);
    job->first_policy = policy;
    job->task = task_start(attend_job, job);

    while (!job->has_answered)
        condition_wait(&job->workspace->changed, NEVER);
    if (job->result < 0)
        *err = job->error;
    return job->result;
}

static bool needs_job(const struct policy *policy)
{
    return policy->network == NETWORK_ALLOWLIST || policy->publish_count > 0;
}

static void add_proxy_variables(struct strv *upstream, const struct strv *env)
{
    static const char *const names[] = {"http_proxy", "https_proxy", "all_proxy", "no_proxy",
                                        "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *value = env ? strv_getenv(env, names[i]) : getenv(names[i]);
        if (value)
            strv_setenv(upstream, names[i], value);
    }
}

int session_serve_network(struct sandbox *sandbox, const struct policy *policy, const struct strv *inherit_env,
                          struct error *err)
{
    struct ready *ready = &sandbox->ready;
    if (ready->proxy_fd < 0 && ready->dial_fd < 0)
        return 0;

    /* The client's upstream proxy, else the one that the daemon was started with. */
    struct strv upstream = {0};
    add_proxy_variables(&upstream, inherit_env);
    if (upstream.count == 0)
        add_proxy_variables(&upstream, NULL);

    struct network_job *job = xmalloc(sizeof(*job));
    *job = (struct network_job){
        .workspace = sandbox->workspace,
        .session = sandbox->workspace->session,
        .arguments.net = {ready->proxy_fd >= 0, ready->dial_fd >= 0, upstream},
        .changes = SOCKET_PAIR_CLOSED,
    };
    if (ready->proxy_fd >= 0)
        fd_list_add(&job->fds, TAKE_FD(ready->proxy_fd));
    if (ready->dial_fd >= 0)
        fd_list_add(&job->fds, TAKE_FD(ready->dial_fd));
    list_append(&job->session->network_jobs, &job->link);
    return needs_job(policy) ? start_job(job, policy, err) : 0;
}

bool session_can_add_doors(const struct workspace *workspace)
{
    const struct network_job *first = LINK_OWNER(workspace->session->network_jobs.first, struct network_job, link);
    return backend_traits[workspace->backend].init_mounts && first && first->result == 0;
}

static int change_job_policy(struct network_job *job, const struct policy *policy, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    buffer_append_string(&text, policy->text);
    int64_t deadline = monotonic_ms() + CHANGE_TIMEOUT_MS;
    cleanup_message struct message answer = {0};
    if (task_send(&job->changes.ours, deadline, JOB_CHANGE_POLICY, &text, NULL) < 0 ||
        task_receive(job->changes.ours, deadline, &answer) <= 0) {
        /* Nobody knows which policy it is under, so it must not go on. */
        fd_close(&job->changes.ours);
        job->result = error_raise(err, ERROR_IO, "the workspace's proxy did not take the new policy");
        error_hint(err, "end the workspace's processes with 'sbxctl stop -w %s', and try again", job->workspace->id);
        return job->result;
    }
    if (answer.payload.size == 0)
        return 0;
    struct record record = message_record(&answer);
    record_get_error(&record, err);
    return error_negative(err->code);
}

int session_change_network(struct workspace *workspace, const struct policy *policy, struct error *err)
{
    struct session *session = workspace->session;
    /* The lock keeps the list still. */
    LIST_EACH (struct network_job, job, &session->network_jobs, link) {
        /* It starts under the old policy, so that a port which is in use does not end it. */
        int r = !job->task && needs_job(policy) ? start_job(job, &session->policy, err) : 0;
        if (r == 0 && job->task && job->result == 0)
            r = change_job_policy(job, policy, err);
        if (r < 0)
            return r;
    }
    return 0;
}

void session_end_network(struct workspace *workspace)
{
    LIST_EACH (struct network_job, job, &workspace->session->network_jobs, link) {
        if (!job->task) {
            network_job_free(job);
            continue;
        }
        job->session = NULL;
        workspace->draining++;
        task_interrupt(job->task);
    }
}
