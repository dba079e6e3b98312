/* The mark by which a process tells when the command that it descends from began.
 *
 * It is kept in the soft limit RLIMIT_LOCKS, which Linux stores and passes on to children but has not enforced since
 * 2.4. Unlike a parent, a process group or a variable, it survives double forks, setsid and `env -i`, and it costs one
 * system call to read. A process can change its own mark, so marks sort processes and guard nothing. */
#pragma once

#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

/* Marks count down from here in microseconds of CLOCK_BOOTTIME, so a later command has a lower one. */
#define COMMAND_MARK_AT_BOOT ((rlim_t)1 << 62)

rlim_t command_mark_now(void);
/* Gives `pid`, or with 0 this process, the present mark. -EINVAL where its hard limit is too low to hold one. */
int command_mark_set(pid_t pid);
/* The time on CLOCK_BOOTTIME that `mark` stands for, or -1 if it is no mark. */
int64_t command_mark_began_us(rlim_t mark);
