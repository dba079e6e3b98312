/* The gate's life: it starts up, turns its loop until it is told to stop or has been idle, and waits for its servers.
 */

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>

#include "daemon/gate/delegation.h"
#include "daemon/gate/listener.h"
#include "daemon/gate/options.h"
#include "daemon/gate/places.h"
#include "daemon/gate/programs.h"
#include "daemon/gate/state_directory.h"
#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/wire/launch_requests.h"

#define EXIT_USAGE 2
/* A daemon that answers has normally put every source right, but one hung source must not keep it from starting. */
#define START_PATIENCE_MS 10000
#define ACCEPT_PAUSE_MS 100
#define LONGEST_SLEEP_MS 60000
/* A turn that begins later than this after it was due was held up. */
#define LATENESS_MS 1000
#define INTERRUPT_INTERVAL_US 2000

struct gate gate = {.state_fd = -1};

static struct options options;
static int listener_fd = -1;
static int signal_pipe[2]; /* wakes the loop */
static atomic_int signal_counts[NSIG];
static int exit_status;

static int report(const struct error *err, int status)
{
    log_error("%s", err->message);
    if (err->hint[0])
        log_error("hint: %s", err->hint);
    return status;
}

static void on_signal(int number)
{
    int saved = errno;
    signal_counts[number]++;
    if (number != SIGALRM && write(signal_pipe[1], "", 1) < 0)
        errno = saved;
}

static int take_signals(struct error *err)
{
    if (pipe2(signal_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_set(err, -errno, "cannot make a pipe");
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD, SIGALRM};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL);
}

/* A peer can queue a lingering socket in its connection, and closing that connection then waits for as long as the peer
 * likes. Any signal ends such a wait, so a timer keeps sending one while the gate is not asleep. */
static void interrupt_waits(bool on)
{
    struct timeval interval = {.tv_usec = on ? INTERRUPT_INTERVAL_US : 0};
    (void)setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, NULL);
}

static int load_config(struct error *err)
{
    const char *path = options.config_path;
    if (path && options.config_is_optional && access(path, F_OK) < 0 && errno == ENOENT)
        path = NULL;
    int r = program_run(PROGRAM_SERVER, (const char *[]){SERVER_CHECK_CONFIG, path, NULL}, &gate.config, err);
    if (r == 0)
        memcpy(&gate.limits, gate.config.data, sizeof(gate.limits));
    return r;
}

static void reload(void)
{
    if (load_config(&(struct error){0}) < 0) {
        log_error("the old configuration stays in force");
        return;
    }
    TENANT_EACH (tenant)
        tenant_send(tenant, GATE_CONFIG, &gate.config, -1);
    log_info("the configuration was reloaded");
}

static int start_up(struct error *err)
{
    int r = take_signals(err);
    if (r == 0)
        r = programs_open(err);
    if (r == 0)
        r = load_config(err);
    if (r == 0)
        r = state_directory_open(options.state_dir, err);
    if (r == 0 && geteuid() == 0)
        r = program_run(PROGRAM_SERVER, (const char *[]){SERVER_SPLIT_DB, gate.state_dir, NULL}, NULL, err);
    if (r == 0)
        r = state_directory_find_users(err);
    if (r < 0)
        return r;

    gate.cgroup_dir = delegation_claim();
    r = program_run(PROGRAM_LAUNCHER, (const char *[]){LAUNCHER_PROBE, gate.state_dir, gate.cgroup_dir, NULL},
                    &gate.features, err);
    listener_fd = r < 0 ? r : listener_open(options.socket_path, options.socket_mode, err);
    return MIN(listener_fd, 0);
}

/* The servers hear of it first: once the socket is gone, no run starts. */
static void stop(void)
{
    gate.stop_signals++;
    sd_notify(0, "STOPPING=1");
    TENANT_EACH (tenant)
        tenant_stop(tenant);
    listener_close(&listener_fd);
}

static void act_on_signals(void)
{
    char wake_ups[256];
    if (read(signal_pipe[0], wake_ups, sizeof(wake_ups)) <= 0)
        return;
    if (atomic_exchange(&signal_counts[SIGCHLD], 0))
        tenants_reap();
    if (atomic_exchange(&signal_counts[SIGHUP], 0))
        reload();
    for (int stops = atomic_exchange(&signal_counts[SIGTERM], 0) + atomic_exchange(&signal_counts[SIGINT], 0);
         stops-- > 0;)
        stop();
}

