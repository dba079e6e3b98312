#include "daemon/init/supervise.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "backends/sys/process_tree.h"
#include "daemon/init/background/drain.h"
#include "daemon/init/background/process_report.h"
#include "daemon/init/job_control.h"
#include "daemon/init/notifier.h"
#include "daemon/init/refusals/refusals.h"
#include "daemon/init/shell/shell.h"
#include "protocol/base/io.h"
#include "protocol/limits.h"
#include "protocol/wire/forward.h"

/* What the command leaves behind gets a moment to finish by itself (`tee` in a process substitution), and after
 * SIGTERM a shorter grace than a command that is stopped. */
#define LINGER_MS 50
#define STRAGGLER_GRACE_MS 300
/* Without a pid namespace, a process can fork between the listing and the signal. */
#define KILL_REPEAT_MS 20

enum watched {
    WATCH_CHILDREN,
    WATCH_CONTROL,
    WATCH_LIFELINE,
    WATCH_HELD_CALLS,
    WATCH_DIAL,
    WATCH_DRAIN,
    WATCH_SHELL,
};

struct supervisor {
    struct sandbox *sandbox;
    bool is_shell;
    struct pollfd fds[WATCH_SHELL + SHELL_WATCHES];
    struct outcome outcome;
    bool command_ended;
    bool stopping;
    bool is_tidying;      /* it is stopping only because the command has ended */
    int64_t report_at_ms; /* that the command has ended, though other processes have not */
    int64_t term_at_ms;
    int64_t kill_at_ms;
};

static void signal_tree(int signal)
{
    if (getpid() == 1) {
        (void)kill(-1, signal);
        return;
    }
    cleanup_process_list struct process_list tree = {0};
    (void)process_list_descendants(getpid(), &tree);
    for (size_t i = 0; i < tree.count; i++)
        process_signal(&tree.items[i], signal);
}

static void end_tree(struct supervisor *supervisor, int64_t term_after_ms, int64_t kill_after_ms)
{
    int64_t now_ms = monotonic_ms();
    if (!supervisor->stopping)
        supervisor->term_at_ms = now_ms + term_after_ms;
    supervisor->kill_at_ms = MIN(supervisor->kill_at_ms, now_ms + kill_after_ms);
    supervisor->stopping = true;
}

static void check_limits(struct supervisor *supervisor)
{
    struct sandbox *sandbox = supervisor->sandbox;
    enum limit_hit limit = supervisor->outcome.limit ? LIMIT_HIT_NONE : limiter_check(&sandbox->limiter);
    if (limit == LIMIT_HIT_NONE)
        return;
    if (!supervisor->command_ended && supervisor->is_shell && shell_enforce_limit(sandbox, limit))
        return;
    supervisor->outcome.limit = limit;
    end_tree(supervisor, NEVER / 2, 0);
}

static void note_command_end(struct supervisor *supervisor, int status)
{
    supervisor->command_ended = true;
    supervisor->outcome.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    supervisor->outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    check_limits(supervisor);
    if (supervisor->stopping)
        return;
    const struct plan *plan = &supervisor->sandbox->plan;
    if (plan->shares_processes && !supervisor->is_shell)
        supervisor->report_at_ms = monotonic_ms() + LINGER_MS;
    else
        end_tree(supervisor, LINGER_MS, LINGER_MS + STRAGGLER_GRACE_MS);
    supervisor->is_tidying = supervisor->stopping && !supervisor->is_shell;
}

static int send_outcome(const struct supervisor *supervisor, enum event_type type)
{
    const struct limiter *limiter = &supervisor->sandbox->limiter;
    refusals_send(supervisor->sandbox);
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_CHILDREN, &usage);
    struct outcome outcome = supervisor->outcome;
    outcome.cpu_ms = limiter->cgroup_fd >= 0 ? limiter_cpu_ms(limiter) : rusage_cpu_ms(&usage);
    outcome.max_rss_bytes = usage.ru_maxrss * KIB_BYTES;
    if (outcome.limit == LIMIT_HIT_NONE && sandbox_has_filled_memory(supervisor->sandbox))
        outcome.limit = LIMIT_HIT_MEMORY_FILES;
    cleanup_buffer struct buffer payload = {0};
    pass_outcome(PASS_WRITE(&payload), &outcome);
    return message_send(supervisor->sandbox->control_fd, type, &payload, NULL);
}

