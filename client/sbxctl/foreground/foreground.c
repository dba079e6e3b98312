#include "client/sbxctl/foreground/foreground.h"

#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "client/sbxctl/filter/filter.h"
#include "client/sbxctl/foreground/input.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/progress.h"
#include "client/sbxctl/signals.h"
#include "client/sbxctl/terminal.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define BROKEN_PIPE_GRACE_MS 500
#define STALL_SECONDS 2
#define INTERRUPTS_TO_CANCEL 3
#define INTERRUPT_WINDOW_MS 2000
#define MESSAGES_PER_TURN 64 /* so that a flood of output leaves room for Ctrl-C */
#define TERMINAL_CHUNK_BYTES 16384

struct foreground {
    struct cli *cli;
    bool tty;
    int64_t request;
    char *run; /* NULL until it has started */
    struct json_object *result;
    struct input input;
    struct output_filter filters[2]; /* of stdout and stderr */

    /* With `tty`, after a suspension. */
    bool lacks_terminal;
    bool command_is_stopped;

    int64_t closed_at_ms[STDERR_FILENO + 1]; /* when that output lost its reader, or 0 */
    bool broken_pipe;
    bool cancelled;

    int interrupts;
    int64_t last_interrupt_ms;
    int ending_signal; /* the SIGTERM or SIGHUP that was forwarded */
    bool output_moved; /* since the last SIGALRM */
    bool in_output;
};

static void set_size(struct json_object *object)
{
    struct terminal_size size = terminal_size();
    json_set_int(object, "rows", size.rows);
    json_set_int(object, "cols", size.cols);
}

/* Takes ownership of `params`. Nobody waits for the reply: a lost connection shows at the next receive. */
static void tell_run(struct foreground *foreground, const char *method, struct json_object *params)
{
    json_set_string(params, "run", foreground->run);
    sbx_send(foreground->cli->sbx, method, params, NULL);
    json_object_put(params);
}

static void send_signal(struct foreground *foreground, int number)
{
    struct json_object *params = json_new_object();
    json_set_int(params, "signal", number);
    tell_run(foreground, "run.signal", params);
}

static void send_size(struct foreground *foreground)
{
    if (!foreground->tty || !foreground->run)
        return;
    struct json_object *params = json_new_object();
    set_size(params);
    tell_run(foreground, "run.resize", params);
}

static void cancel(struct foreground *foreground)
{
    if (!foreground->cancelled)
        tell_run(foreground, "run.cancel", json_new_object());
    foreground->cancelled = true;
}

/* For a SIGTSTP to this process. */
static void suspend(struct foreground *foreground)
{
    bool stops_command = foreground->run && !foreground->tty;
    if (stops_command)
        send_signal(foreground, SIGSTOP);
    terminal_restore();
    signals_suspend();
    if (stops_command)
        send_signal(foreground, SIGCONT);
    foreground->lacks_terminal = foreground->run && foreground->tty;
}

/* In raw mode Ctrl-Z is just a key, so it has stopped only the command, on its own terminal. */
static void follow_suspension(struct foreground *foreground)
{
    foreground->lacks_terminal = foreground->command_is_stopped = true;
    if (foreground->ending_signal)
        return;
    terminal_restore();
    if (terminal_is_taken())
        signals_suspend();
    else
        signals_suspend_job();
}

/* After `bg`, a program that drives the terminal would stop again at its first use of it, and any other would go on. */
static bool must_await_foreground(const struct foreground *foreground)
{
    return terminal_is_taken() && terminal_was_driven() && !foreground->ending_signal;
}

static void resume(struct foreground *foreground)
{
    if (must_await_foreground(foreground))
        raise(SIGTTOU);
    if (must_await_foreground(foreground))
        return;
    if (!terminal_is_taken()) {
        terminal_resume();
        send_size(foreground);
        foreground->lacks_terminal = false;
    }
    if (foreground->command_is_stopped)
        send_signal(foreground, SIGCONT);
    foreground->command_is_stopped = false;
}

static void interrupt(struct foreground *foreground)
{
    bool in_a_row = monotonic_ms() - foreground->last_interrupt_ms < INTERRUPT_WINDOW_MS;
    foreground->interrupts = in_a_row ? foreground->interrupts + 1 : 1;
    foreground->last_interrupt_ms = monotonic_ms();
    if (foreground->interrupts < INTERRUPTS_TO_CANCEL) {
        send_signal(foreground, SIGINT);
        return;
    }
    foreground->ending_signal = SIGINT;
    cancel(foreground);
}

