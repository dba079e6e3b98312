/* A run's standard streams. Output is read only as fast as an observer takes it, so a slow client slows the command
 * and costs the server no memory. */

#include <fcntl.h>

#include "backends/sys/fd.h"
#include "daemon/server/loop/watch.h"
#include "daemon/server/run/prebuilt.h"
#include "daemon/server/run/run_parts.h"
#include "protocol/limits.h"

#define READ_BYTES (256 * KIB_BYTES)
/* The most that a pipe can be made to hold without privilege. */
#define PIPE_BYTES MIB_BYTES
/* What each stream may keep even when its user is over the quota on memory. */
#define GUARANTEED_BYTES (64 * KIB_BYTES)
/* Reading a flood as fast as it comes would move it in the writer's small pieces, with a wake-up for each. */
#define SMALL_READ_BYTES (64 * KIB_BYTES)
#define REST_NS 150000
#define END_OF_INPUT '\004'

int run_pipes_open(int ours[3], struct fd_list *out_stdio, struct error *err)
{
    for (int i = 0; i < 3; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return error_set(err, -errno, "the daemon cannot make a pipe");
        ours[i] = ends[i == STDIN_FILENO];
        fd_list_add(out_stdio, ends[i != STDIN_FILENO]);
    }
    return 0;
}

int run_streams_open(struct run *run, struct fd_list *out_stdio, struct error *err)
{
    int made[] = {-1, -1, -1};
    int *ours = run->spec.prebuilt ? run->spec.prebuilt->streams : made;
    int r = run->spec.prebuilt ? 0 : run_pipes_open(made, out_stdio, err);
    run->input.fd = TAKE_FD(ours[STDIN_FILENO]);
    run->streams[0].fd = TAKE_FD(ours[STDOUT_FILENO]);
    run->streams[1].fd = TAKE_FD(ours[STDERR_FILENO]);
    return r;
}

static void update_charge(struct run *run)
{
    user_charge(&run->charged_bytes,
                run->streams[0].output.kept.size + run->streams[1].output.kept.size + run->input.queue.size);
}

void run_streams_emit(struct run *run, int stream, const char *data, size_t size)
{
    struct output *output = &run->streams[stream].output;
    if (user_is_over_memory())
        output_stop_growing(output, GUARANTEED_BYTES);
    output_append(output, data, size);
    update_charge(run);
    if (run->observer.output)
        run->observer.output(run->observer.context, run, stream, data, size);

    if (!run->has_unsaved_output)
        task_wake(run->task);
    run->has_unsaved_output = true;
    condition_broadcast(&run->changed);
}

static void close_stream(struct run_stream *stream)
{
    watch_free(&stream->watch);
    fd_close(&stream->fd);
    watch_free(&stream->rest_watch);
    fd_close(&stream->rest_fd);
}

/* Returns how much it moved. */
static size_t pump(struct run_stream *stream)
{
    static char chunk[READ_BYTES];
    ssize_t size = TEMP_FAILURE_RETRY(read(stream->fd, chunk, sizeof(chunk)));
    if (size <= 0) {
        /* A terminal's master gives EIO where a pipe would end. */
        if (size == 0 || errno != EAGAIN)
            close_stream(stream);
        return 0;
    }

    /* A command that writes a lot gets a bigger pipe, and so fewer switches. */
    if (stream->output.total < PIPE_BYTES && stream->output.total + size >= PIPE_BYTES)
        stream->has_large_pipe = pipe_enlarge(stream->fd, PIPE_BYTES);
    run_streams_emit(stream->run, (int)(stream - stream->run->streams), chunk, (size_t)size);
    return (size_t)size;
}

static bool is_congested(const struct run *run)
{
    return run->observer.is_congested && run->observer.is_congested(run->observer.context);
}

static void on_rest_over(void *context, unsigned events)
{
    (void)events;
    struct run_stream *stream = context;
    uint64_t expirations = 0;
    if (read(stream->rest_fd, &expirations, sizeof(expirations)) > 0)
        watch_set(stream->watch, WATCH_READ);
}

static void let_pipe_fill(struct run_stream *stream)
{
    if (stream->rest_fd < 0 && (stream->rest_fd = timer_fd_new()) >= 0) {
        stream->rest_watch = watch_new(stream->rest_fd, on_rest_over, stream);
        watch_set(stream->rest_watch, WATCH_READ);
    }
    if (stream->rest_watch && timer_fd_start(stream->rest_fd, REST_NS) == 0)
        watch_set(stream->watch, 0);
}

static void on_output(void *context, unsigned events)
{
    (void)events;
    struct run_stream *stream = context;
    if (is_congested(stream->run)) {
        watch_set(stream->watch, 0);
        return;
    }
    size_t size = pump(stream);
    if (size > 0 && size < SMALL_READ_BYTES && stream->has_large_pipe)
        let_pipe_fill(stream);
}

void run_resume_output(struct run *run)
{
    for (int i = 0; i < 2; i++)
        watch_set(run->streams[i].watch, WATCH_READ);
}

