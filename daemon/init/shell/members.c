/* The processes of a shell's commands. Runs as the caller, in init. */
#include "daemon/init/shell/members.h"

#include "backends/sys/linux/command_mark.h"
#include "backends/sys/linux/kernel_file.h"
#include "protocol/limits.h"

void members_init(struct members *members, pid_t shell)
{
    struct rlimit limit = {.rlim_max = COMMAND_MARK_AT_BOOT};
    prlimit(shell, RLIMIT_LOCKS, NULL, &limit);
    rlim_t first = MIN(limit.rlim_max, COMMAND_MARK_AT_BOOT);
    *members = (struct members){.shell = shell, .first_mark = first, .mark = first};
}

void members_begin(struct members *members)
{
    /* Under a hard limit that is too low for the time, the marks just count down from that limit. */
    rlim_t now = command_mark_now();
    members->mark = MIN(now, members->mark - 1);
    const struct rlimit limit = {.rlim_cur = members->mark, .rlim_max = members->first_mark};
    prlimit(members->shell, RLIMIT_LOCKS, &limit, NULL);
}

static bool is_earlier_job(const struct members *members, pid_t pid)
{
    struct rlimit limit;
    return prlimit(pid, RLIMIT_LOCKS, NULL, &limit) == 0 && limit.rlim_cur > members->mark &&
           limit.rlim_cur <= members->first_mark;
}

void members_list(const struct members *members, bool with_earlier, struct process_list *out)
{
    process_list_descendants(getpid(), out);
    size_t kept = 0;
    for (size_t i = 0; i < out->count; i++) {
        const struct process *process = &out->items[i];
        if (!process->zombie && process->pid != members->shell &&
            (with_earlier || !is_earlier_job(members, process->pid)))
            out->items[kept++] = *process;
    }
    out->count = kept;
}

int64_t members_peak_bytes(const struct members *members)
{
    cleanup_process_list struct process_list list = {0};
    members_list(members, false, &list);
    int64_t peak = 0;
    for (size_t i = 0; i < list.count; i++)
        peak = MAX(peak, process_file_number(list.items[i].pid, "status", "VmHWM:") * KIB_BYTES);
    return peak;
}
