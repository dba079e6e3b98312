/* JOB_NET_SERVE: carries a session's traffic with the outside until the server cancels the job. */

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
    json_set_optional(object, "guest", denial->guest);
    job_send_event(context, JOB_EVENT_DENIAL, object);
}

static void change_policy(struct gateway *gateway, const struct message *change, int change_fd)
{
    cleanup_policy struct policy policy = {0};
    cleanup_buffer struct buffer answer = {0};
    struct error failure = {0};
    if (policy_resolve_text(buffer_string(&change->payload), NULL, &policy, &failure) < 0 ||
        gateway_change(gateway, &policy, &failure) < 0)
        record_put_error(&answer, &failure);
    (void)message_send(change_fd, JOB_CHANGE_POLICY, &answer, NULL);
}

static int add_guest(struct gateway *gateway, struct message *message, struct error *err)
{
    struct guest_request request = {0};
    struct record record = message_record(message);
    pass_guest_request(PASS_READ(&record), &request);
    struct guest *guest = record_end(&record) < 0 ? NULL : guest_new(&request, &message->fds, 0);
    pass_guest_request(PASS_FREE, &request);
    if (!guest)
        return error_raise(err, ERROR_INTERNAL, "a sandbox's request for the network is malformed");
    gateway_add_guest(gateway, guest);
    return 0;
}

static int serve(struct gateway *gateway, const struct job *job, struct error *err)
{
    int change_fd = job->extra_fds.fds[0];
    for (;;) {
        cleanup_message struct message change = {0};
        int r = gateway_serve(gateway, job->socket_fd, change_fd, err);
        if (r <= 0 || message_receive(change_fd, &change) <= 0)
            return MIN(r, 0);
        if (change.type == JOB_CHANGE_POLICY)
            change_policy(gateway, &change, change_fd);
        else if ((r = add_guest(gateway, &change, err)) < 0)
            return r;
    }
}

int net_serve_job(struct job *job, struct error *err)
{
    bool has_proxy = job->arguments->net.has_proxy;
    bool has_dial = job->arguments->net.has_dial;
    bool has_resolver = job->arguments->net.has_resolver;
    struct fd_list *fds = &job->extra_fds;
    struct guest *first = guest_new(&job->arguments->net.first, fds, 1 + (size_t)has_proxy + has_dial + has_resolver);
    if (!first)
        return error_raise(err, ERROR_INTERNAL, "the proxy's job came with %zu descriptors", fds->count);

    const struct gateway_options options = {
        .policy = &job->policy,
        .first = first,
        .proxy_fd = has_proxy ? TAKE_FD(fds->fds[1]) : -1,
        .dial_fd = has_dial ? TAKE_FD(fds->fds[1 + has_proxy]) : -1,
        .resolver_fd = has_resolver ? TAKE_FD(fds->fds[1 + has_proxy + has_dial]) : -1,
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
