#include "client/sbxctl/relay/relay.h"

#include <poll.h>
#include <signal.h>

#include "client/lib/errors.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/progress.h"
#include "client/sbxctl/relay/input.h"
#include "client/sbxctl/relay/signals.h"
#include "client/sbxctl/relay/terminal.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define BROKEN_PIPE_GRACE_MS 500
#define STALL_SECONDS 2
#define INTERRUPTS_TO_CANCEL 3
#define INTERRUPT_WINDOW_MS 2000
#define MESSAGES_PER_TURN 64 /* so that a flood of output leaves room for Ctrl-C */
#define TERMINAL_CHUNK_BYTES 16384

struct relay {
    struct cli *cli;
    bool tty;
    int64_t request;
    char *run; /* NULL until it has started */
    struct json_object *result;
    struct input input;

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
static void tell_run(struct relay *relay, const char *method, struct json_object *params)
{
    json_set_string(params, "run", relay->run);
    sbx_send(relay->cli->sbx, method, params, NULL);
    json_object_put(params);
}

static void send_signal(struct relay *relay, int number)
{
    struct json_object *params = json_new_object();
    json_set_int(params, "signal", number);
    tell_run(relay, "run.signal", params);
}

static void send_size(struct relay *relay)
{
    if (!relay->tty || !relay->run)
        return;
    struct json_object *params = json_new_object();
    set_size(params);
    tell_run(relay, "run.resize", params);
}

static void cancel(struct relay *relay)
{
    if (!relay->cancelled)
        tell_run(relay, "run.cancel", json_new_object());
    relay->cancelled = true;
}

static void suspend(struct relay *relay)
{
    bool stops_command = relay->run && !relay->tty;
    if (stops_command)
        send_signal(relay, SIGSTOP);
    terminal_restore();
    signals_suspend();
    if (stops_command)
        send_signal(relay, SIGCONT);
    else if (relay->run)
        terminal_make_raw();
    send_size(relay);
}

static void interrupt(struct relay *relay)
{
    bool in_a_row = monotonic_ms() - relay->last_interrupt_ms < INTERRUPT_WINDOW_MS;
    relay->interrupts = in_a_row ? relay->interrupts + 1 : 1;
    relay->last_interrupt_ms = monotonic_ms();
    if (relay->interrupts < INTERRUPTS_TO_CANCEL) {
        send_signal(relay, SIGINT);
        return;
    }
    relay->ending_signal = SIGINT;
    cancel(relay);
}

/* The run's result lies behind its output, so a reader that has stopped would make us deaf to SIGTERM. */
static void check_for_stall(struct relay *relay)
{
    if (!relay->ending_signal)
        signals_die(SIGALRM);
    if (relay->in_output && !relay->output_moved)
        signals_die(relay->ending_signal);
    relay->output_moved = false;
}

static void handle_signal(struct relay *relay, int number)
{
    if (number == SIGWINCH) {
        send_size(relay);
    } else if (number == SIGTSTP) {
        suspend(relay);
    } else if (number == SIGALRM) {
        check_for_stall(relay);
    } else if (!relay->run) {
        signals_die(number); /* which withdraws the request */
    } else if (number == SIGINT) {
        interrupt(relay);
    } else if (relay->tty && (number == SIGTERM || number == SIGHUP)) {
        /* An interactive shell ignores SIGTERM, and whoever sent it wants the terminal back. */
        relay->ending_signal = number;
        send_signal(relay, number);
        send_signal(relay, SIGHUP);
    } else {
        if (number == SIGTERM || number == SIGHUP)
            relay->ending_signal = number;
        send_signal(relay, number);
    }
    if (relay->ending_signal)
        alarm(STALL_SECONDS);
}

static void handle_signals(struct relay *relay)
{
    for (int number; (number = signals_take()) != 0;)
        handle_signal(relay, number);
}

/* The command gets the SIGPIPE that a pipe would have given it. One that ignores it would get EPIPE from every later
 * write, which cannot be passed on, so if it goes on writing it is ended. */
static void handle_closed_output(struct relay *relay, int fd)
{
    if (relay->closed_at_ms[fd] == 0) {
        relay->closed_at_ms[fd] = monotonic_ms();
        send_signal(relay, SIGPIPE);
    } else if (monotonic_ms() - relay->closed_at_ms[fd] > BROKEN_PIPE_GRACE_MS) {
        relay->broken_pipe = true;
        cancel(relay);
    }
}

/* Returns 0 when the write may be tried again. */
static int await_output(struct relay *relay, int fd, ssize_t code)
{
    if (code == -EAGAIN)
        poll((struct pollfd[]){{.fd = fd, .events = POLLOUT}, {.fd = signals_fd(), .events = POLLIN}}, 2, -1);
    relay->output_moved |= code > 0;
    handle_signals(relay);
    return code > 0 || code == -EAGAIN || code == -EINTR ? 0 : (int)code;
}

static int move_output(struct relay *relay, int fd)
{
    int r = 0;
    for (ssize_t moved; r == 0 && (moved = sbx_output_write(relay->cli->sbx, fd)) != 0;)
        r = await_output(relay, fd, moved);
    return r;
}

static int move_output_to_terminal(struct relay *relay, int fd)
{
    char chunk[TERMINAL_CHUNK_BYTES];
    int r = 0;
    for (ssize_t size; r == 0 && (size = sbx_output_read(relay->cli->sbx, chunk, sizeof(chunk))) != 0;) {
        r = await_output(relay, fd, size);
        terminal_observe(chunk, (size_t)MAX(size, 0));
        for (ssize_t done = 0; r == 0 && done < size;) {
            ssize_t written = write(fd, chunk + done, (size_t)(size - done));
            r = await_output(relay, fd, written < 0 ? -errno : written);
            done += MAX(written, 0);
        }
    }
    return r;
}

static int handle_output(struct relay *relay, struct json_object *params)
{
    if (relay->cli->json)
        return 0;
    FILE *out = string_equal(json_get_string(params, "stream"), "stderr") ? stderr : stdout;
    int fd = fileno(out);
    int r = -EPIPE;
    if (relay->closed_at_ms[fd] == 0) {
        relay->in_output = true;
        r = print_is_terminal(out) ? move_output_to_terminal(relay, fd) : move_output(relay, fd);
        relay->in_output = false;
    }
    /* A reset is the daemon's, which the next receive reports, or that of a socket on `fd`. */
    if (r == -EPIPE || r == -ECONNRESET || (r == -EIO && print_is_terminal(out)))
        handle_closed_output(relay, fd);
    else if (r < 0)
        return error_set(&relay->cli->err, r, "cannot write the command's output");
    return 0;
}

static void handle_notification(struct relay *relay, const struct sbx_message *message)
{
    if (string_equal(message->method, "run.started") && !relay->run) {
        progress_finish();
        relay->run = xstrdup(format_member(message->value, "run", ""));
        if (relay->tty)
            terminal_make_raw();
    } else if (string_equal(message->method, "approval.pending")) {
        print_line(stderr, YELLOW, "sbxctl: waiting for approval: run 'sbxctl approve %s' in another terminal",
                   format_member(message->value, "approval", ""));
    } else if (!relay->tty || !relay->run) {
        progress_update(message);
    }
}

/* Returns 1 if more may be buffered. */
static int receive_messages(struct relay *relay)
{
    for (int turn = 0; turn < MESSAGES_PER_TURN && !relay->result; turn++) {
        struct sbx_message message;
        struct sbx_error error;
        int r = sbx_receive(relay->cli->sbx, 0, &message, &error);
        if (r <= 0)
            return r < 0 ? error_import(&error, r, &relay->cli->err) : 0;

        if (message.type == SBX_OUTPUT)
            r = handle_output(relay, message.value);
        else if (message.type == SBX_NOTIFICATION)
            handle_notification(relay, &message);
        else if (message.type == SBX_ERROR && (message.id == relay->request || message.id == 0))
            r = error_import(&error, -EIO, &relay->cli->err);
        else if (message.id == relay->request)
            relay->result = json_object_get(message.value);
        else
            input_acknowledge(&relay->input, &message);
        if (r < 0)
            return r;
    }
    return 1;
}

static int wait_and_forward(struct relay *relay, int timeout_ms)
{
    struct sbx *sbx = relay->cli->sbx;
    struct pollfd waits[] = {
        {.fd = relay->run ? input_poll_fd(&relay->input, &timeout_ms) : -1, .events = POLLIN},
        {.fd = sbx_fd(sbx), .events = sbx_events(sbx)},
        {.fd = signals_fd(), .events = POLLIN},
    };
    struct sbx_error error;
    int r = 0;
    if (poll(waits, ARRAY_SIZE(waits), timeout_ms) > 0 && waits[0].revents)
        r = input_forward(&relay->input, sbx, relay->run, &error);
    handle_signals(relay);
    return r < 0 ? error_import(&error, r, &relay->cli->err) : 0;
}

static int relay_loop(struct relay *relay)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGWINCH, SIGALRM};
    signal(SIGPIPE, SIG_IGN);
    int r = signals_catch(numbers, ARRAY_SIZE(numbers));
    if (r < 0)
        return error_set(&relay->cli->err, r, "cannot watch for signals");
    while (r >= 0 && !relay->result) {
        r = wait_and_forward(relay, r > 0 ? 0 : -1);
        if (r == 0)
            r = receive_messages(relay);
    }

    alarm(0);
    terminal_restore();
    signals_release();
    progress_finish();
    if (terminal_is_mid_line() && print_is_terminal(stderr))
        print_start_fresh_line();
    return MIN(r, 0);
}

int relay_execute(struct cli *cli, struct json_object *params, const struct relay_options *options,
                  struct json_object **ret, bool *ret_broken_pipe)
{
    struct relay relay = {.cli = cli, .tty = options->tty};
    if (!options->no_stdin)
        input_init(&relay.input, options->tty);
    if (relay.input.open)
        json_set_bool(params, "open_stdin", true);
    if (options->tty)
        set_size(json_set_object(params, "tty"));
    json_set_bool(params, "stream", true);
    json_set_bool(params, "raw_output", true);

    int r = cli_connect(cli);
    if (r < 0)
        return r;
    struct sbx_error error;
    relay.request = sbx_send(cli->sbx, "execute", params, &error);
    if (relay.request < 0)
        return error_import(&error, (int)relay.request, &cli->err);

    r = relay_loop(&relay);
    free(relay.run);
    *ret = relay.result;
    *ret_broken_pipe = relay.broken_pipe;
    return r;
}
