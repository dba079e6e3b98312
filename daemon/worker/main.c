/* sandboxd-worker: takes jobs from the daemon, and runs them side by side. The launcher has made it the caller. */

#include <git2.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "backends/sys/privilege.h"
#include "backends/view/visibility.h"
#include "daemon/worker/job.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/text.h"
#include "protocol/policy/json/policy_json.h"
#include "protocol/rpc.h"
#include "protocol/wire/jobs.h"

#define TRIM_AFTER_JOB_MS 100
#define IDLE_THREADS 16

static const struct job_method *find_method(const char *name)
{
    const struct job_method *tables[] = {stage_job_methods, policy_job_methods};
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        for (const struct job_method *method = tables[i]; method->name; method++)
            if (string_equal(method->name, name))
                return method;
    return NULL;
}

static int decode_workspace(struct json_object *object, struct job_workspace *workspace, struct error *err)
{
    int mode = MODE_AUTO;
    int r = FIELDS_DECODE(object, "job.workspace", err, FIELD_STRING("id", &workspace->id),
                          FIELD_PATH("source", &workspace->source), FIELD_CHOICE("mode", &mode, stage_mode_names),
                          FIELD_PATH("store_path", &workspace->store_path), FIELD_BOOL("live", &workspace->is_live));
    workspace->mode = (enum stage_mode)mode;
    return r;
}

static int run_job(struct job *job, const struct buffer *text, struct error *err)
{
    const char *policy = strchr(buffer_string(text), '\n');
    if (!policy)
        return error_raise(err, ERROR_INTERNAL, "the job has no policy");
    cleanup_json struct json_object *request = NULL;
    int r = json_parse_reply(text->data, (size_t)(policy - text->data), &request, err);
    if (r < 0)
        return r;

    const char *name = NULL;
    struct json_object *workspace = NULL;
    r = FIELDS_DECODE(request, "job", err, FIELD_STRING("method", &name, .required = true),
                      FIELD_OBJECT("workspace", &workspace), FIELD_PATH("home", &job->home),
                      FIELD_PATH("state_dir", &job->state_dir), FIELD_OBJECT("params", &job->params));
    if (r == 0)
        r = decode_workspace(workspace, &job->workspace, err);
    if (r == 0)
        r = policy_resolve_text(policy + 1, NULL, &job->policy, err);
    if (r < 0)
        return r;

    policy_expand_home(&job->policy, job->home);
    size_t attached_at = MIN(strlen(text->data) + 1, text->size);
    job->attachment = text->data + attached_at;
    job->attachment_size = text->size - attached_at;

    const struct job_method *method = find_method(name);
    if (!method)
        return error_raise(err, ERROR_INTERNAL, "the worker has no method %s", name);
    return method->handle(job, err);
}

static void send_answer(const struct job *job, int result, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    if (result >= 0) {
        json_write(&text, job->result);
        int r = message_send(job->socket_fd, JOB_RESULT, &text, NULL);
        if (r == 0 || r == -EPIPE)
            return;
        error_set(err, r == -EMSGSIZE ? -E2BIG : r, "cannot hand over a result of %zu bytes", text.size);
        buffer_free(&text);
    } else if (!err->message[0]) {
        error_set(err, result, "the worker failed");
    }
    cleanup_json struct json_object *error = rpc_error_new(err, job->details);
    json_write(&text, error);
    (void)message_send(job->socket_fd, JOB_ERROR, &text, NULL);
}

static void handle_job(struct message *message)
{
    int64_t started_ms = monotonic_ms();
    struct job job = {
        .socket_fd = message->fds.fds[JOB_FD_SOCKET],
        .store_fd = message->fds.fds[JOB_FD_STORE],
        .durable_fd = message->fds.fds[JOB_FD_DURABLE],
        .reported_ms = started_ms,
        .result = json_new_object(),
        .details = json_new_object(),
    };
    for (size_t i = JOB_FD_EXTRA; i < message->fds.count; i++)
        fd_list_add(&job.extra_fds, TAKE_FD(message->fds.fds[i]));

    struct error err = {0};
    int r = run_job(&job, &message->payload, &err);
    fd_list_close(&job.extra_fds);
    send_answer(&job, r, &err);

    json_object_put(job.result);
    json_object_put(job.details);
    policy_free(&job.policy);
    free(job.workspace.source);
    free(job.workspace.store_path);
    free(job.home);
    free(job.state_dir);
    if (monotonic_ms() - started_ms > TRIM_AFTER_JOB_MS)
        malloc_trim(0);
}

/* Other threads may be in the middle of a job, so no exit handler may run. */
static void receive_job(struct message *ret)
{
    for (;;) {
        int r = message_receive(WORKER_SOCKET_FD, ret);
        if (r > 0 && ret->type == WORKER_JOB && ret->fds.count >= JOB_FD_EXTRA)
            return;
        if (r == 0)
            _exit(EXIT_SUCCESS);
        log_error("cannot read a job: %s", strerror(r < 0 ? -r : EBADMSG));
        /* The job is dropped, which the daemon reads from the end of its socket. */
        if (r != -EMFILE)
            _exit(EXIT_FAILURE);
    }
}

static atomic_int waiting_threads;

static void *serve(void *unused);

/* Without one, the next job waits until a thread comes free. */
static void add_thread(void)
{
    pthread_t thread;
    waiting_threads++;
    int r = pthread_create(&thread, NULL, serve, NULL);
    if (r == 0) {
        pthread_detach(thread);
    } else {
        waiting_threads--;
        log_error("cannot start a thread: %s", strerror(r));
    }
}

/* Idle threads wait on the socket itself, so a job starts with one wake-up. One of them is always left waiting. */
static void serve_one_job(void)
{
    cleanup_message struct message message = {0};
    receive_job(&message);
    if (--waiting_threads == 0)
        add_thread();
    handle_job(&message);
}

static void *serve(void *unused)
{
    do
        serve_one_job();
    while (++waiting_threads <= IDLE_THREADS);
    waiting_threads--;
    return unused;
}

int main(void)
{
    /* The worker holds descriptors that its own user could not open. */
    if (privilege_drop_after_exec(NULL) < 0 || git_libgit2_init() < 0) {
        log_error("cannot initialise the worker");
        return EXIT_FAILURE;
    }
    prctl(PR_SET_NAME, "sandboxd-worker");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    umask(0);
    /* Each workspace's proxy holds many descriptors, and must not starve an apply. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    for (;;) {
        waiting_threads++;
        serve_one_job();
    }
}
