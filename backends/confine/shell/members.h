/* Tells the processes of a shell's current command from the jobs that earlier commands left.
 *
 * Before each command, init writes a serial number into the shell's RLIMIT_LOCKS, which Linux stores and passes on to
 * children but has not enforced since 2.4. Unlike a parent, a process group or a variable, the mark survives double
 * forks, setsid and `env -i`, and it costs one system call. It sorts processes and guards nothing: ending the sandbox
 * ends all of them. */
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
/* The live processes of the current command, without the shell. */
void members_list(const struct members *members, struct process_list *out);
/* The live processes of all commands, without the shell. */
size_t members_count_all(const struct members *members);
/* The largest resident size that one of the current command's live processes has had. */
int64_t members_peak_bytes(const struct members *members);
