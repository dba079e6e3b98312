#include "daemon/init/shell/shell.h"

#include <assert.h>
#include <limits.h>
#include <sys/wait.h>

#include "backends/confine/memory_files.h"
#include "backends/shell/script.h"
#include "daemon/init/refusals/refusals.h"
#include "daemon/init/shell/interrupt.h"
#include "daemon/init/shell/streams.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"
#include "protocol/wire/shell_messages.h"

#define LINGER_MS 25 /* for the last output of a process substitution, which the shell does not wait for */
#define TICK_MIN_MS 4
#define TICK_MAX_MS 500
#define SIGNAL_STATUS_BASE 128

enum shell_state {
    SHELL_STARTING,
    SHELL_IDLE,
    SHELL_RUNNING,
    SHELL_ENDING,
    SHELL_GONE,
};

enum {
    WATCH_REPORT = STREAM_COUNT,
    WATCH_SCRIPT,
};
_Static_assert(WATCH_SCRIPT + 1 == SHELL_WATCHES, "shell.h has the count");

struct turn {
    int64_t began_ms;
    int64_t reported_ms;
    int64_t tick_ms;
    int64_t base_cpu_ms;
    int signal; /* the last one that a client sent */
    bool asked_again;
    struct shell_done done;
};

struct shell {
    enum shell_state state;
    enum dialect dialect;
    int status; /* of the last command */
    char *cwd;  /* where the next command begins */
    struct fifos fifos;
    struct members members;
    /* Of the current command. */
    struct turn turn;
    struct streams streams;
    struct interrupt interrupt;
};

/* An init has one shell. */
static struct shell shell;

static struct script current_script(const struct sandbox *sandbox)
{
    bool is_overlay = sandbox->staging.trees[0].kind == STAGED_OVERLAY;
    return (struct script){shell.dialect, shell.fifos.directory, is_overlay ? "/proc/self/cwd" : NULL};
}

static const char *choose_fifo_parent(const struct sandbox *sandbox)
{
    if (backend_traits[sandbox->plan.backend].works_in_place)
        return sandbox->paths.tmp;
    /* That directory is missing in a container, and hidden when the policy grants /dev. */
    return access(SHELL_CHANNEL_DIRECTORY, W_OK) == 0 ? SHELL_CHANNEL_DIRECTORY : "/dev/shm";
}

int shell_describe(struct sandbox *sandbox, struct error *err)
{
    if (test_hook("SHELL_FAILS") && access(test_hook("SHELL_FAILS"), F_OK) == 0)
        return error_raise(err, ERROR_IO, "the shell was made to fail by a test");

    int r = fifos_open(&shell.fifos, choose_fifo_parent(sandbox), err);
    if (r < 0)
        return r;
    shell.streams = STREAMS_CLOSED;

    const struct strv *argv = &sandbox->plan.argv;
    struct script script = current_script(sandbox);
    script_greeting(&script, argv->count > 0 ? argv->items[0] : NULL, &shell.fifos.script);
    fifos_flush(&shell.fifos);

    struct buffer bootstrap = {0};
    script_bootstrap(shell.fifos.directory, &bootstrap);
    sandbox->command.is_script = true;
    strv_add(&sandbox->command.argv, "-c");
    strv_take(&sandbox->command.argv, buffer_take(&bootstrap));
    return 0;
}

static void send_done(const struct sandbox *sandbox)
{
    refusals_send(sandbox);
    cleanup_buffer struct buffer payload = {0};
    pass_shell_done(PASS_WRITE(&payload), &shell.turn.done);
    message_send(sandbox->control_fd, EVENT_SHELL_DONE, &payload, NULL);
    free(shell.turn.done.cwd);
    shell.turn = (struct turn){0};
}

