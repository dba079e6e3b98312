#include "backends/confine/init/sandbox.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <termios.h>

#include "backends/confine/init/background.h"
#include "backends/confine/init/command.h"
#include "backends/confine/init/supervise.h"
#include "backends/confine/memory_files.h"
#include "protocol/base/alloc.h"

enum run_fd {
    RUN_FD_CONTROL,
    RUN_FD_STREAMS,
    RUN_FD_HANDLES = RUN_FD_STREAMS + SANDBOX_STREAMS,
};

void sandbox_init(struct sandbox *sandbox)
{
    *sandbox = (struct sandbox){
        .lifeline_fd = -1,
        .control_fd = -1,
        .streams = {-1, -1, -1},
        .dial_fd = -1,
        .rename_fd = -1,
        .limiter = {.cgroup_fd = -1, .procs_fd = -1},
        .ready = {.terminal_fd = -1, .proxy_fd = -1, .dial_fd = -1},
    };
}

int sandbox_load(struct sandbox *sandbox, struct message *request, struct error *err)
{
    struct fd_list *fds = &request->fds;
    if (fds->count > RUN_FD_CONTROL)
        sandbox->control_fd = TAKE_FD(fds->fds[RUN_FD_CONTROL]);
    if (fds->count < RUN_FD_HANDLES)
        return error_raise(err, ERROR_INTERNAL, "the request for a sandbox lacks its streams");
    for (size_t i = 0; i < SANDBOX_STREAMS; i++)
        sandbox->streams[i] = TAKE_FD(fds->fds[RUN_FD_STREAMS + i]);
    for (size_t i = RUN_FD_HANDLES; i < fds->count; i++)
        fd_list_add(&sandbox->handles, TAKE_FD(fds->fds[i]));
    /* The daemon may have made both ends of the pair non-blocking. */
    (void)fcntl(sandbox->control_fd, F_SETFL, 0);
    if (sandbox->host.root_inode == 0)
        host_facts_read(&sandbox->host);

    struct record record = message_record(request);
    int r = plan_decode(&record, &sandbox->plan, err);
    if (r < 0 || sandbox->plan.kind == PLAN_ESCALATED)
        return r;
    sandbox->ready.premises.wanted = sandbox->plan.is_standby;
    r = view_decode(&sandbox->plan.view, &sandbox->view, err);
    if (r < 0)
        return r;
    sandbox->paths.source = xstrdup(sandbox->view.trees[0].path);
    sandbox->paths.home = xstrdup_or_null(sandbox->plan.home);
    sandbox->paths.tmp = xstrdup("/tmp");
    return 0;
}

void sandbox_fail(struct sandbox *sandbox, const struct error *err)
{
    failure_send(sandbox->control_fd, err);
    if (sandbox->command_pid > 0)
        (void)kill(sandbox->command_pid, SIGKILL);
    _exit(EXIT_SUCCESS);
}

bool sandbox_leads_terminal(const struct sandbox *sandbox)
{
    return sandbox->plan.tty_rows && sandbox->plan.shares_processes;
}

static int open_terminal(struct sandbox *sandbox, struct error *err)
{
    int master = sandbox->ready.terminal_fd = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct winsize size = {(unsigned short)sandbox->plan.tty_rows, (unsigned short)sandbox->plan.tty_cols};
    if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0)
        return error_set(err, -errno, "cannot open a terminal");
    for (size_t i = 0; i < SANDBOX_STREAMS; i++) {
        fd_close(&sandbox->streams[i]);
        sandbox->streams[i] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (sandbox->streams[i] < 0)
            return error_set(err, -errno, "cannot open a terminal");
    }
    struct termios settings;
    if (tcgetattr(master, &settings) == 0) {
        settings.c_iflag |= IUTF8;
        (void)tcsetattr(master, TCSANOW, &settings);
    }
    if (sandbox_leads_terminal(sandbox) && (setsid() < 0 || ioctl(sandbox->streams[STDIN_FILENO], TIOCSCTTY, 0) < 0))
        return error_set(err, -errno, "cannot take the terminal");
    return 0;
}

