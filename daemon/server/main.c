/* sandboxd-server: answers the clients of one user, as that user. The gate starts it, hands it each connection, and
 * tells it when to stop (protocol/wire/gate_messages.h). */

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <uv.h>

#include "backends/sys/privilege.h"
#include "backends/sys/process.h"
#include "daemon/server/db/split.h"
#include "daemon/server/ipc/launcher.h"
#include "daemon/server/loop/watch.h"
#include "daemon/server/methods/approval.h"
#include "daemon/server/methods/connection.h"
#include "daemon/server/run/background.h"
#include "daemon/server/run/prebuilt.h"
#include "daemon/server/run/run.h"
#include "daemon/server/run/shell.h"
#include "daemon/server/service/admission.h"
#include "daemon/server/service/standing.h"
#include "daemon/server/upkeep/gc.h"
#include "daemon/server/upkeep/recovery.h"
#include "daemon/server/workspace/default_policy.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/text.h"

/* How long clients get to read their last replies, and unfinished work to finish. */
#define LAST_REPLIES_MS 2000
#define LAST_WORK_MS 30000
#define GATE_MESSAGES_PER_TURN 16

static struct {
    struct watch *gate;
    uv_signal_t terminate;
    int64_t stop_level; /* as in GATE_STOP */
} program;

static int log_failure(const struct error *err)
{
    log_error("%s", err->message);
    if (err->hint[0])
        log_error("hint: %s", err->hint);
    return EXIT_FAILURE;
}

static int take_start(struct message *message, struct error *err)
{
    struct record record = message_record(message);
    service.state_dir = record_get_string(&record);
    service.socket_path = record_get_string(&record);
    service.daemon_uid = (uid_t)record_get_int(&record);
    service.daemon_pid = getppid();
    user.store_fds[STORE_PRIVATE] = TAKE_FD(message->fds.fds[USER_PRIVATE_STORE]);
    user.store_fds[STORE_OPEN] = TAKE_FD(message->fds.fds[USER_OPEN_STORE]);
    /* No path leads to the database, so SQLite finds it from the working directory. */
    if (fchdir(message->fds.fds[USER_DATABASE]) < 0)
        return error_set(err, -errno, "cannot enter the database's directory");
    return host_features_decode(&record, &service.features, err);
}

/* The gate has had the text checked. */
static int take_config(struct message *message, struct error *err)
{
    struct config config;
    buffer_consume(&message->payload, sizeof(struct gate_limits));
    int r = config_parse(&message->payload, &config, err);
    if (r < 0)
        return r;
    config_free(&service.config);
    service.config = config;
    prebuilts_dismiss();
    return 0;
}

static void stop(int64_t level)
{
    program.stop_level = MAX(program.stop_level, level);
    service.stopping = true;
    condition_broadcast(&service.activity);
}

static int take_from_gate(struct message *message, struct error *err)
{
    struct record record = message_record(message);
    switch (message->type) {
    case GATE_START:
        return take_start(message, err);
    case GATE_CONFIG:
        return take_config(message, err);
    case GATE_LAUNCHER:
        launcher_attach(TAKE_FD(message->fds.fds[0]));
        prebuilts_dismiss();
        return 0;
    case GATE_CLIENT:
        connection_accept(TAKE_FD(message->fds.fds[0]), (enum admittance)record_get_int(&record));
        return 0;
    case GATE_STANDING:
        standing_take(&message->payload);
        admission_review();
        return 0;
    case GATE_STOP:
        stop(record_get_int(&record));
        return 0;
    default:
        return error_raise(err, ERROR_INTERNAL, "unexpected message %u from the gate", message->type);
    }
}

/* Returns the message's type, or 0 if none is waiting. Without the gate the server ends as in a crash. */
static uint32_t hear_gate(void)
{
    cleanup_message struct message message = {0};
    struct error err = {0};
    bool is_client = message_is_next(GATE_SOCKET_FD, GATE_CLIENT);
    int r = message_receive(GATE_SOCKET_FD, &message);
    /* Out of descriptors, a client is dropped. */
    service.report.clients_taken += is_client || message.type == GATE_CLIENT;
    if (r == -EAGAIN || (r == -EMFILE && is_client))
        return 0;
    if (r <= 0 || take_from_gate(&message, &err) < 0)
        _exit(r > 0 ? log_failure(&err) : EXIT_FAILURE);
    return message.type;
}

static void on_gate(void *unused, unsigned events)
{
    (void)unused, (void)events;
    for (int turn = 0; turn < GATE_MESSAGES_PER_TURN && hear_gate(); turn++) {
    }
}

static void on_terminate(uv_signal_t *handle, int number)
{
    (void)handle, (void)number;
    stop(1);
}

static int start_up(struct error *err)
{
    cleanup_free char *directory = service.daemon_uid == 0
                                       ? xasprintf("%s/" USERS_DIRECTORY "/%u", service.state_dir, geteuid())
                                       : xstrdup(service.state_dir);
    int r = db_open(directory, err);
    return r < 0 ? r : recovery_start(err);
}

