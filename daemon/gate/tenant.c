#include "daemon/gate/tenant.h"

#include <assert.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "backends/sys/disk_space.h"
#include "daemon/gate/admittance.h"
#include "daemon/gate/places.h"
#include "daemon/gate/programs.h"
#include "daemon/gate/state_directory.h"
#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/test_hook.h"

/* A server needs no group. And without the same gid, the user's other processes cannot lower its resource limits. */
#define NO_GROUP 65534
#define RESTART_PAUSE_MS 100
#define RETIRE_AFTER_MS (test_hook("QUICK_RETIREMENT") ? 200 : 600000)
#define VISIT_INTERVAL_MS 3600000
/* So many servers are started unasked at a time, not counting those that have taken longer than this. */
#define CONCURRENT_VISITS 4
#define SLOW_VISIT_MS 10000
/* A server that crashes after so long has no fault that would come straight back. */
#define HEALTHY_LIFE_MS 60000
#define SILENCE_LIMIT_MS 30000
#define SUSPENSION_LIMIT_MS 5000
/* Longer than a server allows itself after the runs have drained, and than a launcher allows itself. */
#define STOPPING_LIMIT_MS 70000
#define CLEARING_LIMIT_MS 15000
#define DISK_CHECK_MS 20
/* With no more than these unacknowledged, a server's socket cannot fill. */
#define CLIENTS_IN_FLIGHT 64

struct tenant *tenant_get(uid_t uid)
{
    TENANT_EACH (tenant)
        if (tenant->uid == uid)
            return tenant;
    struct tenant *tenant = xmalloc(sizeof(*tenant));
    *tenant = (struct tenant){.uid = uid, .server_fd = -1, .launcher_fd = -1};
    gate.tenants = array_reserve(gate.tenants, &gate.tenant_capacity, gate.tenant_count + 1, sizeof(struct tenant *));
    return gate.tenants[gate.tenant_count++] = tenant;
}

static void set_state(struct tenant *tenant, enum tenant_state state)
{
    assert(state == TENANT_ABSENT ? !tenant->server_pid && !tenant->launcher_pid : state >= tenant->state);
    if (state != tenant->state)
        tenant->state_ms = gate.now_ms;
    tenant->state = state;
}

/* The only words that the gate ever says to a client. */
static void turn_away(int fd)
{
    static const char reply[] =
        "{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-32000,"
        "\"message\":\"the daemon has no server that can take this connection\","
        "\"data\":{\"kind\":\"unavailable\",\"hint\":\"try again; the daemon's log says why\"}}}\n";
    (void)send(fd, reply, strlen(reply), MSG_NOSIGNAL | MSG_DONTWAIT);
    close(fd);
}

static void turn_all_away(struct tenant *tenant)
{
    while (tenant->waiting_count > 0)
        turn_away(tenant->waiting[--tenant->waiting_count]);
}

void tenant_add_client(struct tenant *tenant, int fd)
{
    if (tenant->waiting_count == LIMIT_WAITING_CLIENTS) {
        turn_away(fd);
        return;
    }
    tenant->waiting[tenant->waiting_count++] = fd;
    if (tenant->waiting_count == LIMIT_WAITING_CLIENTS)
        log_warning("%d connections of uid %u are waiting, and more are refused", LIMIT_WAITING_CLIENTS, tenant->uid);
}

static bool has_untaken_clients(const struct tenant *tenant)
{
    return tenant->waiting_count > 0 || tenant->clients_given != tenant->report.clients_taken;
}

bool tenant_is_in_use(const struct tenant *tenant)
{
    return tenant->report.is_in_use || has_untaken_clients(tenant);
}

static bool owes_report(const struct tenant *tenant)
{
    return tenant->state == TENANT_STOPPING || has_untaken_clients(tenant) ||
           tenant->report.places_asked != tenant->report.places_returned;
}

