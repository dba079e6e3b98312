/* sandboxd: starts up, serves until it is told to stop or has been idle for long enough, and winds down. */

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>
#include <uv.h>

#include "daemon/server/delegation.h"
#include "daemon/server/directory.h"
#include "daemon/server/ipc/launcher.h"
#include "daemon/server/listener.h"
#include "daemon/server/methods/connection.h"
#include "daemon/server/methods/tools.h"
#include "daemon/server/options.h"
#include "daemon/server/run/background.h"
#include "daemon/server/run/prebuilt.h"
#include "daemon/server/run/run.h"
#include "daemon/server/service/admission.h"
#include "daemon/server/upkeep/gc.h"
#include "daemon/server/upkeep/recovery.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"

#define EXIT_USAGE 2
/* How long clients get to read their last replies, and unfinished work to finish. */
#define LAST_REPLIES_MS 2000
#define LAST_WORK_MS 30000

static struct {
    struct options options;
    uv_signal_t signals[3];
    uv_timer_t watchdog;
    int stop_signals;
    bool reload_wanted;
    int exit_status;
} program;

static int report(const struct error *err, int exit_status)
{
    log_error("%s", err->message);
    if (err->hint[0])
        log_error("hint: %s", err->hint);
    return exit_status;
}

static int load_config(struct error *err)
{
    const char *path = program.options.config_path;
    if (path && program.options.config_is_optional && access(path, F_OK) < 0 && errno == ENOENT)
        path = NULL;
    struct config config;
    int r = config_load(path, &config, err);
    if (r < 0)
        return r;
    config_free(&service.config);
    service.config = config;
    return 0;
}

static void reload(void)
{
    struct error err;
    if (load_config(&err) < 0) {
        log_error("%s; the old configuration stays in force", err.message);
        return;
    }
    log_info("the configuration was reloaded");
    prebuilts_dismiss(NULL);
    admission_review();
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)handle;
    if (number == SIGHUP)
        program.reload_wanted = true;
    else
        program.stop_signals++;
    condition_broadcast(&service.activity);
}

static void on_watchdog(uv_timer_t *timer)
{
    (void)timer;
    sd_notify(0, "WATCHDOG=1");
}

