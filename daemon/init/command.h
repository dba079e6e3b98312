/* The command's process, from fork to exec. Runs as the caller. */
#pragma once

#include "backends/confine/sandbox.h"

/* Fills in sandbox->command: the environment, and the arguments of every kind but PLAN_SHELL. */
int command_describe(struct sandbox *sandbox, struct error *err);
/* Forks the process and waits until it is confined, taking its evidence into sandbox->ready. Returns the descriptor
 * on which it waits for one byte before exec. */
int command_spawn(struct sandbox *sandbox, struct error *err);

/* The quicker way, for a command that needs nothing of init before exec: the process borrows init's memory, sends
 * EVENT_READY and waits for CONTROL_GO itself. Init resumes when it has called exec or has ended. */
bool command_can_start_directly(const struct sandbox *sandbox);
int command_start_directly(struct sandbox *sandbox, struct error *err);
