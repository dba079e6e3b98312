#include "daemon/init/attributes_apply.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_UMASK 022

static rlim_t choose_limit(struct optional_number wanted, rlim_t present, rlim_t ceiling)
{
    if (!wanted.is_set)
        return MIN(present, ceiling);
    return wanted.value == RLIMIT_UNLIMITED ? ceiling : MIN((rlim_t)wanted.value, ceiling);
}

static void apply_rlimit(const struct plan *plan, int resource, struct optional_number soft,
                         struct optional_number hard)
{
    struct rlimit limit;
    if (resource == RLIMIT_NOT_PASSED || (!soft.is_set && !hard.is_set) || getrlimit(resource, &limit) < 0)
        return;
    limit.rlim_max = choose_limit(hard, limit.rlim_max, limit.rlim_max);
    /* Of the policy's limits, only this one is a soft limit below the hard one. */
    bool soft_is_policy = resource == RLIMIT_CPU && plan->limits.cpu_ms;
    rlim_t ceiling = soft_is_policy ? MIN(limit.rlim_cur, limit.rlim_max) : limit.rlim_max;
    limit.rlim_cur = choose_limit(soft, limit.rlim_cur, ceiling);
    (void)setrlimit(resource, &limit);
}

void attributes_apply(const struct plan *plan)
{
    const struct attributes *attributes = &plan->attributes;
    umask(attributes->umask.is_set ? (mode_t)attributes->umask.value : DEFAULT_UMASK);
    if (attributes->merges_stderr)
        (void)dup2(STDOUT_FILENO, STDERR_FILENO);
    if (attributes->nice.is_set && attributes->nice.value > getpriority(PRIO_PROCESS, 0))
        (void)setpriority(PRIO_PROCESS, 0, (int)attributes->nice.value);
    for (size_t i = 0; i < RLIMIT_KINDS; i++)
        apply_rlimit(plan, rlimit_kinds[i].resource, attributes->rlimits[i].soft, attributes->rlimits[i].hard);
}