static void start_handles(void)
{
    static const int numbers[ARRAY_SIZE(program.signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        uv_signal_init(uv_default_loop(), &program.signals[i]);
        uv_signal_start(&program.signals[i], on_signal, numbers[i]);
    }
    uint64_t watchdog_us = 0;
    uv_timer_init(uv_default_loop(), &program.watchdog);
    if (sd_watchdog_enabled(0, &watchdog_us) > 0)
        uv_timer_start(&program.watchdog, on_watchdog, 0, MAX(watchdog_us / 3000, 1));
}

static int probe_host(struct error *err)
{
    cleanup_message struct message answer = {0};
    int r = launcher_call(LAUNCH_PROBE, NULL, NULL, &answer, err);
    struct record record = message_record(&answer);
    return r < 0 ? r : host_features_decode(&record, &service.features, err);
}

/* The launcher comes before the database's thread, so that it is forked from a process that has none. */
static int start_up(struct error *err)
{
    int r = load_config(err);
    if (r == 0)
        r = state_directory_open(program.options.state_dir, err);
    if (r < 0)
        return r;

    cleanup_free char *cgroup = delegation_claim();
    cleanup_free char *database = xasprintf("%s/sandboxd.db", service.state_dir);
    r = launcher_start(service.state_dir, cgroup, err);
    if (r == 0)
        r = db_open(database, err);
    if (r == 0)
        r = probe_host(err);
    if (r == 0)
        r = listener_open(program.options.socket_path, program.options.socket_mode, err);
    if (r == 0)
        r = recovery_start(err);
    return r < 0 ? r : listener_start(err);
}

/* Exiting would lose a layer that lives in memory. */
static bool is_idle(void)
{
    if (service.connections > 0 || service.live_runs > 0)
        return false;
    LIST_EACH (struct user, user, &users, link)
        LIST_EACH (struct workspace, workspace, &user->workspaces, link)
            if (workspace->memory && workspace->pending)
                return false;
    return true;
}

static void serve(void)
{
    int64_t patience = program.options.idle_exit_ms;
    service.last_used_ms = monotonic_ms();
    while (program.stop_signals == 0) {
        if (program.reload_wanted)
            reload();
        program.reload_wanted = false;

        int64_t deadline = patience > 0 && is_idle() ? service.last_used_ms + patience : NEVER;
        if (monotonic_ms() >= deadline)
            return;
        condition_wait(&service.activity, deadline);
    }
}

static bool cancel_runs(bool really)
{
    bool any = false;
    LIST_EACH (struct user, user, &users, link) {
        LIST_EACH (struct run, run, &user->runs, link) {
            any = true;
            if (really)
                run_stop(run, STATUS_CANCELLED);
        }
    }
    return any;
}

/* Runs get a while to end by themselves; a second signal cuts that short. */
static void end_runs(void)
{
    int64_t deadline = monotonic_ms() + service.config.stop_drain_ms;
    while (cancel_runs(false) && program.stop_signals < 2 && condition_wait(&service.activity, deadline)) {
    }
    deadline = monotonic_ms() + LAST_WORK_MS;
    while (cancel_runs(true) && condition_wait(&service.activity, deadline)) {
    }
}

static void wind_down(void)
{
    sd_notify(0, "STOPPING=1");
    service.stopping = true;
    listener_close();
    prebuilts_dismiss(NULL);
    admission_review();
    end_runs();
    background_end_all();
    tools_stop();

    int64_t deadline = monotonic_ms() + LAST_REPLIES_MS;
    while (connections_are_busy() && condition_wait(&service.activity, deadline)) {
    }
    connections_close_all();

    LIST_EACH (struct user, user, &users, link)
        LIST_EACH (struct workspace, workspace, &user->workspaces, link)
            condition_broadcast(&workspace->changed);
    deadline = monotonic_ms() + LAST_WORK_MS;
    while (service.background_tasks > 0 && condition_wait(&service.activity, deadline)) {
    }
    if (service.background_tasks > 0) {
        log_warning("exiting with work unfinished; the next start recovers it");
        (void)db_commit(NULL);
        _exit(program.exit_status);
    }
}

static void release_everything(void)
{
    workers_retire(0);
    launcher_stop();
    db_close();
    workspaces_unload();
    users_free();
    if (service.features)
        host_features_free(service.features);
    config_free(&service.config);
    free(service.state_dir);
    free(service.socket_path);
    uv_stop(uv_default_loop());
}

static void run_daemon(void *unused)
{
    (void)unused;
    struct error err = {0};
    if (start_up(&err) < 0) {
        program.exit_status = report(&err, err.kind == ERROR_BUSY ? EX_TEMPFAIL : EXIT_FAILURE);
    } else {
        log_info("version %s is listening on %s", SANDBOXD_VERSION, service.socket_path ?: "the socket from systemd");
        sd_notify(0, "READY=1");
        struct task *housekeeper = service_start_task(gc_task, NULL);
        serve();
        task_interrupt(housekeeper);
    }
    wind_down();
    release_everything();
}

int main(int argc, char **argv)
{
    struct error err = {0};
    int r = options_parse(argc, argv, &program.options, &err);
    if (r < 0)
        error_hint(&err, "see 'sandboxd --help'");
    if (r != 0)
        return r < 0 ? report(&err, EXIT_USAGE) : EXIT_SUCCESS;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    umask(077);
    /* Or the database's thread would get an arena of its own, whose free end malloc_trim() never gives back. */
    (void)mallopt(M_ARENA_MAX, 1);
    tasks_init();
    start_handles();
    task_start(run_daemon, NULL);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);

    tasks_free();
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    options_free(&program.options);
    return program.exit_status;
}
