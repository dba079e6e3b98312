/* sandboxd-worker: takes jobs from the server, and runs them side by side. The launcher has made it the caller. */

#include <assert.h>
#include <git2.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "backends/sys/privilege.h"
#include "backends/sys/process.h"
#include "backends/view/view_build.h"
#include "daemon/worker/job.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/policy/json/policy_json.h"
#include "protocol/rpc.h"

#define TRIM_AFTER_JOB_MS 100
#define IDLE_THREADS 16

static job_handler *const handlers[JOB_KIND_COUNT] = {
    [JOB_SOURCE_INSPECT] = source_inspect_job,
    [JOB_STAGE_CREATE] = stage_create_job,
    [JOB_STAGE_FORK] = stage_fork_job,
    [JOB_STAGE_DESTROY] = stage_destroy_job,
    [JOB_STAGE_TIDY] = stage_tidy_job,
    [JOB_STAGE_SYNC] = stage_sync_job,
    [JOB_STAGE_USAGE] = stage_usage_job,
    [JOB_STAGE_STATUS] = stage_status_job,
    [JOB_STAGE_KEEP] = stage_keep_job,
    [JOB_RUN_BEGIN] = run_begin_job,
    [JOB_RUN_CONFIRM] = run_confirm_job,
    [JOB_RUN_END] = run_end_job,
    [JOB_STORE_USAGE] = store_usage_job,
    [JOB_STORE_RECOVER] = store_recover_job,
    [JOB_STORE_GC] = store_gc_job,
    [JOB_STORE_TRIM] = store_trim_job,
    [JOB_STORE_FIND_REVERSAL] = store_find_reversal_job,
    [JOB_NET_SERVE] = net_serve_job,
    [JOB_JUDGE_REFUSALS] = judge_refusals_job,
    [JOB_CHANGES] = changes_job,
    [JOB_DIFF] = diff_job,
    [JOB_EXPORT] = export_job,
    [JOB_APPLY] = apply_job,
    [JOB_DISCARD] = discard_job,
    [JOB_UNDO] = undo_job,
    [JOB_REDO] = redo_job,
    [JOB_CHECKPOINT] = checkpoint_job,
    [JOB_ROLLBACK] = rollback_job,
    [JOB_HISTORY] = history_job,
    [JOB_REVERT] = revert_job,
    [JOB_RESOLVE] = resolve_job,
    [JOB_CHECK_PATH] = check_path_job,
    [JOB_MASKS] = masks_job,
};

static int run_job(struct job *job, const struct message *message, struct error *err)
{
    CLEANUP(job_request_free) struct job_request request = {0};
    if (job_request_decode(message, &request) < 0)
        return error_raise(err, ERROR_INTERNAL, "the worker's job is malformed");
    job->arguments = &request.arguments;
    job->state_dir = request.state_dir;
    job->stage = (struct stage_spec){
        .store_fd = message->fds.fds[JOB_FD_STORE],
        .durable_fd = message->fds.fds[JOB_FD_DURABLE],
        .store_path = request.workspace.store_path,
        .id = request.workspace.id,
        .source = request.workspace.source,
        .home = request.home,
        .mode = request.workspace.mode,
        .is_live = request.workspace.is_live,
        .policy = &job->policy,
        .progress = &job->progress,
    };

    int r = json_parse_reply(request.params, strlen(request.params), &job->params, err);
    if (r == 0)
        r = policy_resolve_text(request.policy, NULL, &job->policy, err);
    if (r < 0)
        return r;
    policy_expand_home(&job->policy, job->stage.home);

    assert(handlers[request.kind]);
    return handlers[request.kind](job, err);
}

static void send_answer(struct job *job, int result, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    if (result >= 0) {
        json_write(&job->reply.result, job->result);
        job_reply_encode(&job->reply, &text);
        int r = message_send(job->socket_fd, JOB_REPLY, &text, NULL);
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
        .progress = {job_report_progress, &job},
        .reported_ms = started_ms,
        .result = json_new_object(),
        .details = json_new_object(),
    };
    for (size_t i = JOB_FD_EXTRA; i < message->fds.count; i++)
        fd_list_add(&job.extra_fds, TAKE_FD(message->fds.fds[i]));

    struct error err = {0};
    int r = run_job(&job, message, &err);
    fd_list_close(&job.extra_fds);
    send_answer(&job, r, &err);

    json_object_put(job.result);
    json_object_put(job.details);
    policy_free(&job.policy);
    json_object_put(job.params);
    job_reply_free(&job.reply);
    if (monotonic_ms() - started_ms > TRIM_AFTER_JOB_MS)
        memory_trim();
}

/* Other threads may be in the middle of a job, so no exit handler may run. */
static void receive_job(struct message *ret)
{
    static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER;

    for (;;) {
        pthread_mutex_lock(&reading);
        int r = message_receive(WORKER_SOCKET_FD, ret);
        pthread_mutex_unlock(&reading);
        if (r > 0 && ret->type == JOB_REQUEST && ret->fds.count >= JOB_FD_EXTRA)
            return;
        if (r == 0)
            _exit(EXIT_SUCCESS);
        log_error("cannot read a job: %s", strerror(r < 0 ? -r : EBADMSG));
        /* The job is dropped, which the server reads from the end of its socket. */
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

/* The thread that reads a job also does it, so it starts with one wake-up. Another is always left waiting. */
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
    process_set_name("sandboxd-worker");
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
