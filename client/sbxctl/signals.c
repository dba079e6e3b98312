#include "client/sbxctl/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>

#include "client/sbxctl/terminal.h"

static int wake_pipe[2] = {-1, -1};
static uint32_t caught;
static atomic_uint pending;

static void on_signal(int number)
{
    int saved = errno;
    pending |= 1U << number;
    (void)!write(wake_pipe[1], "", 1);
    errno = saved;
}

static void set_action(int number, void (*handler)(int))
{
    sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL);
}

void signals_catch(struct cli *cli, const int *numbers, size_t count)
{
    if (pipe2(wake_pipe, O_CLOEXEC | O_NONBLOCK) < 0) {
        error_set(&cli->err, -errno, "cannot watch for signals");
        cli_fail(cli);
    }
    for (size_t i = 0; i < count; i++) {
        struct sigaction old;
        if (numbers[i] == SIGHUP && sigaction(SIGHUP, NULL, &old) == 0 && old.sa_handler == SIG_IGN)
            continue;
        set_action(numbers[i], on_signal);
        caught |= 1U << numbers[i];
    }
}

void signals_release(void)
{
    for (; caught != 0; caught &= caught - 1)
        set_action(__builtin_ctz(caught), SIG_DFL);
    fd_close(&wake_pipe[0]);
    fd_close(&wake_pipe[1]);
}

int signals_fd(void)
{
    return wake_pipe[0];
}

int signals_take(void)
{
    if (pending == 0)
        return 0;
    for (char ignored[64]; read(wake_pipe[0], ignored, sizeof(ignored)) > 0;)
        continue;
    int number = __builtin_ctz(pending);
    pending &= ~(1U << number);
    return number;
}

static void suspend(pid_t target)
{
    set_action(SIGTSTP, SIG_DFL);
    kill(target, SIGTSTP);
    set_action(SIGTSTP, on_signal);
}

void signals_suspend(void)
{
    suspend(getpid());
}

void signals_suspend_job(void)
{
    suspend(0);
}

void signals_die(int number)
{
    terminal_restore();
    set_action(number, SIG_DFL);
    raise(number);
    _exit(EXIT_SIGNAL_BASE + number);
}
