#include "backends/confine/native/namespaces.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "backends/sys/linux/kernel_file.h"
#include "backends/sys/privilege.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"

#define LIMIT_MAP_BYTES 65536

static bool lacks_user_namespaces; /* although the daemon may mount */
static bool in_user_namespace;     /* one that sandboxd made */

static pid_t clone_with(unsigned long flags)
{
    return (pid_t)or_errno(syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL));
}

/* A container that covers parts of /proc lets no user namespace mount another. */
void namespaces_probe(void)
{
    if (!capability_is_effective(CAP_SYS_ADMIN))
        return;
    pid_t pid = clone_with(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS);
    if (pid == 0)
        _exit(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0);
    int status = 0;
    lacks_user_namespaces = pid < 0 || waitpid(pid, &status, 0) < 0 || status != 0 || test_hook("NO_CALLER_USERNS");
}

const char *namespaces_overlay_obstacle(uid_t caller)
{
    return caller != 0 && lacks_user_namespaces
               ? "without user namespaces, an overlay is not safe for any caller but root"
               : NULL;
}

/* Maps every id that this process has to itself. */
static int map_all(int proc_fd, const char *name)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/%s", name);
    cleanup_buffer struct buffer own = {0};
    cleanup_buffer struct buffer map = {0};
    int r = read_file_at(AT_FDCWD, path, LIMIT_MAP_BYTES, &own);
    for (char *cursor = own.data; r == 0 && cursor;) {
        uintmax_t first = strtoumax(cursor, &cursor, 10);
        (void)strtoumax(cursor, &cursor, 10);
        uintmax_t count = strtoumax(cursor, &cursor, 10);
        if (count == 0)
            break;
        buffer_printf(&map, "%ju %ju %ju\n", first, first, count);
    }
    return r < 0 ? r : kernel_file_write(proc_fd, name, "%s", buffer_string(&map));
}

static int map_own_ids(int proc_fd, uid_t uid, gid_t gid)
{
    int r = kernel_file_write(proc_fd, "setgroups", "deny");
    if (r == 0)
        r = kernel_file_write(proc_fd, "gid_map", "%u %u 1", gid, gid);
    return r < 0 ? r : kernel_file_write(proc_fd, "uid_map", "%u %u 1", uid, uid);
}

static int map_ids(pid_t pid, uid_t caller)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d", pid);
    cleanup_fd int proc_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (proc_fd < 0)
        return -errno;
    if (!capability_is_effective(CAP_SETUID) || !capability_is_effective(CAP_SETGID))
        return map_own_ids(proc_fd, geteuid(), getegid());
    /* A capability counts for a file only if both its owner and its group are mapped. */
    int r = map_all(proc_fd, "gid_map");
    if (r < 0)
        return r;
    return caller == 0 ? map_all(proc_fd, "uid_map") : kernel_file_write(proc_fd, "uid_map", "%u %u 1", caller, caller);
}

static int refuse(struct error *err, int code)
{
    error_raise(err, ERROR_UNAVAILABLE, "cannot make the namespaces of backend native: %s", strerror(-code));
    error_hint(err, "'sbxctl doctor' tells what this host lacks, and which backends it has");
    return error_negative(code);
}

/* The maps of a process that is not dumpable belong to root. Only the daemon's own user sees this window. */
static void allow_mapping(bool allow)
{
    (void)prctl(PR_SET_DUMPABLE, allow && geteuid() != 0, 0, 0, 0);
}

static pid_t clone_mapped(unsigned long flags, uid_t caller)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    cleanup_fd int wait_fd = ends[0];
    cleanup_fd int release_fd = ends[1];
    allow_mapping(true);
    pid_t pid = clone_with(flags | CLONE_NEWUSER);
    if (pid == 0) {
        char byte = 0;
        fd_close(&release_fd);
        if (TEMP_FAILURE_RETRY(read(wait_fd, &byte, 1)) != 1)
            _exit(EXIT_FAILURE);
        in_user_namespace = true;
    }
    allow_mapping(false);
    if (pid <= 0)
        return pid;
    int r = map_ids(pid, caller);
    if (r == 0)
        r = write_all(release_fd, "m", 1);
    return r < 0 ? r : pid;
}

static pid_t clone_for(const struct credentials *caller, unsigned long flags, struct error *err)
{
    if (test_hook("NO_USERNS"))
        return refuse(err, -EPERM);
    bool privileged = capability_is_effective(CAP_SYS_ADMIN);
    bool needs_user_namespace = !in_user_namespace && (!privileged || (caller->uid != 0 && !lacks_user_namespaces));
    pid_t pid = needs_user_namespace ? clone_mapped(flags, caller->uid) : clone_with(flags);
    return pid < 0 ? refuse(err, pid) : pid;
}

pid_t namespaces_clone(const struct credentials *caller, struct error *err)
{
    return clone_for(caller, test_hook("NO_PIDNS") ? 0 : CLONE_NEWPID, err);
}

pid_t namespaces_fork(const struct credentials *caller, struct error *err)
{
    return clone_for(caller, 0, err);
}

int namespaces_enter_owner(int namespace_fd, struct error *err)
{
    cleanup_fd int user_fd = ioctl(namespace_fd, NS_GET_USERNS);
    struct stat owner;
    struct stat own;
    if (user_fd < 0 || fstat(user_fd, &owner) < 0 || stat("/proc/self/ns/user", &own) < 0)
        return error_set(err, -errno, "cannot find the workspace's user namespace");
    if (owner.st_ino == own.st_ino)
        return 0;
    uid_t maker = 0;
    if (ioctl(user_fd, NS_GET_OWNER_UID, &maker) < 0 || maker != geteuid())
        return error_raise(err, ERROR_PERMISSION_DENIED, "the workspace's user namespace is not the daemon's");
    if (setns(user_fd, CLONE_NEWUSER) < 0)
        return error_set(err, -errno, "cannot enter the workspace's user namespace");
    in_user_namespace = true;
    return 0;
}

bool namespaces_hold_root_rights(const struct credentials *caller)
{
    return caller->uid != 0 && !in_user_namespace;
}

int namespaces_become_caller(const struct credentials *caller, struct error *err)
{
    if (namespaces_hold_root_rights(caller) && !lacks_user_namespaces)
        return error_raise(err, ERROR_PERMISSION_DENIED, "the workspace of uid %u has no user namespace", caller->uid);
    int r = privilege_drop_bounding_set(err);
    if (r == 0)
        r = privilege_assume(caller, err);
    if (r < 0 || !namespaces_hold_root_rights(caller))
        return r;
    r = capabilities_keep(1ULL << CAP_SYS_ADMIN | 1ULL << CAP_SYS_CHROOT | 1ULL << CAP_NET_ADMIN |
                          1ULL << CAP_NET_BIND_SERVICE);
    return r < 0 ? error_set(err, r, "cannot drop capabilities") : 0;
}

int namespaces_gain_mount_right(const struct credentials *caller, struct error *err)
{
    if (test_hook("NO_USERNS"))
        return refuse(err, -EPERM);
    if (capability_is_effective(CAP_SYS_ADMIN))
        return 0;
    /* Only a process outside the namespace can write the wider maps, so the work goes on in a child. */
    pid_t pid = clone_mapped(0, caller->uid);
    if (pid > 0)
        _exit(waitpid(pid, NULL, 0) < 0);
    return pid < 0 ? refuse(err, pid) : 0;
}
