#include "daemon/server/ipc/worker.h"

#include <sys/socket.h>

#include "daemon/server/ipc/launcher.h"
#include "daemon/server/loop/wait.h"
#include "daemon/server/loop/watch.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/text.h"
#include "protocol/json_check.h"
#include "protocol/limits.h"
#include "protocol/rpc.h"

#define SEND_TIMEOUT_MS 30000
/* Each job is a thread, and threads are shared by all users of the service. */
#define LIMIT_ACTIVE_JOBS 128

struct worker {
    struct link link;
    struct credentials credentials;
    struct lock sending;
    int socket_fd;  /* -1 until it has started, and after it has died */
    int64_t jobs;   /* waiting or active */
    int64_t active; /* not counting those that last */
    struct lock turnstile;
    struct condition job_ended;
    int64_t idle_since;
};

static struct list workers;

static struct worker *worker_for(const struct credentials *credentials)
{
    LIST_EACH (struct worker, worker, &workers, link)
        if (credentials_equal(&worker->credentials, credentials))
            return worker;

    struct worker *worker = xcalloc(1, sizeof(*worker));
    worker->credentials = credentials_copy(credentials);
    worker->socket_fd = -1;
    list_append(&workers, &worker->link);
    return worker;
}

static int start(struct worker *worker, struct error *err)
{
    cleanup_buffer struct buffer payload = {0};
    credentials_encode(&worker->credentials, &payload);
    int fd = launcher_request(LAUNCH_WORKER, &payload, NULL, err);
    if (fd >= 0)
        worker->socket_fd = fd;
    return MIN(fd, 0);
}

/* Nothing ever arrives on a worker's socket but the launcher's word that it could not start the worker. */
static int check_start(struct worker *worker, struct error *err)
{
    cleanup_message struct message message = {0};
    int r = worker->socket_fd < 0 ? -EAGAIN : message_receive(worker->socket_fd, &message);
    if (r != -EAGAIN)
        fd_close(&worker->socket_fd);
    return r > 0 ? launcher_failure(&message, err) : 0;
}

static int send_job(struct worker *worker, const struct buffer *payload, const struct fd_list *fds, struct error *err)
{
    int r = -EPIPE;
    for (int attempt = 0; attempt < 2 && (r == -EPIPE || r == -ECONNRESET || r == -ENOTCONN); attempt++) {
        if (attempt > 0 && (r = check_start(worker, err)) < 0)
            return r;
        if (worker->socket_fd < 0 && (r = start(worker, err)) < 0)
            return r;
        r = task_send(&worker->socket_fd, monotonic_ms() + SEND_TIMEOUT_MS, JOB_REQUEST, payload, fds);
    }
    return r < 0 ? error_set(err, r, "cannot reach the worker of uid %u", worker->credentials.uid) : 0;
}

/* Returns our end of the job's socket. */
static int submit(struct worker *worker, const struct buffer *request, const struct fd_list *fds, struct error *err)
{
    CLEANUP(socket_pair_close) struct socket_pair pair = SOCKET_PAIR_CLOSED;
    int r = socket_pair_open(&pair, fds, err);
    if (r < 0)
        return r;
    LOCK_HOLD(&worker->sending);
    r = send_job(worker, request, &pair.passed, err);
    return r < 0 ? r : TAKE_FD(pair.ours);
}

/* A result may be put into a client's reply as it is. */
static bool is_object_on_one_line(const struct buffer *text)
{
    const struct json_bounds bounds = {LIMIT_JSON_DEPTH, SIZE_MAX};
    return text->size >= 2 && text->data[0] == '{' && text->data[text->size - 1] == '}' &&
           !memchr(text->data, '\n', text->size) && json_check(text->data, text->size, &bounds, NULL) >= 0;
}