static void close_input(struct run *run)
{
    watch_free(&run->input.watch);
    fd_close(&run->input.fd);
    buffer_free(&run->input.queue);
    run->input.sent = 0;
    update_charge(run);
    condition_broadcast(&run->changed);
}

static void feed(void *context, unsigned events)
{
    (void)events;
    struct run *run = context;
    struct run_input *input = &run->input;
    size_t left = input->queue.size - input->sent;
    ssize_t written = left == 0 ? 0 : TEMP_FAILURE_RETRY(write(input->fd, input->queue.data + input->sent, left));
    bool is_broken = written < 0 && errno != EAGAIN;
    input->sent += (size_t)MAX(written, 0);

    if (is_broken || (input->sent == input->queue.size && input->ends_after_queue)) {
        close_input(run);
    } else if (input->sent == input->queue.size) {
        buffer_free(&input->queue);
        input->sent = 0;
        update_charge(run);
        condition_broadcast(&run->changed);
    }
    watch_set(input->watch, input->queue.size > 0 ? WATCH_WRITE : 0);
}

static void queue_input(struct run *run, const struct buffer *data, bool eof)
{
    struct run_input *input = &run->input;
    buffer_append(&input->queue, data->data, data->size);
    if (data->size > 0)
        input->line_is_open = data->data[data->size - 1] != '\n';
    if (eof && run->spec.tty_rows > 0)
        buffer_append(&input->queue, (char[]){END_OF_INPUT, END_OF_INPUT}, input->line_is_open ? 2 : 1);
    input->ends_after_queue = eof;
    update_charge(run);
    feed(run, WATCH_WRITE);
}

static void use_terminal(struct run *run, int master_fd)
{
    fd_close(&run->input.fd);
    fd_close(&run->streams[0].fd);
    fd_close(&run->streams[1].fd);
    /* Copies: closing the last descriptor of a master hangs up on the command. */
    run->streams[0].fd = fcntl(master_fd, F_DUPFD_CLOEXEC, 0);
    run->input.fd = fcntl(master_fd, F_DUPFD_CLOEXEC, 0);
}

void run_streams_start(struct run *run)
{
    bool has_terminal = run->sandbox->ready.terminal_fd >= 0;
    if (has_terminal)
        use_terminal(run, run->sandbox->ready.terminal_fd);

    for (int i = 0; i < 2; i++) {
        struct run_stream *stream = &run->streams[i];
        if (stream->fd >= 0 && !(stream->watch = watch_new(stream->fd, on_output, stream))) {
            close_stream(stream);
            run_record_warning(run, "the daemon could not watch the run's output");
        }
    }
    run_resume_output(run);

    bool stays_open = run->spec.open_stdin || has_terminal;
    if (run->input.fd >= 0 && (stays_open || run->spec.input.size > 0))
        run->input.watch = watch_new(run->input.fd, feed, run);
    if (run->input.watch)
        queue_input(run, &run->spec.input, !stays_open);
    else
        close_input(run);
    buffer_free(&run->spec.input);
}

void run_streams_catch_up(struct run *run)
{
    for (int i = 0; i < 2; i++) {
        struct run_stream *stream = &run->streams[i];
        size_t moved = 1;
        for (size_t total = 0; stream->watch && moved > 0 && total <= 2 * PIPE_BYTES; total += moved)
            moved = pump(stream);
    }
}

void run_streams_close(struct run *run)
{
    close_input(run);
    run_streams_catch_up(run);
    for (int i = 0; i < 2; i++) {
        struct run_stream *stream = &run->streams[i];
        watch_free(&stream->watch);
        if (stream->fd >= 0 && run->sandbox && run->sandbox->shares_processes)
            fd_list_add(&run->unread_streams, TAKE_FD(stream->fd));
        close_stream(stream);
    }
}

int run_write_input(struct run *run, const struct buffer *data, bool eof, struct error *err)
{
    while (run->state == RUN_ANNOUNCED && !task_is_interrupted())
        condition_wait(&run->changed, NEVER);
    /* Like a pipe whose reader has gone, but without the signal: the result shows that the run has ended. */
    if (run->state != RUN_RUNNING)
        return 0;
    if (!run->spec.open_stdin && run->spec.tty_rows == 0) {
        error_raise(err, ERROR_CONFLICT, "run %s takes no input", run->id);
        return error_hint(err, "start it with open_stdin or tty");
    }
    if (run->input.ends_after_queue && data->size > 0)
        return error_raise(err, ERROR_CONFLICT, "the input of run %s has been closed", run->id);
    if (run->input.queue.size > 0 && user_is_over_memory())
        return error_raise(err, ERROR_BUSY, "run %s has not read its earlier input yet", run->id);

    if (run->input.watch && !run->input.ends_after_queue)
        queue_input(run, data, eof);
    while (run->input.queue.size > 0 && !task_is_interrupted())
        condition_wait(&run->changed, NEVER);
    return 0;
}
