/* Init's event loop: it passes on signals, reaps, watches the limits, and ends the whole tree when the command exits,
 * on CONTROL_STOP, and when the server or the launcher is gone. With `shares_processes`, what a command leaves
 * behind lives on instead. Runs as the caller. */
#pragma once

#include "backends/confine/sandbox.h"

/* The command starts on CONTROL_GO. Once no process of the run is left, sends EVENT_EXITED and returns how that went.
 */
int supervise(struct sandbox *sandbox);
