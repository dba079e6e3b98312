/* Holds a run to its memory, process and CPU limits: by a cgroup of its own where one is delegated, else by rlimits
 * and by sampling the process tree. Init stays outside the limits. */
#pragma once

#include <sys/resource.h>

#include "protocol/wire/control.h"
#include "protocol/wire/plan.h"

#define LIMITER_TASK_SLACK 16 /* for init, and for what the caller starts elsewhere meanwhile */

struct limiter {
    struct resource_limits limits;
    int cgroup_fd;       /* the run's cgroup, or -1 */
    int procs_fd;        /* its cgroup.procs, opened while init had the right */
    int64_t other_tasks; /* the caller's threads outside the run, which RLIMIT_NPROC counts too */
    /* What had been counted at the last limiter_restart(). */
    int64_t base_cpu_ms;
    int64_t base_oom_kills;
    int64_t base_fork_failures;
    /* Samples thin out while the run's use stands still. */
    int64_t last_use;
    int64_t active_at_ms;
    int64_t sample_at_ms;
};

/* In init, before it gives up the launcher's credentials. `cgroup` may be NULL. */
void limiter_prepare(struct limiter *limiter, const struct resource_limits *limits, const char *cgroup, uid_t uid);
/* In the command's process: puts it under the limits, and reads them back. */
int limiter_enter(struct limiter *limiter, struct evidence *evidence, struct error *err);
/* The limit that the run has hit, if any. Sets `sample_at_ms` to when it should be asked again. */
enum limit_hit limiter_check(struct limiter *limiter);
/* Forgets the CPU time and the hits so far: a shell's next command starts afresh. */
void limiter_restart(struct limiter *limiter);
/* The CPU time of every process of the run so far, ended or not. Reads /proc when there is no cgroup. */
int64_t limiter_cpu_ms(const struct limiter *limiter);

static inline int64_t rusage_cpu_ms(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000 +
           (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) / 1000;
}
