#include "backends/confine/native/anchor.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "backends/confine/mount_calls.h"
#include "backends/confine/native/namespaces.h"
#include "backends/confine/native/template.h"
#include "backends/confine/pid_range.h"
#include "backends/sys/privilege.h"
#include "backends/sys/process_tree.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"
#include "protocol/limits.h"

#define RETRY_US 5000

/* Commands can read /proc/1/mountinfo, which lists what is mounted beneath the anchor's root. */
static int enter_empty_root(void)
{
    cleanup_fd int root_fd = mount_new("tmpfs", NULL, MOUNT_WRITABLE);
    int r = root_fd < 0 ? root_fd : mount_attach(root_fd, AT_FDCWD, TEMPLATE_PATH);
    if (r < 0)
        return r;
    if (mkdirat(root_fd, "proc", 0755) < 0)
        return -errno;
    cleanup_fd int proc_fd = mount_new("proc", NULL, MOUNT_READ_ONLY | MOUNT_ATTR_NOEXEC);
    r = proc_fd < 0 ? proc_fd : mount_attach(proc_fd, root_fd, "proc");
    if (r < 0)
        return r;
    return fchdir(root_fd) < 0 || chroot(".") < 0 ? -errno : 0;
}

/* Commands can read /proc/1/net too. A host that has no network namespaces shows them its own network anyway. */
static int leave_host(const struct credentials *caller, int64_t pid_range, struct error *err)
{
    if (!test_hook("NO_NETNS"))
        (void)unshare(CLONE_NEWNET);
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_set(err, -errno, "cannot make a mount namespace");
    int r = namespaces_become_caller(caller, err);
    if (r < 0)
        return r;
    r = capabilities_switch(true);
    if (r < 0)
        return error_set(err, r, "cannot switch capabilities on");
    pid_range_enter(pid_range);
    r = enter_empty_root();
    return r < 0 ? error_set(err, r, "cannot make a root for the workspace's first process") : 0;
}

int anchor_prepare(const struct credentials *caller, int64_t pid_range, struct fd_list *out_fds, struct error *err)
{
    if (getpid() != 1)
        return error_raise(err, ERROR_UNAVAILABLE, "shared_processes needs pid namespaces, which this host lacks");
    int r = leave_host(caller, pid_range, err);
    if (r < 0)
        return r;

    const int fds[ANCHOR_FD_COUNT] = {
        [ANCHOR_PID_NAMESPACE] = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC),
        [ANCHOR_NETWORK_NAMESPACE] = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC),
        [ANCHOR_PROCESS] = pidfd_open(getpid(), 0),
    };
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
        if (fds[i] < 0)
            return error_set(err, -errno, "cannot open the workspace's pid namespace");
        fd_list_add(out_fds, fds[i]);
    }
    return privilege_drop_capabilities(err);
}

/* Each init is a subreaper whose parent is outside the namespace, so the anchor's only children are the processes of
 * an init that was killed. Nobody would serve, limit or end those. */
static void end_orphans(void)
{
    while (waitpid(-1, NULL, WNOHANG | __WALL) >= 0) {
        cleanup_process_list struct process_list orphans = {0};
        (void)process_list_descendants(getpid(), &orphans);
        for (size_t i = 0; i < orphans.count; i++)
            process_signal(&orphans.items[i], SIGKILL);
        usleep(RETRY_US);
    }
}

/* If the daemon has died, the inits are ending their trees, which get the usual time to clean up. */
static void await_empty_namespace(void)
{
    for (int64_t deadline = monotonic_ms() + KILL_GRACE_MS; kill(-1, 0) == 0 && monotonic_ms() < deadline;)
        usleep(RETRY_US);
}

void anchor_serve(int control_fd, int lifeline_fd)
{
    /* The kernel then reaps children as they end. */
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        struct pollfd fds[] = {{control_fd, POLLIN}, {lifeline_fd, POLLIN}};
        cleanup_message struct message request = {0};
        if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) < 0 || fds[1].revents ||
            message_receive(control_fd, &request) <= 0)
            break;
        /* Freeing the request closes its pipe, which is the answer. */
        if (request.type == CONTROL_END_ORPHANS)
            end_orphans();
    }
    await_empty_namespace();
    _exit(EXIT_SUCCESS);
}

pid_t anchor_fork(int pid_namespace_fd, int network_namespace_fd, struct error *err)
{
    /* Other runs see the child from its first moment: they must not end it, nor read the host's sockets through it. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (network_namespace_fd >= 0)
        (void)setns(network_namespace_fd, CLONE_NEWNET);

    pid_t pid = setns(pid_namespace_fd, CLONE_NEWPID) < 0 ? -1 : fork();
    return pid < 0 ? error_set(err, -errno, "cannot join the workspace's other processes") : pid;
}
