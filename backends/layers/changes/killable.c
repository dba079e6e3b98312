#include "backends/layers/changes/killable.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "backends/sys/process.h"
#include "protocol/base/cleanup.h"
#include "protocol/base/io.h"

#define ASK_INTERVAL_MS 50
#define READ_BYTES (64 * 1024UL)
#define EXIT_WITH_ERROR 2 /* the pipe then carries a `struct error` in place of the output */

static _Noreturn void run_child(killable_function *function, const void *argument, pid_t parent, int output_fd)
{
    if (dup2(output_fd, STDOUT_FILENO) < 0 || !process_die_with_parent(parent))
        _exit(EXIT_FAILURE);
    /* A copy of another thread's descriptor would keep that thread's flock. */
    closefrom(STDERR_FILENO + 1);
    struct buffer output = {0};
    struct error err = {0};
    if (function(argument, &output, &err) < 0)
        _exit(write_all(STDOUT_FILENO, &err, sizeof(err)) < 0 ? EXIT_FAILURE : EXIT_WITH_ERROR);
    _exit(write_all(STDOUT_FILENO, output.data, output.size) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static int collect(int fd, const struct progress *progress, const char *phase, struct buffer *out, struct error *err)
{
    for (;;) {
        int r = progress_report(progress, phase, 0, 0, err);
        if (r < 0)
            return r;
        if (poll(&(struct pollfd){fd, POLLIN}, 1, ASK_INTERVAL_MS) <= 0)
            continue;
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(out, READ_BYTES), READ_BYTES));
        if (size < 0)
            return error_set(err, -errno, "cannot read from the process for %s", phase);
        buffer_commit(out, (size_t)size);
        if (size == 0)
            return 0;
    }
}

int killable_run(killable_function *function, const void *argument, const struct progress *progress, const char *phase,
                 struct buffer *out, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, -errno, "cannot make a pipe for %s", phase);
    cleanup_fd int read_fd = ends[0];
    cleanup_fd int write_fd = ends[1];
    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0)
        return error_set(err, -errno, "cannot start a process for %s", phase);
    if (child == 0)
        run_child(function, argument, parent, write_fd);
    fd_close(&write_fd);

    size_t start = out->size;
    int r = collect(read_fd, progress, phase, out, err);
    if (r < 0)
        (void)kill(child, SIGKILL);
    int status = -1;
    (void)TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    if (r < 0 || status == 0)
        return r;

    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_WITH_ERROR && out->size - start == sizeof(*err)) {
        memcpy(err, out->data + start, sizeof(*err));
        return error_negative(err->code);
    }
    return error_raise(err, ERROR_IO, "the process for %s died before it finished; it may have run out of memory",
                       phase);
}
