/* The caller may have threads, so the children make only async-signal-safe calls. */
#include "client/lib/spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "protocol/base/io.h"

#define REPORT_FD 3
#define WATCH_INTERVAL_MS 5
#define EXIT_CANNOT_EXECUTE 127

static void reset_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* A pipe that stayed open in the daemon would keep whoever reads the caller's output waiting. */
static int arrange_descriptors(int log_fd, int report_fd)
{
    int wanted[] = {open("/dev/null", O_RDONLY), log_fd, log_fd, report_fd};
    for (int i = 0; i <= REPORT_FD; i++)
        wanted[i] = fcntl(wanted[i], F_DUPFD, REPORT_FD + 1);
    for (int i = 0; i <= REPORT_FD; i++)
        if (dup2(wanted[i], i) < 0)
            return -errno;
    closefrom(REPORT_FD + 1);
    return 0;
}

static _Noreturn void execute(char *const argv[], char *const env[])
{
    static const char complaint[] = "the program cannot be executed\n";
    close(REPORT_FD);
    execve(argv[0], argv, env);
    write_all(STDERR_FILENO, complaint, sizeof(complaint) - 1);
    _exit(EXIT_CANNOT_EXECUTE);
}

static _Noreturn void watch(char *const argv[], char *const env[])
{
    pid_t program = _Fork();
    if (program == 0)
        execute(argv, env);

    int status = W_EXITCODE(EXIT_CANNOT_EXECUTE, 0);
    while (program > 0 && waitpid(program, &status, WNOHANG) == 0)
        if (poll(&(struct pollfd){.fd = REPORT_FD, .events = POLLIN}, 1, WATCH_INTERVAL_MS) > 0)
            _exit(0);
    send(REPORT_FD, &status, sizeof(status), MSG_NOSIGNAL);
    _exit(0);
}

int spawn_detached(char *const argv[], char *const env[], int log_fd)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    cleanup_fd int ours = pair[0];
    cleanup_fd int theirs = pair[1];

    pid_t child = _Fork();
    if (child < 0)
        return -errno;
    if (child == 0) {
        reset_signals();
        if (setsid() >= 0 && chdir("/") == 0 && arrange_descriptors(log_fd, theirs) == 0 && _Fork() == 0)
            watch(argv, env);
        _exit(0);
    }
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return TAKE_FD(ours);
}
