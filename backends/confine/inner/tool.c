/* Starts and ends the program that builds a sandbox. Runs as the caller. */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "backends/confine/inner/outer.h"
#include "backends/sys/privilege.h"
#include "backends/sys/process.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define OUTPUT_KEPT_BYTES 700
#define EXIT_CANNOT_EXEC 127

int outer_become_caller(const struct sandbox *sandbox, struct error *err)
{
    cleanup_fd int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, -errno, "cannot open the launcher's executable");
    int r = privilege_become(&sandbox->plan.credentials, err);
    return r < 0 ? r : TAKE_FD(fd);
}

void outer_add_test_environment(struct strv *env)
{
#ifdef SANDBOXD_TEST_HOOKS
    for (char **variable = environ; *variable; variable++)
        if (string_starts_with(*variable, "SANDBOXD_TEST_") || string_starts_with(*variable, "ASAN_OPTIONS=") ||
            string_starts_with(*variable, "UBSAN_OPTIONS="))
            strv_add(env, *variable);
#else
    (void)env;
#endif
}

static _Noreturn void exec_tool(const struct tool *tool, int output_fd, pid_t parent)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    umask(022);
    int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (!process_die_with_parent(parent) || setsid() < 0 || chdir("/") < 0 || dup2(null_fd, STDIN_FILENO) < 0 ||
        dup2(output_fd, STDOUT_FILENO) < 0 || dup2(output_fd, STDERR_FILENO) < 0 ||
        close_range(SANDBOX_STREAMS, UINT_MAX, CLOSE_RANGE_CLOEXEC) < 0)
        _exit(EXIT_CANNOT_EXEC);
    int r = tool->enter ? tool->enter(tool) : 0;
    if (r < 0) {
        dprintf(STDERR_FILENO, "%s\n", strerror(-r));
        _exit(EXIT_CANNOT_EXEC);
    }
    for (size_t i = 0; i < tool->inherited.count; i++)
        fcntl(tool->inherited.fds[i], F_SETFD, 0);

    static char *const no_variables[] = {NULL};
    execve(tool->argv.items[0], tool->argv.items, tool->env.items ? tool->env.items : no_variables);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", tool->argv.items[0], strerror(errno));
    _exit(EXIT_CANNOT_EXEC);
}

int tool_start(struct tool *tool, struct error *err)
{
    int output[2];
    if (pipe2(output, O_CLOEXEC) < 0)
        return error_set(err, -errno, "cannot make a pipe");
    pid_t self = getpid();
    signal(SIGCHLD, SIG_DFL);
    tool->pid = or_errno(fork());
    if (tool->pid == 0)
        exec_tool(tool, output[1], self);
    close(output[1]);
    fd_list_close(&tool->inherited);
    tool->output_fd = output[0];
    tool->pid_fd = tool->pid < 0 ? tool->pid : pid_handle_open(tool->pid);
    int r = tool->pid_fd < 0 ? tool->pid_fd : or_errno(fcntl(tool->output_fd, F_SETFL, O_NONBLOCK));
    return r < 0 ? error_set(err, r, "cannot start %s", tool->name) : 0;
}

void tool_read_output(struct tool *tool)
{
    char chunk[PIPE_BUF];
    ssize_t size = 0;
    while (tool->output_fd >= 0 && (size = read(tool->output_fd, chunk, sizeof(chunk))) > 0) {
        buffer_append(&tool->output, chunk, (size_t)size);
        if (tool->output.size > OUTPUT_KEPT_BYTES)
            buffer_consume(&tool->output, tool->output.size - OUTPUT_KEPT_BYTES);
    }
    if (size == 0)
        fd_close(&tool->output_fd);
}

bool tool_finish(struct tool *tool, int64_t timeout_ms)
{
    int64_t deadline = monotonic_ms() + timeout_ms;
    struct pollfd fds[] = {{.fd = tool->pid_fd, .events = POLLIN}, {.events = POLLIN}};
    for (int64_t left = timeout_ms; !fds[0].revents && left > 0; left = deadline - monotonic_ms()) {
        fds[1].fd = tool->output_fd;
        poll(fds, ARRAY_SIZE(fds), (int)left);
        tool_read_output(tool);
    }
    if (!fds[0].revents)
        kill(tool->pid, SIGKILL);
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(tool->pid, &status, 0));
    fd_close(&tool->pid_fd);
    fd_close(&tool->output_fd);
    return status == 0;
}
