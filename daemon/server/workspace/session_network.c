/* The jobs that serve a session's doors, its resolver, its proxy and its forwarded ports. */
#include "daemon/server/loop/watch.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"
#include "protocol/policy/host_rule.h"

#define CHANGE_TIMEOUT_MS 30000
#define PROXY_DIED "the proxy died, which left the run without a network"

/* One JOB_NET_SERVE. Most runs never need theirs, so it is started once a policy has a proxy or ports, a second
 * sandbox comes, or the first looks a name up or knocks. Its task, if it has one, frees it when the session has let go.
 */
struct network_job {
    struct link link;
    struct workspace *workspace;
    struct session *session; /* NULL after the session's end */
    union job_arguments arguments;
    struct fd_list fds;
    struct alarm {
        struct network_job *job;
        int fd;
        struct watch *watch;
    } alarms[2]; /* on the door and the resolver, until it is started */
    struct policy first_policy;
    struct socket_pair changes; /* carries JOB_CHANGE_POLICY and JOB_ADD_GUEST */
    struct task *task;          /* NULL until it is started */
    bool has_answered;
    int result;
    struct error error;
};

/* Where it is not known which sandbox asked, each member hears of the refusal. */
static void record_denial(struct session *session, struct json_object *denial)
{
    cleanup_free char *guest = xstrdup_or_null(json_get_string(denial, "guest"));
    json_object_object_del(denial, "guest");
    LIST_EACH (struct sandbox, member, &session->members, link) {
        if (guest && !string_equal(guest, member->id))
            continue;
        size_t count = json_length(member->denials);
        size_t same = 0;
        while (same < count && !json_object_equal(json_object_array_get_idx(member->denials, same), denial))
            same++;
        if (same == count && count < LIMIT_DENIALS)
            json_append(member->denials, json_object_get(denial));
    }
}

static bool needs_job(const struct policy *policy)
{
    return policy->network == NETWORK_ALLOWLIST || policy->publish_count > 0;
}

static void note_answer(struct network_job *job)
{
    job->has_answered = true;
    condition_broadcast(&job->workspace->changed);
    fd_list_close(&job->fds);
    fd_close(&job->changes.theirs);
}

static void stop_alarms(struct network_job *job)
{
    for (size_t i = 0; i < ARRAY_SIZE(job->alarms); i++)
        watch_free(&job->alarms[i].watch);
}

static void network_job_free(struct network_job *job)
{
    stop_alarms(job);
    policy_free(&job->first_policy);
    fd_list_close(&job->fds);
    socket_pair_close(&job->changes);
    pass_guest_request(PASS_FREE, &job->arguments.net.first);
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
        .policy = &job->first_policy,
    };
    job->result = workspace_job(workspace, &order, NULL, &job->error);
    if (job->result < 0 && job->has_answered && job->session) {
        log_warning("the network of %s is cut off: %s", workspace->id, job->error.message);
        LIST_EACH (struct sandbox, member, &job->session->members, link)
            if (needs_job(&member->policy))
                json_append(member->warnings, json_new_text(PROXY_DIED));
    }
    note_answer(job);

    while (job->session)
        task_park(NEVER);
    network_job_free(job);
    workspace->draining--;
    condition_broadcast(&workspace->changed);
}

static int begin_job(struct network_job *job, struct error *err)
{
    stop_alarms(job);
    int r = socket_pair_open(&job->changes, &job->fds, err);
    if (r < 0)
        return r;
    workspace_ref(job->workspace);
    job->first_policy = policy_copy(&job->session->policy);
    job->task = task_start(attend_job, job);
    return 0;
}

/* Waits until its ports are bound. */
static int start_job(struct network_job *job, struct error *err)
{
    int r = begin_job(job, err);
    while (r == 0 && !job->has_answered)
        condition_wait(&job->workspace->changed, NEVER);
    if (r == 0 && job->result < 0)
        *err = job->error;
    return r < 0 ? r : job->result;
}

static void on_alarm(void *context, unsigned events)
{
    (void)events;
    struct alarm *alarm = context;
    struct error err;
    /* A door also becomes readable when its sandbox dies. */
    if (recv(alarm->fd, &(char){0}, 1, MSG_PEEK) <= 0)
        watch_free(&alarm->watch);
    else if (begin_job(alarm->job, &err) < 0)
        log_warning("cannot serve the network of %s: %s", alarm->job->workspace->id, err.message);
}

