#include "daemon/init/init.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <termios.h>

#include "backends/confine/memory_files.h"
#include "daemon/init/agent_socket.h"
#include "daemon/init/command.h"
#include "daemon/init/supervise.h"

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

static int become_reaper(const struct plan *plan, struct error *err)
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

static int set_up(struct sandbox *sandbox, struct error *err)
{
    const struct plan *plan = &sandbox->plan;
    int r = become_reaper(plan, err);
    if (r < 0)
        return r;
    if (plan->ssh_agent && (r = agent_socket_open(sandbox, err)) < 0)
        return r;
    if (plan->tty_rows)
        return open_terminal(sandbox, err);
    return plan->has_no_input ? open_no_input(sandbox, err) : 0;
}

/* Exiting unmounts, which the reply must not wait behind: the server says when, by closing the socket. */
static void await_dismissal(const struct sandbox *sandbox)
{
    struct message ignored = {0};
    while (message_await(sandbox->control_fd, sandbox->lifeline_fd, &ignored))
        continue;
}

void init_continue(struct sandbox *sandbox)
{
    struct error err = {0};
    int r = set_up(sandbox, &err);
    if (r == 0)
        r = command_describe(sandbox, &err);
    sandbox->found_memory_full = r == 0 && memory_files_are_full(&sandbox->plan.limits);
    if (r < 0 || command_spawn(sandbox, &err) < 0)
        sandbox_fail(sandbox, &err);
    /* These have gone to the server with EVENT_READY. */
    fd_list_close(&sandbox->ready.session);
    ready_close_network(&sandbox->ready);

    r = supervise(sandbox);
    agent_socket_remove(sandbox);
    if (r == 0)
        await_dismissal(sandbox);
    _exit(EXIT_SUCCESS);
}
