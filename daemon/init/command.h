/* The command's process, from fork to exec. Runs as the caller. */
#pragma once

#include "backends/confine/sandbox.h"

/* Fills in sandbox->command: the environment and the arguments. */
int command_describe(struct sandbox *sandbox, struct error *err);
/* Makes the process, waits until it is confined, and has EVENT_READY sent. If sandbox->link_fd is then open, the
 * process waits there for CONTROL_GO; if not, it has waited for that already, and this call with it. */
int command_spawn(struct sandbox *sandbox, struct error *err);

/* For PLAN_FILE_CALL, in file_call/: called in the confined process in place of exec, with the three streams and no
 * other descriptor. Returns the exit code. */
int file_call_main(void);