static void give_server_up(struct tenant *tenant)
{
    /* Or a server that cannot start would be tried for them without end. */
    if (tenant->state == TENANT_STARTING)
        turn_all_away(tenant);
    fd_close(&tenant->server_fd);
    /* At the end of its socket the launcher ends everything that it has started. */
    (void)shutdown(tenant->launcher_fd, SHUT_RDWR);
    set_state(tenant, TENANT_CLEARING);
}

static void kill_server(struct tenant *tenant, const char *reason)
{
    assert(tenant->server_pid > 0);
    if (reason)
        log_warning("the server of uid %u %s, so it is killed", tenant->uid, reason);
    kill(tenant->server_pid, SIGKILL);
    give_server_up(tenant);
}

static void send_with(struct tenant *tenant, uint32_t type, const struct buffer *payload, const struct fd_list *fds)
{
    int r = tenant->server_fd < 0 ? 0 : message_send(tenant->server_fd, type, payload, fds);
    /* One that has exited is about to be reaped. */
    if (r < 0 && r != -EPIPE && r != -ECONNRESET)
        kill_server(tenant, "takes no messages");
}

void tenant_send(struct tenant *tenant, enum gate_message type, const struct buffer *payload, int fd)
{
    send_with(tenant, type, payload, &(struct fd_list){{fd}, fd >= 0});
}

static void send_number(struct tenant *tenant, enum gate_message type, int number, int fd)
{
    cleanup_buffer struct buffer payload = {0};
    record_put_int(&payload, number);
    tenant_send(tenant, type, &payload, fd);
}

void tenant_stop(struct tenant *tenant)
{
    if (tenant->server_fd >= 0)
        set_state(tenant, TENANT_STOPPING);
    send_number(tenant, GATE_STOP, MAX(gate.stop_signals, 1), -1);
    turn_all_away(tenant);
}

static void start_launcher(struct tenant *tenant)
{
    cleanup_free char *uid = xasprintf("%u", tenant->uid);
    struct error err;
    fd_close(&tenant->launcher_fd);
    pid_t pid = program_start(PROGRAM_LAUNCHER, NULL, (const char *[]){uid, gate.state_dir, gate.cgroup_dir, NULL},
                              &tenant->launcher_fd, &err);
    tenant->launcher_pid = MAX(pid, 0);
    tenant->launcher_started_ms = gate.now_ms;
    if (pid < 0)
        kill_server(tenant, "cannot be given a launcher");
    else
        tenant_send(tenant, GATE_LAUNCHER, NULL, tenant->launcher_fd);
}

static int start_server(struct tenant *tenant, struct error *err)
{
    CLEANUP(fd_list_close) struct fd_list directories = {0};
    struct credentials user = {.uid = tenant->uid, .gid = geteuid() == 0 ? NO_GROUP : getegid()};
    int r = state_directory_open_user(tenant->uid, &directories, err);
    pid_t pid = r < 0 ? r : program_start(PROGRAM_SERVER, &user, (const char *[]){NULL}, &tenant->server_fd, err);
    if (pid < 0)
        return pid;
    tenant->server_pid = pid;
    tenant->heard_ms = gate.now_ms;
    set_state(tenant, TENANT_STARTING);

    cleanup_buffer struct buffer start = {0};
    record_put_string(&start, gate.state_dir);
    record_put_string(&start, gate.socket_path);
    record_put_int(&start, geteuid());
    buffer_append(&start, gate.features.data, gate.features.size);
    send_with(tenant, GATE_START, &start, &directories);
    tenant_send(tenant, GATE_CONFIG, &gate.config, -1);
    if (tenant->state == TENANT_STARTING)
        start_launcher(tenant);
    return 0;
}

