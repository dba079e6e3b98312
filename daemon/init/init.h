/* Init: the first process of one sandbox. It has the backend build the sandbox, and opens the terminal. It forks the
 * command's process, which takes its streams, directory and limits, is confined, and reads back the evidence. Then it
 * sends EVENT_READY, supervises (supervise.h), sends EVENT_EXITED and exits.
 *
 * Only privileged.c, and the backend's `prepare` that it calls, run with the launcher's credentials. Every other file
 * here runs as the caller, after the last drop. Init is pid 1 of the sandbox, or else a subreaper. */
#pragma once

#include "backends/confine/sandbox.h"

/* NULL for a backend that this system does not have. */
const struct backend *backend_for_plan(const struct plan *plan);

/* Runs sandbox->backend to the end. Expects EVENT_SPAWNED to have been sent. */
_Noreturn void init_run(struct sandbox *sandbox);
/* The part of that which follows the last drop of privilege. */
_Noreturn void init_continue(struct sandbox *sandbox);

/* The init of backends/confine/inner/inner.h: `sandboxd-launcher --inner CHANNEL`, where CHANNEL is a descriptor's
 * number or a socket's path. */
int inner_main(const char *channel);
