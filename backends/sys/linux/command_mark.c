#include "backends/sys/linux/command_mark.h"

#include <errno.h>
#include <stddef.h>

#include "backends/sys/process.h"

rlim_t command_mark_now(void)
{
    return COMMAND_MARK_AT_BOOT - (rlim_t)boottime_us();
}

int command_mark_set(pid_t pid)
{
    struct rlimit limit;
    if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) < 0)
        return -errno;
    limit.rlim_cur = command_mark_now();
    return prlimit(pid, RLIMIT_LOCKS, &limit, NULL) < 0 ? -errno : 0;
}

int64_t command_mark_began_us(rlim_t mark)
{
    /* An ordinary limit would stand for a time before the boot, or in the future. */
    if (mark > COMMAND_MARK_AT_BOOT || mark < command_mark_now())
        return -1;
    return (int64_t)(COMMAND_MARK_AT_BOOT - mark);
}