/* After a crash there may be an apply to put right, so the next server comes at once, unless that keeps happening. */
static void plan_visit(struct tenant *tenant, bool has_failed)
{
    if (!has_failed || gate.now_ms - tenant->started_ms > HEALTHY_LIFE_MS)
        tenant->crash_pause_ms = 0;
    tenant->visit_ms = gate.now_ms + (has_failed ? tenant->crash_pause_ms : VISIT_INTERVAL_MS);
    tenant->crash_pause_ms = has_failed ? MIN(2 * tenant->crash_pause_ms + RESTART_PAUSE_MS, VISIT_INTERVAL_MS) : 0;
    tenant->has_recovered = true;
}

static void note_server_end(struct tenant *tenant, int status)
{
    if (status != 0)
        log_error("the server of uid %u died (status %d, signal %d), and its runs with it", tenant->uid,
                  WIFEXITED(status) ? WEXITSTATUS(status) : 0, WIFSIGNALED(status) ? WTERMSIG(status) : 0);
    tenant->server_pid = 0;
    tenant->is_suspended = false;
    give_server_up(tenant);
    plan_visit(tenant, status != 0);
}

void tenants_reap(void)
{
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        bool has_ended = WIFEXITED(status) || WIFSIGNALED(status);
        TENANT_EACH (tenant) {
            if (pid == tenant->server_pid && has_ended)
                note_server_end(tenant, status);
            else if (pid == tenant->server_pid)
                tenant->is_suspended = WIFSTOPPED(status);
            else if (pid == tenant->launcher_pid && has_ended)
                tenant->launcher_pid = 0;
        }
    }
}

void tenant_listen(struct tenant *tenant, bool is_readable)
{
    if (tenant_is_in_use(tenant))
        tenant->used_ms = gate.now_ms;
    if (!owes_report(tenant))
        tenant->heard_ms = gate.now_ms;
    if (!is_readable)
        return;

    struct server_report report;
    ssize_t size = recv(tenant->server_fd, &report, sizeof(report), 0);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size != sizeof(report) || !places_take_report(tenant, &report)) {
        /* Without a socket it can do no more. If it has merely exited, its status stands. */
        kill_server(tenant, size > 0 ? "talks nonsense" : NULL);
        return;
    }
    tenant->report = report;
    tenant->heard_ms = gate.now_ms;
    tenant->has_recovered |= report.phase != SERVER_RECOVERING;
    set_state(tenant, MAX(tenant->state, report.phase == SERVER_STOPPING ? TENANT_STOPPING : TENANT_SERVING));
}

static bool may_visit(void)
{
    int visits = 0;
    TENANT_EACH (other)
        visits +=
            other->server_pid && other->used_ms < other->started_ms && gate.now_ms < other->started_ms + SLOW_VISIT_MS;
    return visits < CONCURRENT_VISITS;
}

static int64_t start_if_due(struct tenant *tenant)
{
    int64_t due_ms = tenant->visit_ms;
    if (tenant->waiting_count > 0)
        due_ms = tenant->started_ms + MIN(tenant->crash_pause_ms, RESTART_PAUSE_MS);
    if (gate.stop_signals > 0 || gate.now_ms < due_ms)
        return gate.stop_signals > 0 ? NEVER : due_ms;
    if (tenant->waiting_count == 0 && !may_visit())
        return gate.now_ms + RESTART_PAUSE_MS;

    tenant->started_ms = gate.now_ms;
    struct error err;
    if (start_server(tenant, &err) < 0) {
        log_error("cannot serve uid %u: %s", tenant->uid, err.message);
        turn_all_away(tenant);
        plan_visit(tenant, true);
    }
    return gate.now_ms;
}

/* One in each turn: judging a client can be made slow, and users take turns at it. */
static int64_t hand_over_client(struct tenant *tenant)
{
    if (tenant->state != TENANT_SERVING || tenant->waiting_count == 0 ||
        tenant->clients_given - tenant->report.clients_taken >= CLIENTS_IN_FLIGHT)
        return NEVER;
    cleanup_fd int fd = tenant->waiting[0];
    memmove(tenant->waiting, tenant->waiting + 1, --tenant->waiting_count * sizeof(fd));
    tenant->clients_given++;
    send_number(tenant, GATE_CLIENT, (int)admittance_of(fd), fd);
    return tenant->waiting_count > 0 ? gate.now_ms : NEVER;
}

