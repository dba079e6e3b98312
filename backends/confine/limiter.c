#include "backends/confine/limiter.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "backends/sys/linux/kernel_file.h"
#include "backends/sys/process_tree.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"

/* pids.max refuses a number above the kernel's PID_MAX_LIMIT. */
#define MOST_PROCESSES (4L * 1024 * 1024)

#define SHORTEST_SAMPLE_MS 25
#define LONGEST_SAMPLE_MS 250
/* The pause between two samples is this share of the time for which the run has been idle. */
#define IDLE_SHARE 8

struct usage {
    int64_t tasks;
    int64_t cpu_ms;
    int64_t rss_bytes;
};

static int configure_cgroup(int cgroup_fd, const struct resource_limits *limits)
{
    if (limits->memory_bytes) {
        int r = kernel_file_write(cgroup_fd, "memory.max", "%" PRId64, limits->memory_bytes);
        if (r < 0)
            return r;
        /* The file is absent where the kernel has no swap to account for. */
        r = kernel_file_write(cgroup_fd, "memory.swap.max", "0");
        if (r < 0 && r != -ENOENT)
            return r;
    }
    if (limits->processes)
        return kernel_file_write(cgroup_fd, "pids.max", "%" PRId64, MIN(limits->processes, MOST_PROCESSES));
    return 0;
}

/* The launcher removes the directory once init is gone, whatever becomes of it here. */
static void make_cgroup(struct limiter *limiter, const char *path)
{
    if (mkdir(path, 0755) < 0)
        return;
    cleanup_fd int cgroup_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (cgroup_fd < 0 || configure_cgroup(cgroup_fd, &limiter->limits) < 0)
        return;
    limiter->procs_fd = openat(cgroup_fd, "cgroup.procs", O_WRONLY | O_CLOEXEC);
    if (limiter->procs_fd >= 0)
        limiter->cgroup_fd = TAKE_FD(cgroup_fd);
}

/* As RLIMIT_NPROC counts: by real uid. The owner of the files in /proc is root for a process that is not dumpable. */
static int64_t count_tasks_of(uid_t uid)
{
    cleanup_process_list struct process_list all = {0};
    (void)process_list_all(&all);
    int64_t tasks = 0;
    for (size_t i = 0; i < all.count; i++)
        tasks += process_file_number(all.items[i].pid, "status", "Uid:") == uid ? all.items[i].threads : 0;
    return tasks;
}

void limiter_prepare(struct limiter *limiter, const struct resource_limits *limits, const char *cgroup, uid_t uid)
{
    *limiter = (struct limiter){.limits = *limits, .cgroup_fd = -1, .procs_fd = -1};
    if (cgroup && limits_bound_processes(&limiter->limits) && !test_hook("NO_CGROUP"))
        make_cgroup(limiter, cgroup);
    if (limiter->cgroup_fd < 0 && limits->processes)
        limiter->other_tasks = count_tasks_of(uid);
}

static void record_limit(struct evidence *evidence, const char *name, int64_t value)
{
    if (value > 0)
        evidence_set_int(evidence, DIMENSION_RESOURCES, name, value);
}

static int enter_cgroup(const struct limiter *limiter, struct evidence *evidence, struct error *err)
{
    int r = write_all(limiter->procs_fd, "0", 1);
    if (r < 0)
        return error_set(err, r, "cannot move the command into its cgroup");
    if (kernel_file_number(limiter->cgroup_fd, "cgroup.procs", "") != getpid())
        return error_raise(err, ERROR_INTERNAL, "the command is not in its cgroup");
    record_limit(evidence, "cgroup_memory_bytes", kernel_file_number(limiter->cgroup_fd, "memory.max", ""));
    record_limit(evidence, "cgroup_processes", kernel_file_number(limiter->cgroup_fd, "pids.max", ""));
    if (kernel_file_number(limiter->cgroup_fd, "cpu.stat", "usage_usec ") >= 0)
        record_limit(evidence, "cgroup_cpu_ms", limiter->limits.cpu_ms);
    return 0;
}

/* Returns the soft limit in force afterwards, or 0. */
static int64_t lower_rlimit(int resource, rlim_t soft, rlim_t hard)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return 0;
    limit = (struct rlimit){.rlim_cur = MIN(soft, limit.rlim_max), .rlim_max = MIN(hard, limit.rlim_max)};
    if (setrlimit(resource, &limit) < 0 || getrlimit(resource, &limit) < 0)
        return 0;
    return (int64_t)limit.rlim_cur;
}

/* The limits on processes and CPU time lie a little above the policy's, so that sampling gets there first and can
 * name the limit. RLIMIT_DATA, unlike RLIMIT_AS, spares the runtimes that reserve address space and never use it. */
static void enter_rlimits(const struct limiter *limiter, struct evidence *evidence)
{
    const struct resource_limits *limits = &limiter->limits;
    if (limits->memory_bytes) {
        rlim_t bytes = (rlim_t)limits->memory_bytes;
        record_limit(evidence, "rlimit_memory_bytes", lower_rlimit(RLIMIT_DATA, bytes, bytes));
    }
    if (limits->processes) {
        rlim_t tasks = (rlim_t)(MIN(limits->processes, MOST_PROCESSES) + limiter->other_tasks + LIMITER_TASK_SLACK);
        record_limit(evidence, "rlimit_processes", lower_rlimit(RLIMIT_NPROC, tasks, tasks));
    }
    if (limits->cpu_ms) {
        rlim_t seconds = (rlim_t)(MIN(limits->cpu_ms / 1000, INT32_MAX) + 2);
        record_limit(evidence, "rlimit_cpu_ms", 1000 * lower_rlimit(RLIMIT_CPU, seconds, seconds + 1));
    }
}