static void note_stop(const struct sandbox *sandbox, pid_t pid, int signal)
{
    /* A child that asked to be traced by its parent, which is init, reports stops too. */
    if (ptrace(PTRACE_DETACH, pid, 0, signal == SIGTRAP ? 0 : signal) == 0)
        return;
    if (pid == sandbox->command_pid)
        job_control_note_stop(sandbox, signal);
}

/* Returns whether any child is left. Every process of the run is init's child or a descendant of one. */
static bool reap(struct supervisor *supervisor)
{
    struct signalfd_siginfo ignored;
    while (read(supervisor->fds[WATCH_CHILDREN].fd, &ignored, sizeof(ignored)) < 0 && errno == EINTR)
        continue;
    int options = WNOHANG | __WALL | (init_leads_terminal(supervisor->sandbox) ? WUNTRACED : 0);
    for (;;) {
        int status = 0;
        struct rusage usage;
        pid_t pid = wait4(-1, &status, options, &usage);
        if (pid <= 0)
            return pid == 0;
        if (WIFSTOPPED(status)) {
            note_stop(supervisor->sandbox, pid, WSTOPSIG(status));
            continue;
        }
        if (pid != supervisor->sandbox->command_pid || supervisor->command_ended)
            continue;
        if (supervisor->is_shell)
            shell_note_exit(supervisor->sandbox, status, &usage);
        note_command_end(supervisor, status);
    }
}

static void forward_signal(const struct supervisor *supervisor, struct record *record)
{
    int signal = (int)record_get_range(record, 1, NSIG - 1);
    if (record_end(record) < 0 || supervisor->command_ended)
        return;
    const struct sandbox *sandbox = supervisor->sandbox;
    pid_t group = sandbox->ready.terminal_fd >= 0 ? tcgetpgrp(sandbox->ready.terminal_fd) : 0;
    (void)kill(group > 1 ? -group : -sandbox->command_pid, signal);
    if (signal == SIGCONT)
        job_control_resume(sandbox);
}

static void resize_terminal(const struct sandbox *sandbox, struct record *record)
{
    struct winsize size = {0};
    size.ws_row = (unsigned short)record_get_range(record, 0, UINT16_MAX);
    size.ws_col = (unsigned short)record_get_range(record, 0, UINT16_MAX);
    if (record_end(record) == 0 && sandbox->ready.terminal_fd >= 0)
        (void)ioctl(sandbox->ready.terminal_fd, TIOCSWINSZ, &size);
}

static void start_command(const struct supervisor *supervisor, const struct message *go)
{
    if (supervisor->sandbox->link_fd < 0 || supervisor->stopping)
        return;
    (void)message_send(supervisor->sandbox->link_fd, CONTROL_GO, &go->payload, NULL);
    fd_close(&supervisor->sandbox->link_fd);
}

static void take_control_message(struct supervisor *supervisor)
{
    struct sandbox *sandbox = supervisor->sandbox;
    cleanup_message struct message message = {0};
    if (message_receive(sandbox->control_fd, &message) <= 0) {
        supervisor->fds[WATCH_CONTROL].fd = -1;
        end_tree(supervisor, 0, KILL_GRACE_MS);
        return;
    }
    if (supervisor->is_shell && shell_take_message(sandbox, &message))
        return;
    struct record record = message_record(&message);
    if (message.type == CONTROL_GO)
        start_command(supervisor, &message);
    else if (message.type == CONTROL_SIGNAL)
        forward_signal(supervisor, &record);
    else if (message.type == CONTROL_RESIZE)
        resize_terminal(sandbox, &record);
    else if (message.type == CONTROL_LIST_PROCESSES)
        process_report_send(&message, supervisor->is_shell ? sandbox->command_pid : 0);
    else if (message.type == CONTROL_STOP)
        end_tree(supervisor, 0, KILL_GRACE_MS);
    else if (message.type == CONTROL_DRAIN)
        for (size_t i = 0; i < message.fds.count; i++)
            drain_adopt(TAKE_FD(message.fds.fds[i]));
}