static void set_alarm(struct network_job *job, struct alarm *alarm, int fd)
{
    *alarm = (struct alarm){job, fd, fd < 0 ? NULL : watch_new(fd, on_alarm, alarm)};
    watch_set(alarm->watch, WATCH_READ);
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

static bool move_fd(int *fd, struct fd_list *to)
{
    bool is_open = *fd >= 0;
    if (is_open)
        fd_list_add(to, TAKE_FD(*fd));
    return is_open;
}

/* Moves its descriptors to `fds`. */
static struct guest_request describe_guest(struct sandbox *sandbox, const struct policy *policy,
                                           const struct strv *inherit_env, struct fd_list *fds)
{
    struct guest_request guest = {xstrdup(sandbox->id), .has_proxy = policy->network == NETWORK_ALLOWLIST};
    if (guest.has_proxy)
        strv_extend(&guest.allow, &policy->network_allow);
    /* The client's upstream proxy, else the one that the daemon was started with. */
    add_proxy_variables(&guest.upstream, inherit_env);
    if (guest.upstream.count == 0)
        add_proxy_variables(&guest.upstream, NULL);
    guest.has_door = move_fd(&sandbox->ready.door_fd, fds);

    const char *agent = strv_getenv(inherit_env, "SSH_AUTH_SOCK");
    if (agent && agent[0] == '/' && move_fd(&sandbox->ready.agent_fd, fds))
        guest.agent_path = xstrdup(agent);
    if (sandbox->ready.agent_fd >= 0)
        json_append(sandbox->warnings,
                    json_new_text("process.ssh_agent is set, but your SSH_AUTH_SOCK names no agent"));
    fd_close(&sandbox->ready.agent_fd);
    return guest;
}

static int add_job(struct sandbox *sandbox, const struct policy *policy, const struct strv *inherit_env,
                   struct error *err)
{
    struct ready *ready = &sandbox->ready;
    struct network_job *job = xmalloc(sizeof(*job));
    *job = (struct network_job){
        .workspace = sandbox->workspace, .session = sandbox->workspace->session, .changes = SOCKET_PAIR_CLOSED};
    list_append(&job->session->network_jobs, &job->link);
    bool is_needed = needs_job(policy) || ready->agent_fd >= 0;
    set_alarm(job, &job->alarms[0], is_needed ? -1 : ready->door_fd);
    set_alarm(job, &job->alarms[1], is_needed ? -1 : ready->resolver_fd);
    job->arguments.net.has_proxy = move_fd(&ready->proxy_fd, &job->fds);
    job->arguments.net.has_dial = move_fd(&ready->dial_fd, &job->fds);
    job->arguments.net.has_resolver = move_fd(&ready->resolver_fd, &job->fds);
    job->arguments.net.first = describe_guest(sandbox, policy, inherit_env, &job->fds);
    return is_needed ? start_job(job, err) : 0;
}

static int add_guest(struct network_job *job, struct sandbox *sandbox, const struct policy *policy,
                     const struct strv *inherit_env, struct error *err)
{
    int r = job->task ? 0 : begin_job(job, err);
    CLEANUP(fd_list_close) struct fd_list fds = {0};
    struct guest_request guest = describe_guest(sandbox, policy, inherit_env, &fds);
    cleanup_buffer struct buffer payload = {0};
    pass_guest_request(PASS_WRITE(&payload), &guest);
    pass_guest_request(PASS_FREE, &guest);
    /* It comes to the proxy through its door. */
    fd_close(&sandbox->ready.proxy_fd);
    if (r == 0 &&
        task_send(&job->changes.ours, monotonic_ms() + CHANGE_TIMEOUT_MS, JOB_ADD_GUEST, &payload, &fds) < 0) {
        /* It must not serve a sandbox whose hosts it does not know. */
        fd_close(&job->changes.ours);
        if (needs_job(policy) || policy->ssh_agent)
            json_append(sandbox->warnings, json_new_text(PROXY_DIED));
    }
    return r;
}

int session_serve_network(struct sandbox *sandbox, const struct policy *policy, const struct strv *inherit_env,
                          struct error *err)
{
    const struct ready *ready = &sandbox->ready;
    struct network_job *first = LINK_OWNER(sandbox->workspace->session->network_jobs.first, struct network_job, link);
    bool has_own_network = ready->dial_fd >= 0 || (ready->proxy_fd >= 0 && ready->door_fd < 0);
    if (has_own_network || (ready->door_fd >= 0 && !first))
        return add_job(sandbox, policy, inherit_env, err);
    return ready->door_fd >= 0 ? add_guest(first, sandbox, policy, inherit_env, err) : 0;
}

static void add_hosts_beyond(const struct policy *policy, const struct policy *other, struct strv *out)
{
    if (other->network != NETWORK_ALLOWLIST || string_equal(policy->hash, other->hash))
        return;
    STRV_EACH (rule, &other->network_allow)
        if (policy->network != NETWORK_ALLOWLIST || !host_rules_cover(&policy->network_allow, rule))
            strv_add(out, rule);
}

void session_note_other_hosts(struct sandbox *sandbox)
{
    cleanup_strv struct strv theirs = {0};
    LIST_EACH (struct sandbox, member, &sandbox->workspace->session->members, link) {
        if (member->kind == PLAN_FILE_CALL || sandbox->kind == PLAN_FILE_CALL)
            continue;
        add_hosts_beyond(&sandbox->policy, &member->policy, &theirs);
        cleanup_strv struct strv ours = {0};
        add_hosts_beyond(&member->policy, &sandbox->policy, &ours);
        cleanup_free char *list = strv_join(&ours, ", ");
        cleanup_free char *warning = xasprintf("another run of the workspace was allowed to reach %.200s", list);
        if (ours.count > 0 && json_length(member->warnings) < LIMIT_DENIALS)
            json_append(member->warnings, json_new_text(warning));
    }
    strv_sort_unique(&theirs);
    if (theirs.count > 0)
        evidence_set_list(&sandbox->ready.evidence, DIMENSION_NETWORK, "hosts_of_other_runs", &theirs);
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
        int r = !job->task && needs_job(policy) ? start_job(job, err) : 0;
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