/* The result arrives after the output. If nobody reads that output, SIGTERM could never end this process. */
static void check_for_stall(struct foreground *foreground)
{
    if (!foreground->ending_signal)
        signals_die(SIGALRM);
    if (foreground->in_output && !foreground->output_moved)
        signals_die(foreground->ending_signal);
    foreground->output_moved = false;
}

static void handle_signal(struct foreground *foreground, int number)
{
    if (number == SIGWINCH) {
        send_size(foreground);
    } else if (number == SIGTSTP) {
        suspend(foreground);
    } else if (number == SIGALRM) {
        check_for_stall(foreground);
    } else if (!foreground->run) {
        signals_die(number); /* which withdraws the request */
    } else if (number == SIGINT) {
        interrupt(foreground);
    } else if (foreground->tty && (number == SIGTERM || number == SIGHUP)) {
        /* An interactive shell ignores SIGTERM, and whoever sent it wants the terminal back. */
        foreground->ending_signal = number;
        send_signal(foreground, number);
        send_signal(foreground, SIGHUP);
    } else {
        if (number == SIGTERM || number == SIGHUP)
            foreground->ending_signal = number;
        send_signal(foreground, number);
    }
    if (foreground->ending_signal)
        alarm(STALL_SECONDS);
}

static void handle_signals(struct foreground *foreground)
{
    for (int number; (number = signals_take()) != 0;)
        handle_signal(foreground, number);
}

/* The command gets the SIGPIPE that a pipe would have given it. One that ignores it would get EPIPE from every later
 * write, which cannot be passed on, so if it goes on writing it is ended. */
static void handle_closed_output(struct foreground *foreground, int fd)
{
    if (foreground->closed_at_ms[fd] == 0) {
        foreground->closed_at_ms[fd] = monotonic_ms();
        send_signal(foreground, SIGPIPE);
    } else if (monotonic_ms() - foreground->closed_at_ms[fd] > BROKEN_PIPE_GRACE_MS) {
        foreground->broken_pipe = true;
        cancel(foreground);
    }
}

/* Returns 0 when the write may be tried again. */
static int await_output(struct foreground *foreground, int fd, ssize_t code)
{
    if (code == -EAGAIN)
        poll((struct pollfd[]){{.fd = fd, .events = POLLOUT}, {.fd = signals_fd(), .events = POLLIN}}, 2, -1);
    foreground->output_moved |= code > 0;
    handle_signals(foreground);
    return code > 0 || code == -EAGAIN || code == -EINTR ? 0 : (int)code;
}

static int move_output(struct foreground *foreground, int fd)
{
    int r = 0;
    for (ssize_t moved; r == 0 && (moved = sbx_output_write(foreground->cli->sbx, fd)) != 0;)
        r = await_output(foreground, fd, moved);
    return r;
}

static int move_output_to_terminal(struct foreground *foreground, int fd)
{
    char chunk[TERMINAL_CHUNK_BYTES];
    cleanup_buffer struct buffer passed = {0};
    int r = 0;
    for (ssize_t size; r == 0 && (size = sbx_output_read(foreground->cli->sbx, chunk, sizeof(chunk))) != 0;) {
        r = await_output(foreground, fd, size);
        buffer_truncate(&passed, 0);
        output_filter_pass(&foreground->filters[fd == STDERR_FILENO], chunk, (size_t)MAX(size, 0), &passed);
        terminal_observe(passed.data, passed.size);
        for (size_t done = 0; r == 0 && done < passed.size;) {
            ssize_t written = write(fd, passed.data + done, passed.size - done);
            r = await_output(foreground, fd, written < 0 ? -errno : written);
            done += (size_t)MAX(written, 0);
        }
    }
    return r;
}

static int handle_output(struct foreground *foreground, struct json_object *params)
{
    if (foreground->cli->json)
        return 0;
    FILE *out = json_string_is(params, "stream", "stderr") ? stderr : stdout;
    int fd = fileno(out);
    int r = -EPIPE;
    if (foreground->closed_at_ms[fd] == 0) {
        foreground->in_output = true;
        r = print_is_terminal(out) ? move_output_to_terminal(foreground, fd) : move_output(foreground, fd);
        foreground->in_output = false;
    }
    /* A reset is the daemon's, which the next receive reports, or that of a socket on `fd`. */
    if (r == -EPIPE || r == -ECONNRESET || (r == -EIO && print_is_terminal(out)))
        handle_closed_output(foreground, fd);
    else if (r < 0)
        return error_set(&foreground->cli->err, r, "cannot write the command's output");
    return 0;
}