int limiter_enter(struct limiter *limiter, struct evidence *evidence, struct error *err)
{
    if (limiter->cgroup_fd >= 0)
        return enter_cgroup(limiter, evidence, err);
    enter_rlimits(limiter, evidence);
    return 0;
}

static struct usage sample_tree(void)
{
    struct usage usage = {0};
    struct rusage reaped;
    if (getrusage(RUSAGE_CHILDREN, &reaped) == 0)
        usage.cpu_ms = rusage_cpu_ms(&reaped);
    cleanup_process_list struct process_list tree = {0};
    (void)process_list_descendants(getpid(), &tree);
    for (size_t i = 0; i < tree.count; i++) {
        usage.tasks += tree.items[i].threads;
        usage.cpu_ms += tree.items[i].cpu_ms;
        usage.rss_bytes += tree.items[i].rss_bytes;
    }
    return usage;
}

/* Resident sizes count a shared page once for each process. This counts it once, but is too slow to do always. */
static int64_t proportional_bytes(void)
{
    cleanup_process_list struct process_list tree = {0};
    (void)process_list_descendants(getpid(), &tree);
    int64_t bytes = 0;
    for (size_t i = 0; i < tree.count; i++) {
        int64_t kib = process_file_number(tree.items[i].pid, "smaps_rollup", "Pss:");
        if (kib >= 0)
            bytes += kib * 1024;
        else if (kib == -EACCES)
            bytes += tree.items[i].rss_bytes;
    }
    return bytes;
}

int64_t limiter_cpu_ms(const struct limiter *limiter)
{
    if (limiter->cgroup_fd < 0)
        return sample_tree().cpu_ms;
    int64_t used_us = kernel_file_number(limiter->cgroup_fd, "cpu.stat", "usage_usec ");
    return MAX(used_us, 0) / 1000;
}

static int64_t oom_kills(const struct limiter *limiter)
{
    return limiter->limits.memory_bytes ? kernel_file_number(limiter->cgroup_fd, "memory.events", "oom_kill ") : 0;
}

static int64_t fork_failures(const struct limiter *limiter)
{
    return limiter->limits.processes ? kernel_file_number(limiter->cgroup_fd, "pids.events", "max ") : 0;
}

/* `use` is any number that changes when the run does something. */
static void schedule_sample(struct limiter *limiter, int64_t use)
{
    int64_t now = monotonic_ms();
    if (use != limiter->last_use || limiter->active_at_ms == 0)
        limiter->active_at_ms = now;
    limiter->last_use = use;
    limiter->sample_at_ms =
        now + MIN(MAX((now - limiter->active_at_ms) / IDLE_SHARE, SHORTEST_SAMPLE_MS), LONGEST_SAMPLE_MS);
}

static enum limit_hit check_cgroup(struct limiter *limiter)
{
    int64_t cpu_ms = limiter_cpu_ms(limiter);
    schedule_sample(limiter, cpu_ms);
    if (oom_kills(limiter) > limiter->base_oom_kills)
        return LIMIT_HIT_MEMORY;
    if (fork_failures(limiter) > limiter->base_fork_failures)
        return LIMIT_HIT_PROCESSES;
    if (limiter->limits.cpu_ms && cpu_ms - limiter->base_cpu_ms > limiter->limits.cpu_ms)
        return LIMIT_HIT_CPU;
    return LIMIT_HIT_NONE;
}

static enum limit_hit check_sample(struct limiter *limiter)
{
    const struct resource_limits *limits = &limiter->limits;
    struct usage usage = sample_tree();
    schedule_sample(limiter, usage.tasks + usage.cpu_ms + usage.rss_bytes);
    if (limits->processes && usage.tasks > limits->processes)
        return LIMIT_HIT_PROCESSES;
    if (limits->cpu_ms && usage.cpu_ms - limiter->base_cpu_ms > limits->cpu_ms)
        return LIMIT_HIT_CPU;
    if (limits->memory_bytes && usage.rss_bytes > limits->memory_bytes && proportional_bytes() > limits->memory_bytes)
        return LIMIT_HIT_MEMORY;
    return LIMIT_HIT_NONE;
}

enum limit_hit limiter_check(struct limiter *limiter)
{
    if (!limits_bound_processes(&limiter->limits))
        return LIMIT_HIT_NONE;
    return limiter->cgroup_fd >= 0 ? check_cgroup(limiter) : check_sample(limiter);
}

void limiter_restart(struct limiter *limiter)
{
    limiter->active_at_ms = 0;
    schedule_sample(limiter, 0);
    if (limiter->limits.cpu_ms)
        limiter->base_cpu_ms = limiter_cpu_ms(limiter);
    if (limiter->cgroup_fd >= 0) {
        limiter->base_oom_kills = oom_kills(limiter);
        limiter->base_fork_failures = fork_failures(limiter);
    }
}
