#include "backends/confine/pid_range.h"

#include <fcntl.h>
#include <inttypes.h>

#include "backends/confine/mount_calls.h"
#include "backends/sys/linux/kernel_file.h"
#include "protocol/wire/plan.h"

/* Both files are about the pid namespace of whoever opens them, whichever one the file system shows. */
static int set_next_pid(int proc_fd, int64_t range)
{
    int64_t pid_max = kernel_file_number(proc_fd, "sys/kernel/pid_max", "");
    if (pid_max < 0)
        return (int)pid_max;
    return kernel_file_write(proc_fd, "sys/kernel/ns_last_pid", "%" PRId64, pid_max / (PID_RANGES + 1) * range);
}

void pid_range_enter(int64_t range)
{
    if (range == 0 || getpid() != 1)
        return;
    cleanup_fd int proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (proc_fd >= 0 && set_next_pid(proc_fd, range) == 0)
        return;
    /* A container or a service manager may have made /proc/sys read-only. */
    cleanup_fd int fresh_fd = mount_new("proc", NULL, MOUNT_WRITABLE | MOUNT_ATTR_NOEXEC);
    if (fresh_fd >= 0)
        (void)set_next_pid(fresh_fd, range);
}
