/* Tells the processes of a shell's current command from the jobs that earlier commands left.
 *
 * Before each command, init gives the shell a new mark (backends/sys/linux/command_mark.h), which all that the command
 * starts inherits. Ending the sandbox ends every process, whatever its mark. */
#pragma once

#include <sys/resource.h>

#include "backends/sys/process_tree.h"

struct members {
    pid_t shell;
    rlim_t first_mark; /* marks count down from here */
    rlim_t mark;
};

void members_init(struct members *members, pid_t shell);
/* Whatever the shell starts from now on belongs to a new command. */
void members_begin(struct members *members);
/* The live processes of the current command, and `with_earlier` of all commands, without the shell. */
void members_list(const struct members *members, bool with_earlier, struct process_list *out);
/* The largest resident size that one of the current command's live processes has had. */
int64_t members_peak_bytes(const struct members *members);