static void handle_notification(struct foreground *foreground, const struct sbx_message *message)
{
    if (string_equal(message->method, "run.started") && !foreground->run) {
        progress_finish();
        foreground->run = xstrdup(format_member(message->value, "run", ""));
        if (foreground->tty)
            terminal_make_raw();
    } else if (string_equal(message->method, "run.stopped")) {
        follow_suspension(foreground);
    } else if (string_equal(message->method, "approval.pending")) {
        print_line(stderr, YELLOW, "sbxctl: waiting for approval: run 'sbxctl approve %s' in another terminal",
                   format_member(message->value, "approval", ""));
    } else if (!foreground->tty || !foreground->run) {
        progress_update(message);
    }
}

/* Returns 1 if more may be buffered. */
static int receive_messages(struct foreground *foreground)
{
    for (int turn = 0; turn < MESSAGES_PER_TURN && !foreground->result; turn++) {
        struct sbx_message message;
        int r = cli_receive(foreground->cli, &message);
        if (r <= 0)
            return r;

        if (message.type == SBX_OUTPUT)
            r = handle_output(foreground, message.value);
        else if (message.type == SBX_NOTIFICATION)
            handle_notification(foreground, &message);
        else if (message.type == SBX_ERROR && (message.id == foreground->request || message.id == 0))
            r = -EIO;
        else if (message.id == foreground->request)
            foreground->result = json_object_get(message.value);
        else
            input_acknowledge(&foreground->input, &message);
        if (r < 0)
            return r;
    }
    return 1;
}

static int wait_and_forward(struct foreground *foreground, int timeout_ms)
{
    struct sbx *sbx = foreground->cli->sbx;
    if (foreground->lacks_terminal) {
        handle_signals(foreground);
        resume(foreground);
    }
    if (foreground->lacks_terminal && timeout_ms < 0)
        timeout_ms = BACKGROUND_RECHECK_MS;
    bool reads_input = foreground->run && !foreground->lacks_terminal;
    struct pollfd waits[] = {
        {.fd = reads_input ? input_poll_fd(&foreground->input, &timeout_ms) : -1, .events = POLLIN},
        {.fd = sbx_fd(sbx), .events = sbx_events(sbx)},
        {.fd = signals_fd(), .events = POLLIN},
    };
    int r = 0;
    if (poll(waits, ARRAY_SIZE(waits), timeout_ms) > 0 && waits[0].revents)
        r = input_forward(&foreground->input, foreground->cli, foreground->run);
    handle_signals(foreground);
    return r;
}

static int foreground_loop(struct foreground *foreground)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGWINCH, SIGALRM};
    signal(SIGPIPE, SIG_IGN);
    signals_catch(foreground->cli, numbers, ARRAY_SIZE(numbers));
    int r = 0;
    while (r >= 0 && !foreground->result) {
        r = wait_and_forward(foreground, r > 0 ? 0 : -1);
        if (r == 0)
            r = receive_messages(foreground);
    }

    alarm(0);
    terminal_restore();
    signals_release();
    progress_finish();
    if (terminal_is_mid_line() && print_is_terminal(stderr))
        print_start_fresh_line();
    return MIN(r, 0);
}

/* /dev/null keeps no order, so the run's record may as well keep the streams apart. */
static bool outputs_are_one(void)
{
    struct stat output;
    struct stat errors;
    return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 && output.st_dev == errors.st_dev &&
           output.st_ino == errors.st_ino && (!S_ISCHR(output.st_mode) || print_is_terminal(stdout));
}

static void describe_terminal(struct json_object *tty)
{
    set_size(tty);
    /* Otherwise there is no shell to say `fg`. */
    if (terminal_is_controlling())
        json_set_bool(tty, "job_control", true);
}

struct json_object *foreground_execute(struct cli *cli, struct json_object *params,
                                       const struct foreground_options *options, bool *ret_broken_pipe)
{
    struct foreground foreground = {.cli = cli, .tty = options->tty};
    if (!options->no_stdin)
        input_init(&foreground.input, options->tty);
    if (foreground.input.open)
        json_set_bool(params, "open_stdin", true);
    if (options->tty)
        describe_terminal(json_set_object(params, "tty"));
    else if (!cli->json && outputs_are_one())
        json_set_bool(params, "merge_stderr", true);
    if (print_is_terminal(stdout) || print_is_terminal(stderr))
        foreground.filters[0].encoding = foreground.filters[1].encoding = terminal_encoding_find();
    json_set_bool(params, "stream", true);
    json_set_bool(params, "raw_output", true);

    foreground.request = cli_send(cli, "execute", params);
    if (foreground.request < 0 || foreground_loop(&foreground) < 0)
        cli_fail(cli);
    free(foreground.run);
    *ret_broken_pipe = foreground.broken_pipe;
    return foreground.result;
}