static void describe_use(struct server_report *report)
{
    report->is_in_use = user.connections.count > 0 || service.live_runs > 0 || user.requests > 0;
    report->must_stay = user.recoveries > 0 || service.is_collecting;
    if (report->is_in_use)
        return;
    LIST_EACH (struct workspace, workspace, &user.workspaces, link) {
        report->is_in_use |= workspace->memory && workspace->pending;
        report->must_stay |= workspace->memory || workspace->inherit_env.count > 0 || workspace->warnings.count > 0;
    }
}

/* Runs get a while to end by themselves; a second signal cuts that short. */
static void end_runs(void)
{
    int64_t deadline = monotonic_ms() + service.config.stop_drain_ms;
    while (user.runs.count > 0 && program.stop_level < 2 && condition_wait(&service.activity, deadline)) {
    }
    deadline = monotonic_ms() + LAST_WORK_MS;
    do {
        LIST_EACH (struct run, run, &user.runs, link)
            run_stop(run, STATUS_CANCELLED);
    } while (user.runs.count > 0 && condition_wait(&service.activity, deadline));
}

static void wind_down(void)
{
    task_observe_ends();
    prebuilts_dismiss();
    admission_review();
    end_runs();
    background_end_all();
    approvals_withdraw_all();
    shells_close_all();

    int64_t deadline = monotonic_ms() + LAST_REPLIES_MS;
    while (connections_are_busy() && condition_wait(&service.activity, deadline)) {
    }
    connections_close_all();

    LIST_EACH (struct workspace, workspace, &user.workspaces, link)
        condition_broadcast(&workspace->changed);
    deadline = monotonic_ms() + LAST_WORK_MS;
    while (tasks_alive() > 1 && condition_wait(&service.activity, deadline)) {
    }
    if (tasks_alive() > 1) {
        log_warning("exiting with work unfinished; the next start recovers it");
        if (!service.failure)
            db_commit();
        _exit(EXIT_SUCCESS);
    }
}

static void release_everything(void)
{
    standing_end();
    watch_free(&program.gate);
    workers_retire(0);
    db_close();
    workspaces_unload();
    default_policies_unload();
    uv_stop(uv_default_loop());
}

static void serve(void *unused)
{
    (void)unused;
    static struct error err;
    if (start_up(&err) < 0) {
        service.failure = &err;
        log_failure(&err);
    }
    struct task *housekeeper = service.failure ? NULL : gc_start();
    standing_begin(describe_use);
    while (!service.stopping)
        condition_wait(&service.activity, NEVER);
    if (housekeeper)
        task_interrupt(housekeeper);
    wind_down();
    release_everything();
}

static int run_server(void)
{
    /* Root's own server needs no capability either. */
    struct error err = {0};
    if (privilege_drop_after_exec(&err) < 0 || privilege_drop_capabilities(&err) < 0)
        return log_failure(&err);
    (void)process_die_with_parent(getppid());
    process_set_name("sandboxd-server");
    /* A `pkill -HUP sandboxd` is meant for the gate. */
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    memory_use_one_arena();

    tasks_init();
    while (hear_gate() != GATE_LAUNCHER) {
    }
    program.gate = watch_new(GATE_SOCKET_FD, on_gate, NULL);
    watch_set(program.gate, WATCH_READ);
    uv_signal_init(uv_default_loop(), &program.terminate);
    uv_signal_start(&program.terminate, on_terminate, SIGTERM);
    task_start(serve, NULL);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);

    tasks_free();
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    privilege_allow_leak_check();
    return EXIT_SUCCESS;
}

static int check_config(const char *path, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    CLEANUP(config_free) struct config config = {0};
    int r = path ? read_file_at(AT_FDCWD, path, LIMIT_CONFIG_BYTES, &text) : 0;
    if (r < 0)
        return error_set(err, r, "cannot read the configuration %s", path);
    if (config_parse(&text, &config, err) < 0)
        return error_prefix(err, "%s", path);

    struct gate_limits limits = {config.total_runs, config.quota.runs, config.stop_drain_ms, config.disk_reserve_bytes};
    cleanup_buffer struct buffer payload = {0};
    buffer_append(&payload, &limits, sizeof(limits));
    buffer_append(&payload, text.data, text.size);
    r = message_send(GATE_SOCKET_FD, GATE_CONFIG, &payload, NULL);
    return r < 0 ? error_set(err, r, "cannot hand over the configuration") : 0;
}

int main(int argc, char **argv)
{
    /* To an administrator, the daemon is one program. */
    program_invocation_short_name = (char *)"sandboxd";
    struct error err = {0};
    if (fcntl(GATE_SOCKET_FD, F_GETFD) < 0) {
        fputs("sandboxd-server is a part of sandboxd, and is started by it\n", stderr);
        return 2;
    }
    if (argc == 1)
        return run_server();
    int r = string_equal(argv[1], SERVER_SPLIT_DB) ? db_split(argv[2], &err) : check_config(argv[2], &err);
    return r < 0 ? log_failure(&err) : EXIT_SUCCESS;
}
