/* Gives a new pid namespace a range of pids of its own (plan.pid_range), so that a pid which one run has written to a
 * file names nothing in another. It is against accidents: the namespace is what keeps runs apart. */
#pragma once

#include <stdint.h>

/* In pid 1 of the namespace, with capabilities. Where the kernel or the mounts do not allow it, pids begin at 2. */
void pid_range_enter(int64_t range);