static int take_reply(const struct message *message, struct job_reply *ret, struct error *err)
{
    cleanup_job_reply struct job_reply reply = {0};
    if (job_reply_decode(message, &reply) < 0 || !is_object_on_one_line(&reply.result))
        return error_raise(err, ERROR_INTERNAL, "the worker's reply is malformed");
    *ret = reply;
    reply = (struct job_reply){0};
    return 0;
}

static int take_error(struct json_object *error, struct json_object *details, struct error *err)
{
    struct json_object *data = json_get(error, "data");
    if (details && json_object_is_type(data, json_type_object)) {
        json_object_object_foreach (data, key, value)
            if (!string_equal(key, "kind") && !string_equal(key, "hint"))
                json_set(details, key, json_object_get(value));
    }
    return error_negative(rpc_error_decode(error, err));
}

static int report_death(struct worker *worker, struct error *err)
{
    int r = worker->sending.held ? 0 : check_start(worker, err);
    if (r < 0)
        return r;
    log_warning("the worker of uid %u died during a job", worker->credentials.uid);
    error_raise(err, ERROR_IO, "the process that does this user's file work died before it finished");
    error_hint(err, "nothing is lost; try again");
    return WORKER_DIED;
}

static int await_answer(struct worker *worker, int fd, const struct job_hooks *hooks, struct job_reply *ret,
                        struct error *err)
{
    const struct caller *caller = hooks->caller ?: &(struct caller){0};
    for (;;) {
        if (hooks->interruptible && task_is_interrupted())
            shutdown(fd, SHUT_WR);

        cleanup_message struct message message = {0};
        /* Always through the loop, so that a flood of events cannot hold the processor. */
        task_wait_readable(fd, NEVER);
        int r = message_receive(fd, &message);
        if (r == -EAGAIN)
            continue;
        if (r <= 0)
            return r == 0 ? report_death(worker, err) : error_set(err, r, "cannot read the worker's answer");
        if (message.type == JOB_REPLY)
            return take_reply(&message, ret, err);

        cleanup_json struct json_object *value = NULL;
        if (json_parse_reply(buffer_string(&message.payload), message.payload.size, &value, NULL) < 0)
            return error_raise(err, ERROR_INTERNAL, "the worker's answer is malformed");
        if (message.type == JOB_ERROR)
            return take_error(value, caller->details, err);
        if (message.type != JOB_EVENT_PROGRESS && hooks->on_event)
            hooks->on_event(hooks->context, (enum job_message)message.type, value);
        if (message.type == JOB_EVENT_PROGRESS && caller->report_progress &&
            json_object_is_type(value, json_type_object))
            caller->report_progress(caller->context, value);
    }
}

static void await_turn(struct worker *worker)
{
    LOCK_HOLD(&worker->turnstile);
    while (worker->active >= LIMIT_ACTIVE_JOBS)
        condition_wait(&worker->job_ended, NEVER);
    worker->active++;
}

int worker_call(const struct credentials *credentials, enum job_kind kind, const struct buffer *request,
                const struct fd_list *fds, const struct job_hooks *hooks, struct job_reply *ret, struct error *err)
{
    struct worker *worker = worker_for(credentials);
    worker->jobs++;
    /* The quota on runs bounds the jobs that last. */
    bool lasts = job_traits[kind].lasts;
    if (!lasts)
        await_turn(worker);
    cleanup_fd int fd = submit(worker, request, fds, err);
    int r = fd < 0 ? fd : await_answer(worker, fd, hooks, ret, err);
    worker->active -= !lasts;
    condition_broadcast(&worker->job_ended);
    worker->jobs--;
    worker->idle_since = monotonic_ms();
    return r;
}

void workers_retire(int64_t idle_ms)
{
    LIST_EACH (struct worker, worker, &workers, link) {
        if (worker->jobs > 0 || monotonic_ms() - worker->idle_since < idle_ms)
            continue;
        list_remove(&workers, &worker->link);
        fd_close(&worker->socket_fd);
        credentials_free(&worker->credentials);
        free(worker);
    }
}
