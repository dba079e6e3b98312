/* An anchor is pid 1 of the pid namespace that the sandboxes of a workspace with `shared_processes` have in common. It
 * runs no command, and no signal from inside reaches it. When it exits, the kernel ends all that is in the namespace.
 * It begins with the launcher's credentials, and serves as the caller, with no capability and nothing of the host's in
 * sight. */

#include <fcntl.h>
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
#include "daemon/launcher/launcher.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"
#include "protocol/limits.h"

#define RETRY_US 5000

/* Commands can read /proc/1/mountinfo, which lists what is mounted beneath the anchor's root. */
static int enter_empty_root(void)
{
    cleanup_fd int root_fd = mount_tmpfs(AT_FDCWD, TEMPLATE_PATH);
    if (root_fd < 0)
        return root_fd;
    if (mkdirat(root_fd, "proc", 0755) < 0)
        return -errno;
    cleanup_fd int proc_fd = mount_new("proc", NULL, MOUNT_READ_ONLY | MOUNT_ATTR_NOEXEC);
    int r = proc_fd < 0 ? proc_fd : mount_attach(proc_fd, root_fd, "proc");
    if (r < 0)
        return r;
    return fchdir(root_fd) < 0 || chroot(".") < 0 ? -errno : 0;
}

/* Commands can read /proc/1/net too. A host that has no network namespaces shows them its own network anyway. */
static int leave_host(const struct credentials *caller, int64_t pid_range, struct error *err)
{
    if (!test_hook("NO_NETNS"))
        (void)unshare(CLONE_NEWNET);
    int r = mount_namespace_new(err);
    if (r == 0)
        r = namespaces_become_caller(caller, err);
    if (r == 0)
        r = capabilities_switch(true, err);
    if (r < 0)
        return r;
    pid_range_enter(pid_range);
    r = enter_empty_root();
    return r < 0 ? error_set(err, r, "cannot make a root for the workspace's first process") : 0;
}

static int prepare(const struct credentials *caller, int64_t pid_range, struct fd_list *out_fds, struct error *err)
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

/* If the server has died, the inits are ending their trees, which get the usual time to clean up. */
static void await_empty_namespace(void)
{
    for (int64_t deadline = monotonic_ms() + KILL_GRACE_MS; kill(-1, 0) == 0 && monotonic_ms() < deadline;)
        usleep(RETRY_US);
}

/* Answers CONTROL_END_ORPHANS until the server closes the socket or the launcher is gone. */
static void serve(const struct helper_request *request)
{
    /* The kernel then reaps children as they end. */
    signal(SIGCHLD, SIG_IGN);
    /* The next wait closes the pipe of a message, which is the answer. */
    for (struct message message = {0}; message_await(request->socket_fd, request->launcher->lifeline_fd, &message);)
        if (message.type == CONTROL_END_ORPHANS)
            end_orphans();
    await_empty_namespace();
}

/* The launcher must not enter a workspace's user namespace, so a go-between does, and stays as the anchor's parent. */
int become_anchor(struct helper_request *request, struct error *err)
{
    int r = request->fds.count > 1 ? namespaces_enter_owner(request->fds.fds[1], err) : 0;
    pid_t pid = r < 0 ? r : namespaces_clone(&request->caller, err);
    if (pid > 0)
        launcher_stay_as_parent(pid);
    struct fd_list answer = {0};
    r = pid < 0 ? pid : prepare(&request->caller, request->number, &answer, err);
    if (r < 0)
        return r;
    (void)message_send(request->socket_fd, LAUNCH_DONE, NULL, &answer);
    launcher_leave(&(struct fd_list){{request->socket_fd, request->launcher->lifeline_fd}, 2});
    serve(request);
    return 0;
}
