#include "backends/confine/landlock/broker.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "backends/confine/landlock/calls.h"
#include "backends/sys/fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define PAGE_BYTES_MIN 4096
#define PROC_FILE_BYTES (64L * 1024)

long proc_field(pid_t pid, const char *file, const char *key, int base)
{
    cleanup_free char *path = xasprintf("/proc/%d/%s", pid, file);
    cleanup_free char *label = xasprintf("\n%s:", key);
    cleanup_buffer struct buffer text = {0};
    int r = read_file_at(AT_FDCWD, path, PROC_FILE_BYTES, &text);
    const char *line = r < 0 ? NULL : strstr(buffer_string(&text), label);
    return line ? strtol(line + strlen(label), NULL, base) : -ESRCH;
}

/* What was read by pid belongs to the caller only if the call is still waiting afterwards. */
static bool is_waiting(const struct request *request)
{
    return ioctl(request->broker->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &request->call.id) == 0;
}

void request_reply(const struct request *request, long result)
{
    struct seccomp_notif_resp reply = {.id = request->call.id};
    if (result == REPLY_SENT)
        return;
    if (result == REPLY_CONTINUE)
        reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        reply.error = (int)result;
    else
        reply.val = result;
    ioctl(request->broker->listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

int request_give_fd(const struct request *request, int fd, int number, bool close_on_exec)
{
    struct seccomp_notif_addfd add = {
        .id = request->call.id,
        .flags = number < 0 ? 0 : SECCOMP_ADDFD_FLAG_SETFD,
        .srcfd = (unsigned)fd,
        .newfd = number < 0 ? 0 : (unsigned)number,
        .newfd_flags = close_on_exec ? O_CLOEXEC : 0,
    };
    int given = ioctl(request->broker->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &add);
    return given < 0 ? -errno : given;
}

int request_read(const struct request *request, uint64_t address, void *out, size_t size)
{
    struct iovec local = {.iov_base = out, .iov_len = size};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process */
    struct iovec remote = {.iov_base = (void *)(uintptr_t)address, .iov_len = size};
    ssize_t got = process_vm_readv((pid_t)request->call.pid, &local, 1, &remote, 1, 0);
    if (got != (ssize_t)size)
        return got < 0 && errno != EFAULT ? -EACCES : -EFAULT;
    return is_waiting(request) ? 0 : -ESRCH;
}

int request_read_string(const struct request *request, uint64_t address, char *out, size_t capacity)
{
    /* A page at a time, since the next may not be mapped. */
    for (size_t done = 0; done < capacity;) {
        size_t size = MIN(capacity - done, PAGE_BYTES_MIN - (address + done) % PAGE_BYTES_MIN);
        int r = request_read(request, address + done, out + done, size);
        if (r < 0 || memchr(out + done, '\0', size))
            return r;
        done += size;
    }
    return -ENAMETOOLONG;
}

/* Turns "/proc/self/fd/N/rest", where "self" would be the broker, into the descriptor N and "rest". */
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

static int request_open(const struct request *request, int dir_fd, const char *path, bool follow)
{
    pid_t pid = (pid_t)request->call.pid;
    path = take_descriptor(path, &dir_fd);
    cleanup_fd int base = -1;
    if (path[0] != '/') {
        cleanup_free char *link =
            dir_fd == AT_FDCWD ? xasprintf("/proc/%d/cwd", pid) : xasprintf("/proc/%d/fd/%d", pid, dir_fd);
        base = open(link, O_PATH | O_CLOEXEC);
        if (base < 0)
            return errno == ENOENT ? -EBADF : -errno;
    }
    /* The broker could follow the links in /proc to other processes' files, which the command cannot. */
    struct open_how how = {.flags = O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW), .resolve = RESOLVE_NO_MAGICLINKS};
    cleanup_fd int fd = path[0] ? (int)syscall(SYS_openat2, base, path, &how, sizeof(how)) : TAKE_FD(base);
    if (fd < 0)
        return -errno;
    return is_waiting(request) ? TAKE_FD(fd) : -ESRCH;
}

int request_open_writable(const struct request *request, int dir_fd, const char *path, bool follow)
{
    cleanup_fd int fd = request_open(request, dir_fd, path, follow);
    if (fd < 0)
        return fd;
    struct stat status;
    char where[PATH_MAX];
    ssize_t size = readlink(fd_path(fd).text, where, sizeof(where) - 1);
    if (size < 0 || fstat(fd, &status) < 0)
        return -errno;
    where[size] = '\0';
    /* Landlock keeps files from being linked or moved in from outside, so the name tells whose a file is. */
    bool nameless = where[0] != '/' || (S_ISREG(status.st_mode) && status.st_nlink == 0);
    return nameless || grants_allow_write(&request->broker->grants, where) ? TAKE_FD(fd) : -EACCES;
}

static sem_t thread_started;

static void *serve(void *argument)
{
    struct broker *broker = argument;
    sem_post(&thread_started);
    cleanup_message struct message handed = {0};
    if (message_receive(broker->handoff[0], &handed) <= 0 || handed.fds.count != 1)
        return NULL;
    broker->listener = TAKE_FD(handed.fds.fds[0]);

    for (;;) {
        struct pollfd waiting = {.fd = broker->listener, .events = POLLIN};
        if (poll(&waiting, 1, -1) > 0 && !(waiting.revents & POLLIN))
            return NULL;
        struct request request = {.broker = broker};
        if (ioctl(broker->listener, SECCOMP_IOCTL_NOTIF_RECV, &request.call) == 0)
            request_reply(&request, calls_answer(&request));
    }
}

int broker_start(struct broker *broker, struct error *err)
{
    if (socket_pair_new(&broker->handoff[0], &broker->handoff[1]) < 0)
        return error_set(err, -errno, "cannot make a socket for the broker");

    /* Signals are the supervisor's business. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    sem_init(&thread_started, 0, 0);
    pthread_t thread;
    int code = pthread_create(&thread, NULL, serve, broker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code != 0)
        return error_set(err, -code, "cannot start the broker");
    pthread_detach(thread);
    /* Init forks next, and must not copy a lock that the thread holds while it starts. */
    (void)TEMP_FAILURE_RETRY(sem_wait(&thread_started));
    return 0;
}

int broker_hand_over(struct broker *broker, int listener, struct error *err)
{
    struct fd_list fds = {0};
    fd_list_add(&fds, listener);
    int r = message_send(broker->handoff[1], 0, NULL, &fds);
    fd_close(&broker->handoff[0]);
    fd_close(&broker->handoff[1]);
    return r < 0 ? error_set(err, r, "cannot reach the broker") : 0;
}
