#include "backends/sys/process.h"

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>

#include "backends/sys/linux/kernel_file.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#define LIMIT_LINE_BYTES 256

int pid_handle_open(pid_t pid)
{
    return or_errno(pidfd_open(pid, 0));
}

int pid_handle_signal(int fd, int signal)
{
    return or_errno(pidfd_send_signal(fd, signal, NULL, 0));
}

pid_t pid_handle_pid(int fd)
{
    cleanup_free char *path = xasprintf("/proc/self/fdinfo/%d", fd);
    int64_t pid = kernel_file_number(AT_FDCWD, path, "Pid:");
    return pid > 0 ? (pid_t)pid : -1;
}

/* Unlike stat, status takes no lock that a process stuck in exec could hold. */
pid_t process_parent(pid_t pid)
{
    return (pid_t)MAX(process_file_number(pid, "status", "PPid:"), -1);
}

char *process_name(pid_t pid)
{
    cleanup_free char *path = xasprintf("/proc/%d/comm", pid);
    cleanup_buffer struct buffer name = {0};
    if (read_file_at(AT_FDCWD, path, LIMIT_LINE_BYTES, &name) < 0 || name.size == 0)
        return NULL;
    return xmemdup(name.data, name.size - 1);
}

void process_set_name(const char *name)
{
    (void)prctl(PR_SET_NAME, name);
}

bool process_die_with_parent(pid_t parent)
{
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent;
}

char *program_path(void)
{
    return realpath("/proc/self/exe", NULL);
}

void memory_trim(void)
{
    malloc_trim(0);
}

void memory_use_one_arena(void)
{
    (void)mallopt(M_ARENA_MAX, 1);
}

size_t processor_count(void)
{
    cpu_set_t allowed;
    long count =
        sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return (size_t)MAX(count, 1);
}

const char *signal_name(int signal)
{
    return sigabbrev_np(signal);
}

char *boot_id_read(void)
{
    cleanup_buffer struct buffer text = {0};
    (void)read_file_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", LIMIT_LINE_BYTES, &text);
    return buffer_take(&text);
}

int64_t boottime_us(void)
{
    return clock_ns(CLOCK_BOOTTIME) / NS_PER_US;
}