/* A background job may have removed the FIFOs' directory since the last command. */
static int open_streams(struct fd_list *pipes, bool has_input)
{
    if (streams_open(&shell.streams, &shell.fifos, pipes, has_input) == 0)
        return 0;
    int r = fifos_move(&shell.fifos, NULL);
    return r < 0 ? r : streams_open(&shell.streams, &shell.fifos, pipes, has_input);
}

static void send_command(const struct sandbox *sandbox, const struct script_command *command)
{
    cleanup_buffer struct buffer text = {0};
    struct script script = current_script(sandbox);
    script_command(&script, command, &text);
    if (shell.dialect == DIALECT_BASH)
        script_reset_parser(command->last_status, &shell.fifos.script);
    if (shell.dialect == DIALECT_BASH && fifos_store_command(&shell.fifos, &text) == 0)
        script_run_stored(shell.fifos.directory, &shell.fifos.script);
    else
        buffer_append(&shell.fifos.script, text.data, text.size);
    fifos_flush(&shell.fifos);
}

static void begin_command(struct sandbox *sandbox, struct message *message)
{
    if (shell.state != SHELL_IDLE)
        return;
    cleanup_free char *text = NULL;
    struct script_command command = {.cwd = shell.cwd, .last_status = shell.status};
    if (shell_command_decode(message, &text, &command.has_input, &command.merges_stderr) < 0 ||
        open_streams(&message->fds, command.has_input) < 0) {
        kill(sandbox->command_pid, SIGKILL);
        return;
    }

    struct process process = {0};
    process_read(sandbox->command_pid, &process);
    members_begin(&shell.members);
    limiter_restart(&sandbox->limiter);
    sandbox->found_memory_full = memory_files_are_full(&sandbox->plan.limits);

    command.text = text;
    send_command(sandbox, &command);

    int64_t now = monotonic_ms();
    shell.state = SHELL_RUNNING;
    shell.turn = (struct turn){
        .began_ms = now,
        .tick_ms = now + (command.has_input ? 1 : TICK_MIN_MS),
        .base_cpu_ms = process.cpu_ms,
    };
}

/* `cpu_ms` is the shell's so far, with that of the children it has waited for. */
static void end_command(struct sandbox *sandbox, int64_t cpu_ms, int64_t rss_bytes)
{
    assert(shell.state == SHELL_RUNNING || shell.state == SHELL_ENDING);
    struct outcome *outcome = &shell.turn.done.outcome;
    outcome->cpu_ms = MAX(cpu_ms - shell.turn.base_cpu_ms, 0);
    outcome->max_rss_bytes = MAX(outcome->max_rss_bytes, rss_bytes);
    if (outcome->limit == LIMIT_HIT_NONE) {
        outcome->limit = limiter_check(&sandbox->limiter);
        limiter_restart(&sandbox->limiter);
    }
    if (outcome->limit == LIMIT_HIT_NONE && sandbox_has_filled_memory(sandbox))
        outcome->limit = LIMIT_HIT_MEMORY_FILES;
    streams_finish(&shell.streams, sandbox->control_fd);
    interrupt_free(&shell.interrupt);
    send_done(sandbox);
}

/* A shell reports death by a signal and exit(128 + N) alike; only a signal that we sent is known to be one. */
static void set_status(struct outcome *outcome, int status)
{
    int sent = shell.interrupt.signal != 0 ? shell.interrupt.signal : shell.turn.signal;
    int signal = status - SIGNAL_STATUS_BASE;
    bool interrupted = shell.interrupt.signal != 0;
    /* The command was dropped inside `wait`, or between two of its parts. */
    if (signal == SCRIPT_ABANDON_SIGNAL || (interrupted && status == 0))
        signal = sent;
    bool signalled = signal > 0 && (signal == sent || (interrupted && signal == SIGKILL));
    outcome->exit_code = signalled ? -1 : status;
    outcome->signal = signalled ? signal : 0;
}

/* The shell's own name for its directory keeps symbolic links, but a command can unset or overwrite it. A shell whose
 * directory is gone runs its commands beside the FIFOs. That place is not kept as its directory. */
