/* JOB_NET_SERVE: carries a session's proxy traffic and published ports until the server cancels the job. */

#include "daemon/proxy/gateway.h"
#include "daemon/worker/job.h"
#include "protocol/policy/json/policy_json.h"

static void send_denial(void *context, const struct net_denial *denial)
{
    cleanup_json struct json_object *object = json_new_object();
    json_set_string(object, "kind", "host");
    json_set_string(object, "target", denial->target);
    json_set_string(object, "reason", denial->reason);
    json_set_string(object, "allow", denial->allow);
    job_send_event(context, JOB_EVENT_DENIAL, object);
}

static int serve(struct gateway *gateway, const struct job *job, struct error *err)
{
    int change_fd = job->extra_fds.fds[0];
    for (;;) {
        cleanup_message struct message change = {0};
        int r = gateway_serve(gateway, job->socket_fd, change_fd, err);
        if (r <= 0 || message_receive(change_fd, &change) <= 0)
            return MIN(r, 0);

        cleanup_policy struct policy policy = {0};
        cleanup_buffer struct buffer answer = {0};
        struct error failure = {0};
        if (policy_resolve_text(buffer_string(&change.payload), NULL, &policy, &failure) < 0 ||
            gateway_change(gateway, &policy, &failure) < 0)
            record_put_error(&answer, &failure);
        (void)message_send(change_fd, JOB_CHANGE_POLICY, &answer, NULL);
    }
}

int net_serve_job(struct job *job, struct error *err)
{
    bool has_proxy = job->arguments->net.has_proxy;
    bool has_dial = job->arguments->net.has_dial;
    if (job->extra_fds.count != 1 + (size_t)has_proxy + has_dial)
        return error_raise(err, ERROR_INTERNAL, "the proxy's job came with %zu descriptors", job->extra_fds.count);

    const struct gateway_options options = {
        .policy = &job->policy,
        .upstream = &job->arguments->net.upstream,
        .proxy_fd = has_proxy ? TAKE_FD(job->extra_fds.fds[1]) : -1,
        .dial_fd = has_dial ? TAKE_FD(job->extra_fds.fds[1 + has_proxy]) : -1,
        .report = send_denial,
        .context = job,
    };
    struct gateway *gateway = NULL;
    int r = gateway_open(&options, &gateway, err);
    if (r < 0)
        return r;

    job_send_event(job, JOB_EVENT_READY, NULL);
    r = serve(gateway, job, err);
    gateway_close(gateway);
    return r;
}
