#include "backends/confine/choice/trial.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#define TRIAL_TIMEOUT_MS 20000
#define REPORT_BYTES 512

struct trial trial_start(int (*experiment)(const char *argument, struct error *err), const char *argument)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return (struct trial){.pid = -errno, .report_fd = -1};

    pid_t pid = fork();
    if (pid == 0) {
        struct error err = {0};
        if (dup2(ends[1], STDOUT_FILENO) < 0 || dup2(ends[1], STDERR_FILENO) < 0)
            _exit(EXIT_FAILURE);
        if (experiment(argument, &err) >= 0)
            _exit(EXIT_SUCCESS);
        write_all(STDERR_FILENO, err.message, strlen(err.message));
        _exit(EXIT_FAILURE);
    }
    struct trial trial = {.pid = pid < 0 ? -errno : pid, .report_fd = ends[0]};
    close(ends[1]);
    return trial;
}

/* Returns false if the report has not ended in time. */
static bool read_report(int fd, struct buffer *report)
{
    int64_t deadline = monotonic_ms() + TRIAL_TIMEOUT_MS;
    for (;;) {
        struct pollfd readable = {.fd = fd, .events = POLLIN};
        int64_t left = deadline - monotonic_ms();
        if (left <= 0 || poll(&readable, 1, (int)left) == 0)
            return false;
        char chunk[REPORT_BYTES];
        ssize_t size = read(fd, chunk, sizeof(chunk));
        if (size == 0 || (size < 0 && errno != EINTR))
            return true;
        if (size > 0 && report->size < REPORT_BYTES)
            buffer_append(report, chunk, (size_t)size);
    }
}

char *trial_finish(struct trial *trial)
{
    cleanup_fd int report_fd = TAKE_FD(trial->report_fd);
    if (trial->pid < 0)
        return xasprintf("cannot start a process: %s", strerror(-trial->pid));

    cleanup_buffer struct buffer report = {0};
    bool ended = read_report(report_fd, &report);
    if (!ended)
        kill(trial->pid, SIGKILL);
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(trial->pid, &status, 0)) < 0)
        return xasprintf("the trial was lost: %s", strerror(errno));

    if (!ended)
        return xstrdup("the trial did not end");
    if (WIFSIGNALED(status))
        return xasprintf("the trial was killed by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) == EXIT_SUCCESS)
        return NULL;
    const char *text = buffer_string(&report);
    return text[0] ? xmemdup(text, strcspn(text, "\n")) : xasprintf("exit status %d", WEXITSTATUS(status));
}
