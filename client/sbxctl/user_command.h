/* A shell command that the user has chosen, such as a pager. It runs on the host. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Returns the process, or a negative errno. */
pid_t user_command_start(const char *script, int input_fd);
/* Waits for its end, whatever signals are caught. Returns false if the shell could not run it, and has said so. Safe in
 * a signal handler. */
bool user_command_wait(pid_t pid);