/* Returns when the listener opens, which it does once recovery is done or has taken too long. */
static int64_t announce_if_ready(int64_t deadline)
{
    bool has_recovered = true;
    TENANT_EACH (tenant)
        has_recovered &= tenant->has_recovered;
    if (!has_recovered && gate.now_ms < deadline)
        return NEVER;

    /* One user's trouble is no reason to fail the others, but an unprivileged daemon has no others. */
    const struct tenant *owner = geteuid() == 0 ? NULL : tenant_get(geteuid());
    if (owner && has_recovered && owner->report.phase != SERVER_READY) {
        exit_status = EXIT_FAILURE;
        stop();
    } else {
        log_info("version %s is listening on %s", SANDBOXD_VERSION, gate.socket_path ?: "the socket from systemd");
        sd_notify(0, "READY=1");
    }
    return gate.now_ms;
}

static int64_t stop_if_idle(int64_t ready_ms)
{
    int64_t used_ms = ready_ms;
    TENANT_EACH (tenant)
        used_ms = tenant_is_in_use(tenant) ? NEVER : MAX(used_ms, tenant->used_ms);
    if (options.idle_exit_ms == 0 || used_ms == NEVER || gate.stop_signals > 0)
        return NEVER;
    if (gate.now_ms >= used_ms + options.idle_exit_ms)
        stop();
    return used_ms + options.idle_exit_ms;
}

static int64_t feed_watchdog(void)
{
    static int64_t due_ms;
    uint64_t watchdog_us = 0;
    if (gate.now_ms >= due_ms) {
        bool is_watched = sd_watchdog_enabled(0, &watchdog_us) > 0 && sd_notify(0, "WATCHDOG=1") != 0;
        due_ms = is_watched ? gate.now_ms + (int64_t)MAX(watchdog_us / 3000, 1) : NEVER;
    }
    return due_ms;
}

/* Sleeps until something happens or `due_ms`, and takes in what the servers say. Returns whether clients wait. */
static bool sleep_until(int64_t due_ms, bool accepts)
{
    size_t count = gate.tenant_count;
    cleanup_free struct pollfd *fds = xcalloc(count + 2, sizeof(*fds));
    size_t used = 0;
    fds[used++] = (struct pollfd){accepts ? listener_fd : -1, POLLIN};
    fds[used++] = (struct pollfd){signal_pipe[0], POLLIN};
    TENANT_EACH (tenant)
        if (tenant->server_fd >= 0)
            fds[used++] = (struct pollfd){tenant->server_fd, POLLIN};

    static int64_t woke_ms;
    int64_t sleep_ms = MIN(MAX(due_ms - gate.now_ms, 0), LONGEST_SLEEP_MS);
    interrupt_waits(false);
    (void)poll(fds, used, (int)sleep_ms);
    interrupt_waits(true);
    int64_t real_ms = monotonic_ms();
    gate.now_ms += woke_ms ? MIN(real_ms - woke_ms, sleep_ms + LATENESS_MS) : 0;
    woke_ms = real_ms;

    used = 2;
    TENANT_EACH (tenant)
        tenant_listen(tenant, tenant->server_fd >= 0 && fds[used++].revents);
    if (fds[1].revents)
        act_on_signals();
    return fds[0].revents && listener_fd >= 0;
}

static void serve(void)
{
    gate.now_ms = monotonic_ms();
    const int64_t start_deadline = gate.now_ms + START_PATIENCE_MS;
    int64_t ready_ms = NEVER;
    int64_t accept_ms = 0;
    for (;;) {
        if (ready_ms == NEVER && gate.stop_signals == 0)
            ready_ms = announce_if_ready(start_deadline);
        int64_t due_ms = ready_ms == NEVER && gate.stop_signals == 0 ? start_deadline : stop_if_idle(ready_ms);
        bool has_servers = false;
        TENANT_EACH (tenant) {
            int64_t tenant_ms = tenant_tend(tenant);
            due_ms = MIN(due_ms, tenant_ms);
            has_servers |= tenant->state != TENANT_ABSENT;
        }
        if (gate.stop_signals > 0 && !has_servers)
            return;
        places_grant();

        int64_t watchdog_ms = feed_watchdog();
        bool is_paused = gate.now_ms < accept_ms;
        due_ms = MIN(MIN(due_ms, watchdog_ms), is_paused ? accept_ms : NEVER);
        if (sleep_until(due_ms, ready_ms != NEVER && !is_paused) && !listener_accept(listener_fd))
            accept_ms = gate.now_ms + ACCEPT_PAUSE_MS;
    }
}

int main(int argc, char **argv)
{
    struct error err = {0};
    int r = daemon_options_parse(argc, argv, &options, &err);
    if (r < 0)
        error_hint(&err, "see 'sandboxd --help'");
    if (r != 0)
        return r < 0 ? report(&err, EXIT_USAGE) : EXIT_SUCCESS;

    umask(077);
    if (start_up(&err) < 0)
        return report(&err, err.kind == ERROR_BUSY ? EX_TEMPFAIL : EXIT_FAILURE);
    serve();
    interrupt_waits(false);
    return exit_status;
}
