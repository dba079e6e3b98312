/* Init's event loop: it passes on signals, reaps, watches the limits, and ends the whole tree when the command exits,
 * on CONTROL_STOP, and when the daemon or the launcher is gone. With `shares_processes`, what a command leaves
 * behind lives on instead. Runs as the caller. */
#pragma once

#include <poll.h>
#include <sys/resource.h>

#include "backends/confine/sandbox.h"

#define SUPERVISE_EXTRA_FDS 8

/* Lets a plan kind take part in the loop. Any member may be NULL. */
struct supervise_hooks {
    /* Before the fork, with sandbox->command.env complete: fills in the rest of sandbox->command. It may duplicate
     * or replace sandbox->streams. */
    int (*describe)(struct sandbox *sandbox, struct error *err);
    /* Sees each control message first, CONTROL_GO included. True: it is dealt with. */
    bool (*control)(struct sandbox *sandbox, struct message *message);
    /* For every child that init reaps. After sandbox->command_pid, init ends the rest and sends EVENT_EXITED. */
    void (*reaped)(struct sandbox *sandbox, pid_t pid, int status, const struct rusage *usage);
    /* Before each poll: fills at most SUPERVISE_EXTRA_FDS entries and returns how many. May bring `deadline_ms`
     * (of monotonic_ms(); INT64_MAX is none) forward. */
    size_t (*watch)(struct sandbox *sandbox, struct pollfd *fds, int64_t *deadline_ms);
    /* After each poll, with those entries. */
    void (*woken)(struct sandbox *sandbox, const struct pollfd *fds, size_t count);
    /* A limit was hit. True: it is dealt with, and limiter_restart() was called. Otherwise the whole tree is ended. */
    bool (*limit)(struct sandbox *sandbox, enum limit_hit limit);
};

/* For PLAN_SHELL, from shell/. */
extern const struct supervise_hooks shell_hooks;

/* For PLAN_FILE_CALL, from file_call/: called in the confined process in place of exec, with the
 * three streams and no other descriptor. Returns the exit code. */
int file_call_main(char **argv);

/* Returns once no process of the run is left. The command starts on CONTROL_GO. */
void supervise(struct sandbox *sandbox, const struct supervise_hooks *hooks, struct outcome *ret);