static int open_no_input(struct sandbox *sandbox, struct error *err)
{
    fd_close(&sandbox->streams[STDIN_FILENO]);
    sandbox->streams[STDIN_FILENO] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return sandbox->streams[STDIN_FILENO] < 0 ? error_set(err, -errno, "cannot open /dev/null") : 0;
}

static int take_up_parenthood(const struct plan *plan, struct error *err)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    /* An init that is not pid 1 is within reach of a command's `kill -1` or `pkill`. */
    if (plan->shares_processes)
        sigfillset(&blocked);
    signal(SIGPIPE, SIG_IGN);
    if (sigprocmask(SIG_SETMASK, &blocked, NULL) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_set(err, -errno, "cannot set init up");
    return 0;
}

static int build(struct sandbox *sandbox, struct error *err)
{
    const struct plan *plan = &sandbox->plan;
    if (plan->kind != PLAN_ESCALATED)
        limiter_prepare(&sandbox->limiter, &plan->limits, sandbox->cgroup, plan->credentials.uid);
    int r = sandbox->backend->prepare(sandbox, err);
    if (r < 0)
        return r;
    if (getuid() != plan->credentials.uid || geteuid() != plan->credentials.uid)
        return error_raise(err, ERROR_INTERNAL, "backend %s did not become the caller", backend_names[plan->backend]);
    fd_list_close(&sandbox->handles);
    r = take_up_parenthood(plan, err);
    if (r < 0)
        return r;
    if (plan->tty_rows)
        return open_terminal(sandbox, err);
    return plan->has_no_input ? open_no_input(sandbox, err) : 0;
}

/* `ret_go_fd` is the descriptor that starts the command, unless it has started already. */
static int start(struct sandbox *sandbox, int *ret_go_fd, struct error *err)
{
    bool directly = command_can_start_directly(sandbox);
    int r = directly ? command_start_directly(sandbox, err) : command_spawn(sandbox, err);
    if (r < 0)
        return r;
    if (!directly)
        *ret_go_fd = r;
    r = sandbox->backend->confined ? sandbox->backend->confined(sandbox, err) : 0;
    if (r < 0)
        return r;
    r = directly ? 0 : ready_send(sandbox->control_fd, &sandbox->ready);
    if (r < 0)
        return error_set(err, r, "cannot report to the daemon");

    fd_list_close(&sandbox->ready.session);
    fd_close(&sandbox->ready.proxy_fd);
    fd_close(&sandbox->ready.dial_fd);
    return 0;
}

/* Exiting unmounts, which the reply must not wait behind: the daemon says when, by closing the socket. */
static void await_dismissal(const struct sandbox *sandbox)
{
    for (;;) {
        struct pollfd fds[] = {{sandbox->control_fd, POLLIN}, {sandbox->lifeline_fd, POLLIN}};
        cleanup_message struct message ignored = {0};
        if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) < 0 || fds[1].revents ||
            message_receive(sandbox->control_fd, &ignored) <= 0)
            return;
    }
}

bool sandbox_has_filled_memory(const struct sandbox *sandbox)
{
    return !sandbox->found_memory_full && memory_files_are_full(&sandbox->plan.limits);
}

void sandbox_run(struct sandbox *sandbox)
{
    const struct supervise_hooks *hooks = sandbox->plan.kind == PLAN_SHELL ? &shell_hooks : &background_hooks;
    struct error err = {0};
    int go_fd = -1;
    int r = build(sandbox, &err);
    if (r == 0)
        r = command_describe(sandbox, &err);
    if (r == 0 && hooks->describe)
        r = hooks->describe(sandbox, &err);
    sandbox->found_memory_full = r == 0 && memory_files_are_full(&sandbox->plan.limits);
    if (r < 0 || start(sandbox, &go_fd, &err) < 0)
        sandbox_fail(sandbox, &err);

    struct outcome outcome;
    supervise(sandbox, hooks, go_fd, &outcome);
    if (sandbox->backend->finish)
        sandbox->backend->finish(sandbox, &outcome);

    struct buffer payload = {0};
    outcome_encode(&outcome, &payload);
    if (message_send(sandbox->control_fd, EVENT_EXITED, &payload, NULL) == 0)
        await_dismissal(sandbox);
    _exit(EXIT_SUCCESS);
}
