#include "client/sbxctl/pager.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>

#include "client/sbxctl/print.h"
#include "client/sbxctl/user_command.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define DEFAULT_PAGER "if command -v less >/dev/null; then exec less; else exec cat; fi"

static const int ending_signals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGPIPE};
static volatile sig_atomic_t pager_pid;
static int terminal_fd = -1;

/* NULL if it is unset. Git is asked outside any repository, whose configuration a command may have written. */
static char *ask_git_for_pager(void)
{
    cleanup_buffer struct buffer value = {0};
    FILE *git =
        popen("git -C / --git-dir=/dev/null config --null core.pager 2>/dev/null", "re"); /* NOLINT(cert-env33-c) */
    bool has_read = git && read_all(fileno(git), PATH_MAX, &value) == 0;
    return git && pclose(git) == 0 && has_read ? buffer_take(&value) : NULL;
}

/* NULL for none. */
static char *choose_pager(void)
{
    char *command = xstrdup_or_null(getenv("GIT_PAGER")) ?: ask_git_for_pager() ?: xstrdup_or_null(getenv("PAGER"));
    if (!command)
        return string_equal(getenv("TERM") ?: "dumb", "dumb") ? NULL : xstrdup(DEFAULT_PAGER);
    if (!*command || string_equal(command, "cat"))
        free(TAKE_PTR(command));
    return command;
}

/* Safe in a signal handler. */
static bool wait_for_pager(void)
{
    if (pager_pid == 0)
        return true;
    dup2(terminal_fd, STDOUT_FILENO);
    bool has_run = user_command_wait(pager_pid); /* NOLINT(bugprone-signal-handler): it only calls waitpid() */
    pager_pid = 0;
    return has_run;
}

/* The shell must not get the terminal back while the pager has it. */
static void on_ending_signal(int number)
{
    bool has_run = wait_for_pager();
    if (number == SIGPIPE)
        _exit(has_run ? EXIT_SUCCESS : EXIT_FAILURE);
    signal(number, SIG_DFL);
    raise(number);
}

void pager_start(const struct cli *cli)
{
    static bool was_called;
    if (was_called || cli->avoids_pager || cli->json || !print_is_terminal(stdout))
        return;
    was_called = true;
    cleanup_free char *command = choose_pager();
    int ends[2];
    if (!command || pipe2(ends, O_CLOEXEC) < 0)
        return;
    cleanup_fd int read_fd = ends[0];
    cleanup_fd int write_fd = ends[1];

    /* Git's defaults: pass colours through, and do not page what fits. */
    setenv("LESS", "FRX", false);
    setenv("LV", "-c", false);
    fflush(stdout);
    terminal_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    pid_t pid = terminal_fd < 0 ? -1 : user_command_start(command, read_fd);
    if (pid < 0)
        return;
    pager_pid = pid;
    dup2(write_fd, STDOUT_FILENO);
    setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
    for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
        signal(ending_signals[i], on_ending_signal);
}

bool pager_finish(void)
{
    static bool has_failed;
    if (pager_pid != 0)
        fflush(stdout);
    has_failed |= !wait_for_pager();
    return !has_failed;
}