static void note_cwd(pid_t pid, const char *cwd)
{
    char target[PATH_MAX] = "";
    if (cwd[0] != '/') {
        cleanup_free char *link = xasprintf("/proc/%d/cwd", (int)pid);
        cwd = readlink(link, target, sizeof(target) - 1) > 0 ? target : "/";
    }
    if (shell.cwd && path_is_within(cwd, shell.fifos.directory))
        return;
    free(shell.cwd);
    shell.cwd = xstrdup(cwd);
}

static void take_report(struct sandbox *sandbox)
{
    int number = 0;
    cleanup_free char *cwd = NULL;
    if (!fifos_take_report(&shell.fifos, &number, &cwd) ||
        (shell.state != SHELL_STARTING && shell.state != SHELL_RUNNING))
        return;

    note_cwd(sandbox->command_pid, cwd);
    shell.turn.done.cwd = xstrdup(shell.cwd);
    if (shell.state == SHELL_STARTING) {
        shell.dialect = number == DIALECT_BASH ? DIALECT_BASH : DIALECT_POSIX;
        members_init(&shell.members, sandbox->command_pid);
        script_setup(shell.dialect, &shell.fifos.script);
        fifos_flush(&shell.fifos);
        shell.state = SHELL_IDLE;
        send_done(sandbox);
        return;
    }
    shell.status = number;
    set_status(&shell.turn.done.outcome, number);
    shell.turn.reported_ms = monotonic_ms();
    shell.state = SHELL_ENDING;
    pump_move(&shell.streams.pumps[STDOUT_FILENO]);
    pump_move(&shell.streams.pumps[STDERR_FILENO]);
}

/* Bash has read past the line that reports, and nothing came. It dropped that line with the command, or the command
 * removed the FIFOs; or else it can no longer run anything (`set -n`), and asking again does not help. */
static void recover_report(struct sandbox *sandbox)
{
    if (shell.dialect != DIALECT_BASH || !fifos_is_exhausted(&shell.fifos))
        return;
    take_report(sandbox);
    if (shell.state != SHELL_RUNNING)
        return;
    if (shell.turn.asked_again || fifos_move(&shell.fifos, NULL) < 0) {
        kill(sandbox->command_pid, SIGKILL);
        return;
    }
    shell.turn.asked_again = true;
    struct script script = current_script(sandbox);
    script_report_again(&script, &shell.fifos.script);
    fifos_flush(&shell.fifos);
}

/* Checks what cannot be polled for. Peak memory is sampled here because the shell, not init, reaps the command. */
static void tick(struct sandbox *sandbox, int64_t now)
{
    struct outcome *outcome = &shell.turn.done.outcome;
    streams_offer_input(&shell.streams, &shell.fifos);
    int64_t peak = members_peak_bytes(&shell.members);
    outcome->max_rss_bytes = MAX(outcome->max_rss_bytes, peak);
    recover_report(sandbox);

    int64_t period = MIN(MAX((now - shell.turn.began_ms) / 8, TICK_MIN_MS), TICK_MAX_MS);
    if (shell.interrupt.signal != 0) {
        interrupt_step(&shell.interrupt, &shell.members, shell.state == SHELL_ENDING);
        period = INTERRUPT_STEP_MS;
    }
    shell.turn.tick_ms = now + (streams_await_reader(&shell.streams) ? 1 : period);
}

static void try_to_end(struct sandbox *sandbox, int64_t now)
{
    bool interrupted = shell.interrupt.signal != 0;
    bool waits = interrupted && interrupt_step(&shell.interrupt, &shell.members, true);
    if (!waits && streams_have_output_open(&shell.streams))
        waits = now - shell.turn.reported_ms < LINGER_MS || (!interrupted && streams_are_emptying(&shell.streams));
    if (waits) {
        shell.turn.tick_ms = now + INTERRUPT_STEP_MS;
        return;
    }
    struct process process = {0};
    process_read(sandbox->command_pid, &process);
    end_command(sandbox, process.cpu_ms, process.rss_bytes);
    shell.state = SHELL_IDLE;
}

