/* Ends one command of a shell and spares the shell: its trap drops the rest of the command list, while the command's
 * processes get a signal, a grace period and SIGKILL. A shell that spins in builtins, or does not come back, is killed.
 */
#pragma once

#include "daemon/init/shell/members.h"

#define INTERRUPT_STEP_MS 10

struct interrupt {
    int signal; /* 0: the command is not being interrupted */
    int64_t began_ms;
    int64_t shell_cpu_ms; /* at the beginning */
    bool abandoning;      /* the shell was found waiting for something, and is being told to drop the command */
    struct process_list signalled;
};

void interrupt_begin(struct interrupt *interrupt, const struct members *members, int signal);
/* Call every INTERRUPT_STEP_MS. Returns whether the command still has processes. */
bool interrupt_step(struct interrupt *interrupt, const struct members *members, bool shell_is_back);
void interrupt_free(struct interrupt *interrupt);

/* Passes a client's signal to the command's processes, with no SIGKILL to follow. */
void interrupt_forward(struct interrupt *interrupt, const struct members *members, int signal);