/* A server that does not run enforces nothing: no timeout, no quota, and not the disk's reserve. */
static int64_t end_if_silent(struct tenant *tenant)
{
    if (!owes_report(tenant) || (tenant->state == TENANT_STARTING && !tenant->is_suspended))
        return NEVER;
    int64_t deadline = tenant->heard_ms + (tenant->is_suspended ? SUSPENSION_LIMIT_MS : SILENCE_LIMIT_MS);
    struct disk_space disk = {0};
    if (tenant->is_suspended && places_held(tenant) > 0)
        disk = disk_space_read(gate.state_fd, gate.limits.disk_reserve_bytes);
    if (disk.free_bytes < disk.reserve_bytes)
        kill_server(tenant, "is stopped while the disk is down to its reserve");
    else if (gate.now_ms >= deadline)
        kill_server(tenant, "has gone silent");
    return disk.reserve_bytes > 0 ? gate.now_ms + DISK_CHECK_MS : deadline;
}

/* One that is broken goes at once, so that the next client gets a fresh try. */
static int64_t retire_if_idle(struct tenant *tenant)
{
    if (geteuid() != 0 || tenant->state != TENANT_SERVING || tenant_is_in_use(tenant) || tenant->report.must_stay)
        return NEVER;
    bool was_used = tenant->clients_given > 0 && tenant->report.phase != SERVER_BROKEN;
    if (was_used && gate.now_ms < tenant->used_ms + RETIRE_AFTER_MS)
        return tenant->used_ms + RETIRE_AFTER_MS;
    tenant_stop(tenant);
    return gate.now_ms;
}

static int64_t replace_dead_launcher(struct tenant *tenant)
{
    if (tenant->launcher_pid)
        return NEVER;
    if (gate.now_ms < tenant->launcher_started_ms + RESTART_PAUSE_MS)
        return tenant->launcher_started_ms + RESTART_PAUSE_MS;
    log_error("the launcher of uid %u died, and another takes its place", tenant->uid);
    start_launcher(tenant);
    return gate.now_ms;
}

static int64_t end_if_slow_to_stop(struct tenant *tenant)
{
    int64_t deadline = tenant->state_ms + gate.limits.stop_drain_ms + STOPPING_LIMIT_MS;
    if (tenant->state == TENANT_STOPPING && gate.now_ms >= deadline)
        kill_server(tenant, "does not stop");
    return tenant->state == TENANT_STOPPING ? deadline : NEVER;
}

int64_t tenant_tend(struct tenant *tenant)
{
    /* Its places stay taken until its runs have really ended. */
    if (tenant->state == TENANT_CLEARING && !tenant->server_pid && !tenant->launcher_pid) {
        places_forget(tenant);
        tenant->clients_given = 0;
        fd_close(&tenant->launcher_fd);
        set_state(tenant, TENANT_ABSENT);
    }
    if (tenant->state == TENANT_ABSENT)
        return start_if_due(tenant);

    int64_t (*const duties[])(struct tenant *) = {hand_over_client, replace_dead_launcher, retire_if_idle,
                                                  end_if_silent, end_if_slow_to_stop};
    int64_t due_ms = NEVER;
    for (size_t i = 0; i < ARRAY_SIZE(duties) && tenant->state != TENANT_CLEARING; i++) {
        int64_t next_ms = duties[i](tenant);
        due_ms = MIN(due_ms, next_ms);
    }
    if (tenant->state != TENANT_CLEARING || !tenant->launcher_pid)
        return due_ms;
    if (gate.now_ms < tenant->state_ms + CLEARING_LIMIT_MS)
        return tenant->state_ms + CLEARING_LIMIT_MS;
    kill(tenant->launcher_pid, SIGKILL);
    return NEVER;
}
