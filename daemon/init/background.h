/* The output of what a command has left in the background, in a workspace with `shared_processes`. Once the run has
 * ended, the daemon hands its ends of the streams to init (CONTROL_DRAIN), which reads them and drops what comes, so
 * that the writers neither block nor die of SIGPIPE. Runs as the caller, in init. */
#pragma once

#include "daemon/init/supervise.h"

extern const struct supervise_hooks background_hooks;