static bool has_command(void)
{
    return shell.state == SHELL_RUNNING || shell.state == SHELL_ENDING;
}

int64_t shell_watch(struct pollfd fds[SHELL_WATCHES])
{
    for (size_t i = 0; i < STREAM_COUNT; i++)
        fds[i] = pump_interest(&shell.streams.pumps[i]);
    fds[WATCH_REPORT] = (struct pollfd){.fd = shell.fifos.report_fd, .events = POLLIN};
    fds[WATCH_SCRIPT] =
        (struct pollfd){.fd = fifos_has_unsent(&shell.fifos) ? shell.fifos.script_fd : -1, .events = POLLOUT};
    return has_command() ? shell.turn.tick_ms : NEVER;
}

void shell_woken(struct sandbox *sandbox, const struct pollfd fds[SHELL_WATCHES])
{
    for (size_t i = 0; i < STREAM_COUNT; i++)
        if (fds[i].revents)
            pump_move(&shell.streams.pumps[i]);
    if (fds[WATCH_SCRIPT].revents)
        fifos_flush(&shell.fifos);
    if (fds[WATCH_REPORT].revents)
        take_report(sandbox);

    int64_t now = monotonic_ms();
    if (shell.state == SHELL_RUNNING && now >= shell.turn.tick_ms)
        tick(sandbox, now);
    if (shell.state == SHELL_ENDING)
        try_to_end(sandbox, now);
}

static void forward_signal(const struct message *message)
{
    struct record record = message_record(message);
    int signal = (int)record_get_range(&record, 1, SIGRTMAX);
    if (record_end(&record) < 0 || shell.state != SHELL_RUNNING)
        return;
    shell.turn.signal = signal;
    interrupt_forward(&shell.interrupt, &shell.members, signal);
}

static void interrupt_command(int signal)
{
    if (!has_command())
        return;
    interrupt_begin(&shell.interrupt, &shell.members, signal);
    shell.turn.tick_ms = 0;
}

static void send_jobs(const struct sandbox *sandbox)
{
    cleanup_buffer struct buffer payload = {0};
    cleanup_process_list struct process_list jobs = {0};
    members_list(&shell.members, true, &jobs);
    record_put_int(&payload, (int64_t)jobs.count);
    message_send(sandbox->control_fd, EVENT_SHELL_JOBS, &payload, NULL);
}

bool shell_take_message(struct sandbox *sandbox, struct message *message)
{
    switch (message->type) {
    case CONTROL_SHELL_EXEC:
        begin_command(sandbox, message);
        return true;
    case CONTROL_SHELL_INTERRUPT:
        interrupt_command(SIGTERM);
        return true;
    case CONTROL_SIGNAL:
        forward_signal(message);
        return true;
    case CONTROL_SHELL_QUERY:
        send_jobs(sandbox);
        return true;
    default:
        return false;
    }
}

bool shell_enforce_limit(struct sandbox *sandbox, enum limit_hit limit)
{
    if (!has_command())
        return false;
    if (shell.turn.done.outcome.limit == LIMIT_HIT_NONE)
        shell.turn.done.outcome.limit = limit;
    interrupt_command(SIGKILL);
    limiter_restart(&sandbox->limiter);
    return true;
}

void shell_note_exit(struct sandbox *sandbox, int status, const struct rusage *usage)
{
    if (has_command()) {
        struct shell_done *done = &shell.turn.done;
        free(TAKE_PTR(done->cwd));
        done->outcome.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
        done->outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        end_command(sandbox, rusage_cpu_ms(usage), 0);
    } else {
        send_done(sandbox);
    }
    shell.state = SHELL_GONE;
    fifos_remove(&shell.fifos);
}