static int64_t next_sample_ms(const struct supervisor *supervisor)
{
    const struct limiter *limiter = &supervisor->sandbox->limiter;
    return limits_bound_processes(&limiter->limits) && !supervisor->outcome.limit ? limiter->sample_at_ms : NEVER;
}

static void run_timers(struct supervisor *supervisor)
{
    if (monotonic_ms() >= next_sample_ms(supervisor))
        check_limits(supervisor);
    if (monotonic_ms() >= supervisor->report_at_ms) {
        if (!supervisor->stopping)
            (void)send_outcome(supervisor, EVENT_COMMAND_ENDED);
        supervisor->report_at_ms = NEVER;
    }
    if (monotonic_ms() >= supervisor->term_at_ms) {
        supervisor->outcome.ended_background = supervisor->is_tidying;
        signal_tree(SIGTERM);
        signal_tree(SIGCONT);
        supervisor->term_at_ms = NEVER;
    }
    if (monotonic_ms() >= supervisor->kill_at_ms) {
        signal_tree(SIGKILL);
        supervisor->kill_at_ms = monotonic_ms() + KILL_REPEAT_MS;
    }
}

static void wait_for_events(struct supervisor *supervisor)
{
    struct pollfd *fds = supervisor->fds;
    fds[WATCH_HELD_CALLS] = notifier_watch();
    fds[WATCH_DRAIN] = (struct pollfd){drain_fd(), POLLIN};
    int64_t deadline_ms = MIN(next_sample_ms(supervisor), supervisor->report_at_ms);
    deadline_ms = MIN(deadline_ms, MIN(supervisor->term_at_ms, supervisor->kill_at_ms));
    if (!supervisor->command_ended)
        deadline_ms = MIN(deadline_ms, job_control_watch(supervisor->sandbox));
    size_t count = supervisor->is_shell ? ARRAY_SIZE(supervisor->fds) : WATCH_SHELL;
    if (supervisor->is_shell)
        deadline_ms = MIN(deadline_ms, shell_watch(fds + WATCH_SHELL));
    int64_t wait_ms = deadline_ms == NEVER ? -1 : MAX(deadline_ms - monotonic_ms(), 0);
    if (poll(fds, count, (int)MIN(wait_ms, INT32_MAX)) < 0)
        for (size_t i = 0; i < count; i++)
            fds[i].revents = 0;

    if (supervisor->is_shell)
        shell_woken(supervisor->sandbox, fds + WATCH_SHELL);
    if (fds[WATCH_DRAIN].revents)
        drain_discard();
    if (fds[WATCH_CONTROL].revents)
        take_control_message(supervisor);
    if (fds[WATCH_LIFELINE].revents) {
        fds[WATCH_LIFELINE].fd = -1;
        end_tree(supervisor, 0, KILL_GRACE_MS);
    }
    if (fds[WATCH_DIAL].revents && forward_serve(fds[WATCH_DIAL].fd) == -EPIPE)
        fds[WATCH_DIAL].fd = -1;
    notifier_woken(&fds[WATCH_HELD_CALLS]);
}

int supervise(struct sandbox *sandbox)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    cleanup_fd int children_fd = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
    struct supervisor supervisor = {
        .sandbox = sandbox,
        .is_shell = sandbox->plan.kind == PLAN_SHELL,
        .fds = {[WATCH_CHILDREN] = {children_fd, POLLIN},
                [WATCH_CONTROL] = {sandbox->control_fd, POLLIN},
                [WATCH_LIFELINE] = {sandbox->lifeline_fd, POLLIN},
                [WATCH_DIAL] = {sandbox->dial_fd, POLLIN}},
        .report_at_ms = NEVER,
        .term_at_ms = NEVER,
        .kill_at_ms = NEVER,
    };
    if (children_fd < 0) {
        struct error err = {0};
        error_set(&err, -errno, "cannot watch the command");
        sandbox_fail(sandbox, &err);
    }

    while (reap(&supervisor)) {
        run_timers(&supervisor);
        wait_for_events(&supervisor);
    }
    notifier_finish();
    return send_outcome(&supervisor, EVENT_EXITED);
}
