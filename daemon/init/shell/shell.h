/* A persistent shell, as its part in init's event loop. Runs as the caller, in init.
 *
 *     STARTING --report--> IDLE --CONTROL_SHELL_EXEC--> RUNNING --report--> ENDING --EVENT_SHELL_DONE--> IDLE
 *
 * A shell that exits, or is killed because it is stuck, takes the sandbox with it; the server starts another. */
#pragma once

#include <poll.h>
#include <sys/resource.h>

#include "backends/confine/sandbox.h"

#define SHELL_WATCHES 5

/* Before the fork, with sandbox->command.env complete: fills in the rest of sandbox->command. */
int shell_describe(struct sandbox *sandbox, struct error *err);
/* Before each poll: says what to wait for, and returns the deadline in monotonic_ms(), or NEVER. */
int64_t shell_watch(struct pollfd fds[SHELL_WATCHES]);
void shell_woken(struct sandbox *sandbox, const struct pollfd fds[SHELL_WATCHES]);
/* Both return false for what is not the shell's to deal with. A limit ends only the current command. */
bool shell_take_message(struct sandbox *sandbox, struct message *message);
bool shell_enforce_limit(struct sandbox *sandbox, enum limit_hit limit);
/* The shell's own process has been reaped. */
void shell_note_exit(struct sandbox *sandbox, int status, const struct rusage *usage);
