#include "backends/confine/held_call.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "backends/confine/sandbox.h"
#include "backends/sys/linux/kernel_file.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"

#define PAGE_BYTES_MIN 4096

bool held_call_is_waiting(const struct held_call *held)
{
    return ioctl(held->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &held->id) == 0;
}

void held_call_reply(const struct held_call *held, long result)
{
    struct seccomp_notif_resp reply = {.id = held->id};
    if (result == REPLY_LATER)
        return;
    if (result == REPLY_CONTINUE)
        reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        reply.error = (int)result;
    else
        reply.val = result;
    ioctl(held->listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

int held_call_give_fd(const struct held_call *held, int fd, int number, bool close_on_exec)
{
    struct seccomp_notif_addfd add = {
        .id = held->id,
        .flags = number < 0 ? 0 : SECCOMP_ADDFD_FLAG_SETFD,
        .srcfd = (unsigned)fd,
        .newfd = number < 0 ? 0 : (unsigned)number,
        .newfd_flags = close_on_exec ? O_CLOEXEC : 0,
    };
    return or_errno(ioctl(held->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &add));
}

int held_call_borrow_fd(const struct held_call *held, int number)
{
    long process = process_file_number(held->pid, "status", "Tgid:");
    cleanup_fd int pidfd = process < 0 ? -1 : pidfd_open((pid_t)process, 0);
    if (pidfd < 0 || test_hook("NO_PIDFD_GETFD"))
        return -EPERM;
    return held_call_is_waiting(held) ? or_errno(pidfd_getfd(pidfd, number, 0)) : -ESRCH;
}

bool held_calls_can_borrow(void)
{
    cleanup_fd int pidfd = pidfd_open(getpid(), 0);
    cleanup_fd int copy = pidfd < 0 || test_hook("NO_PIDFD_GETFD") ? -1 : pidfd_getfd(pidfd, pidfd, 0);
    cleanup_buffer struct buffer scope = {0};
    (void)read_file_at(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", PAGE_BYTES_MIN, &scope);
    return copy >= 0 && buffer_string(&scope)[0] < '2';
}

bool held_call_is_nested(const struct held_call *held, const char *kind)
{
    if (!held->sandbox->plan.nested)
        return false;
    cleanup_free char *own_path = xasprintf("/proc/self/ns/%s", kind);
    cleanup_free char *their_path = xasprintf("/proc/%d/ns/%s", held->pid, kind);
    struct stat own;
    struct stat theirs;
    return stat(own_path, &own) < 0 || stat(their_path, &theirs) < 0 || own.st_ino != theirs.st_ino;
}

int held_call_read(const struct held_call *held, uint64_t address, void *out, size_t size)
{
    struct iovec local = {.iov_base = out, .iov_len = size};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process */
    struct iovec remote = {.iov_base = (void *)(uintptr_t)address, .iov_len = size};
    ssize_t got = process_vm_readv(held->pid, &local, 1, &remote, 1, 0);
    if (got != (ssize_t)size)
        return got < 0 && errno != EFAULT ? -EACCES : -EFAULT;
    return held_call_is_waiting(held) ? 0 : -ESRCH;
}

int held_call_read_string(const struct held_call *held, uint64_t address, char *out, size_t capacity)
{
    /* A page at a time, since the next may not be mapped. */
    for (size_t done = 0; done < capacity;) {
        size_t size = MIN(capacity - done, PAGE_BYTES_MIN - (address + done) % PAGE_BYTES_MIN);
        int r = held_call_read(held, address + done, out + done, size);
        if (r < 0 || memchr(out + done, '\0', size))
            return r;
        done += size;
    }
    return -ENAMETOOLONG;
}

/* Turns "/proc/self/fd/N/rest", where "self" would be init, into the descriptor N and "rest". */
static const char *take_descriptor(const char *path, int *dir_fd)
{
    static const char *const prefixes[] = {"/proc/self/fd/", "/dev/fd/"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        if (!string_starts_with(path, prefixes[i]))
            continue;
        char *end = NULL;
        long number = strtol(path + strlen(prefixes[i]), &end, 10);
        if (end == path + strlen(prefixes[i]) || number < 0 || number > INT_MAX || (*end && *end != '/'))
            break;
        *dir_fd = (int)number;
        return end + strspn(end, "/");
    }
    return path;
}

int held_call_open(const struct held_call *held, int dir_fd, const char *path, bool follow)
{
    path = take_descriptor(path, &dir_fd);
    cleanup_fd int base = -1;
    if (path[0] != '/') {
        cleanup_free char *link =
            dir_fd == AT_FDCWD ? xasprintf("/proc/%d/cwd", held->pid) : xasprintf("/proc/%d/fd/%d", held->pid, dir_fd);
        base = open(link, O_PATH | O_CLOEXEC);
        if (base < 0)
            return errno == ENOENT ? -EBADF : -errno;
    }
    /* Init could follow the links in /proc to other processes' files, which the command cannot. */
    struct open_how how = {.flags = O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW), .resolve = RESOLVE_NO_MAGICLINKS};
    cleanup_fd int fd = path[0] ? (int)syscall(SYS_openat2, base, path, &how, sizeof(how)) : TAKE_FD(base);
    if (fd < 0)
        return -errno;
    return held_call_is_waiting(held) ? TAKE_FD(fd) : -ESRCH;
}
