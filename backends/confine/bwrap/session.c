#include "backends/confine/bwrap/session.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "backends/sys/privilege.h"
#include "protocol/base/io.h"

#define LIMIT_WRITABLE_LIST_BYTES (16L * 1024 * 1024)

enum session_fd {
    SESSION_USER,
    SESSION_MOUNT,
    SESSION_NETWORK,
    SESSION_UTS,
    SESSION_WRITABLE, /* a record of sandbox->writable */
    SESSION_FD_COUNT,
};

static const char *const namespace_files[SESSION_WRITABLE] = {"/proc/self/ns/user", "/proc/self/ns/mnt",
                                                              "/proc/self/ns/net", "/proc/self/ns/uts"};

int bwrap_session_offer(struct sandbox *sandbox, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(namespace_files); i++) {
        int fd = open(namespace_files[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return error_set(err, -errno, "cannot open %s", namespace_files[i]);
        fd_list_add(&sandbox->ready.session, fd);
    }
    cleanup_buffer struct buffer writable = {0};
    record_put_strv(&writable, &sandbox->writable);
    cleanup_fd int memory = memfd_create("writable", MFD_CLOEXEC);
    int r = memory < 0 ? -errno : write_all(memory, writable.data, writable.size);
    if (r < 0)
        return error_set(err, r, "cannot describe the session");
    fd_list_add(&sandbox->ready.session, TAKE_FD(memory));
    return 0;
}

static void read_writable(int fd, struct strv *out)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_size > LIMIT_WRITABLE_LIST_BYTES)
        return;
    cleanup_buffer struct buffer content = {0};
    ssize_t size = pread(fd, buffer_reserve(&content, (size_t)status.st_size), (size_t)status.st_size, 0);
    record_get_strv(&(struct record){.data = content.data, .size = (size_t)MAX(size, 0)}, out);
}

static bool is_same_file(int a, int b)
{
    struct stat first;
    struct stat second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Entering the namespace that one is in is an error for some kinds, and needs a right that we lack for others. */
static int enter(int fd, const char *own_file)
{
    cleanup_fd int own = open(own_file, O_RDONLY | O_CLOEXEC);
    return is_same_file(fd, own) || setns(fd, 0) == 0 ? 0 : -errno;
}

/* bubblewrap may nest two user namespaces. The outer one owns the others; the command lives in the inner one. */
static int enter_namespaces(const int *session, bool *ret_nested)
{
    cleanup_fd int owner = ioctl(session[SESSION_MOUNT], NS_GET_USERNS);
    if (owner < 0)
        return -errno;
    *ret_nested = !is_same_file(owner, session[SESSION_USER]);
    int r = enter(owner, namespace_files[SESSION_USER]);
    for (int kind = SESSION_UTS; r >= 0 && kind >= SESSION_MOUNT; kind--)
        r = enter(session[kind], namespace_files[kind]);
    return r < 0 || unshare(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC) == 0 ? r : -errno;
}

/* A caller who is root owns these files even without capabilities. */
static int mount_proc(void)
{
    static const char *const owned_by_root[] = {"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"};
    const unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOEXEC;
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 || mount("proc", "/proc", "proc", flags, NULL) < 0)
        return -errno;
    for (size_t i = 0; i < ARRAY_SIZE(owned_by_root); i++) {
        const char *path = owned_by_root[i];
        if (access(path, F_OK) == 0 && (mount(path, path, NULL, MS_BIND, NULL) < 0 ||
                                        mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | flags, NULL) < 0))
            return -errno;
    }
    return 0;
}

static _Noreturn void wait_outside(struct sandbox *sandbox, pid_t init)
{
    for (size_t i = 0; i < SANDBOX_STREAMS; i++)
        fd_close(&sandbox->streams[i]);
    fd_close(&sandbox->control_fd);
    fd_list_close(&sandbox->handles);
    TEMP_FAILURE_RETRY(waitpid(init, NULL, 0));
    _exit(EXIT_SUCCESS);
}

int bwrap_session_join(struct sandbox *sandbox, struct error *err)
{
    const int *session = sandbox->handles.fds;
    if (sandbox->handles.count != SESSION_FD_COUNT)
        return error_raise(err, ERROR_INTERNAL, "the workspace's live sandbox was not made by bubblewrap");
    read_writable(session[SESSION_WRITABLE], &sandbox->writable);
    bool nested = false;
    int r = enter_namespaces(session, &nested);
    if (r < 0) {
        error_format_errno(err, r, "cannot join the sandbox that bubblewrap made for the workspace's live run");
        error_hint(err, "wait for that run to end, or use another workspace");
        return r;
    }

    signal(SIGCHLD, SIG_DFL);
    pid_t init = fork();
    if (init < 0)
        return error_set(err, -errno, "cannot start the sandbox's init");
    if (init > 0)
        wait_outside(sandbox, init);
    r = mount_proc();
    if (r >= 0 && nested && setns(session[SESSION_USER], CLONE_NEWUSER) < 0)
        r = -errno;
    if (r < 0)
        return error_set(err, r, "cannot give the run a /proc of its own");
    r = privilege_drop_bounding_set(err);
    if (r >= 0)
        r = privilege_drop_capabilities(err);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return r;
}
