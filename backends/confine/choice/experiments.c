/* Runs with the daemon's credentials. Under root's daemon, what a caller must be able to do is tried as nobody. */
#include "backends/confine/choice/experiments.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "backends/sys/privilege.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"

#define NOBODY 65534

static int write_text(const char *path, const char *text)
{
    cleanup_fd int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : write_all(fd, text, strlen(text));
}

/* A root that has no other id to become, as in a one-user container, is its own only caller and stays as it is. */
static void become_ordinary(void)
{
    if (geteuid() == 0 && setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0)
        prctl(PR_SET_DUMPABLE, 1);
}

static int enter_user_namespace(struct error *err)
{
    cleanup_free char *uid_map = xasprintf("%u %u 1", geteuid(), geteuid());
    cleanup_free char *gid_map = xasprintf("%u %u 1", getegid(), getegid());
    /* The id maps of a process that is not dumpable belong to root. */
    prctl(PR_SET_DUMPABLE, 1);
    if (unshare(CLONE_NEWUSER) < 0)
        return error_set(err, -errno, "cannot make a user namespace");

    int r = write_text("/proc/self/setgroups", "deny");
    if (r >= 0)
        r = write_text("/proc/self/uid_map", uid_map);
    if (r >= 0)
        r = write_text("/proc/self/gid_map", gid_map);
    return r < 0 ? error_set(err, r, "cannot map ids in a user namespace") : 0;
}

static int enter_namespaces(bool as_user, int more, struct error *err)
{
    if (test_hook("NO_USERNS"))
        return error_set(err, -EPERM, "cannot make a user namespace");
    int r = as_user ? enter_user_namespace(err) : 0;
    if (r < 0)
        return r;
    if (unshare(CLONE_NEWNS | more) < 0)
        return error_set(err, -errno, "cannot make namespaces");
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_set(err, -errno, "cannot mount in a new namespace");
    return 0;
}

/* A container may allow namespaces and still refuse a new /proc, because parts of its own are covered. */
static int mount_proc(struct error *err)
{
    pid_t child = fork();
    if (child < 0)
        return error_set(err, -errno, "cannot start a process in a pid namespace");
    if (child == 0)
        _exit(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 ? errno : 0);
    int status = 0;
    if (waitpid(child, &status, 0) < 0)
        return error_set(err, -errno, "cannot wait for a process in a pid namespace");
    return status == 0 ? 0 : error_set(err, -WEXITSTATUS(status), "cannot mount /proc in a new pid namespace");
}

int experiment_namespaces(const char *unused, struct error *err)
{
    (void)unused;
    int r = enter_namespaces(!capability_is_effective(CAP_SYS_ADMIN),
                             CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS, err);
    return r < 0 ? r : mount_proc(err);
}

int experiment_user_namespaces(const char *unused, struct error *err)
{
    (void)unused;
    become_ordinary();
    return enter_namespaces(true, 0, err);
}

int experiment_overlay(const char *scratch, struct error *err)
{
    int r = enter_namespaces(!capability_is_effective(CAP_SYS_ADMIN), 0, err);
    if (r < 0)
        return r;
    if (test_hook("NO_OVERLAY"))
        return error_set(err, -ENODEV, "cannot mount overlayfs");
    if (chdir(scratch) < 0)
        return error_set(err, -errno, "cannot enter %s", scratch);
    /* overlayfs mounts without these attributes too, and then cannot replace a directory. */
    if (setxattr("upper", "user.sandboxd", "", 0, 0) < 0)
        return error_set(err, -errno, "the state directory cannot hold user attributes");
    if (mount("overlay", "merged", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work,userxattr,volatile") < 0)
        return error_set(err, -errno, "cannot mount overlayfs with its upper layer in the state directory");
    return 0;
}

int experiment_tmpfs_xattrs(const char *mount_point, struct error *err)
{
    int r = enter_namespaces(!capability_is_effective(CAP_SYS_ADMIN), 0, err);
    if (r < 0)
        return r;
    if (mount("tmpfs", mount_point, "tmpfs", 0, NULL) < 0)
        return error_set(err, -errno, "cannot mount a tmpfs");
    if (test_hook("NO_TMPFS_XATTRS"))
        return error_set(err, -EOPNOTSUPP, "tmpfs cannot hold the user attributes that a layer needs");
    if (setxattr(mount_point, "user.sandboxd", "", 0, 0) < 0)
        return error_set(err, -errno, "tmpfs cannot hold the user attributes that a layer needs");
    return 0;
}

int experiment_seccomp(const char *unused, struct error *err)
{
    (void)unused;
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog program = {.len = 1, .filter = &allow};
    if (test_hook("NO_SECCOMP"))
        return error_set(err, -ENOSYS, "cannot load a seccomp filter");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
        return error_set(err, -errno, "cannot load a seccomp filter");
    return 0;
}

int experiment_landlock(const char *unused, struct error *err)
{
    (void)unused;
    if (test_hook("NO_LANDLOCK"))
        return error_set(err, -ENOSYS, "Landlock is not in this kernel, or is switched off");
    struct landlock_ruleset_attr handled = {.handled_access_fs = LANDLOCK_ACCESS_FS_WRITE_FILE};
    cleanup_fd int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
    if (ruleset < 0)
        return error_set(err, -errno, "Landlock is not in this kernel, or is switched off");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return error_set(err, -errno, "cannot enforce a Landlock ruleset");
    return 0;
}

static int exec_bwrap(const char *const *argv, struct error *err)
{
    if (test_hook("NO_USERNS"))
        return error_set(err, -EPERM, "cannot make a user namespace");
    become_ordinary();
    char *const environment[] = {"PATH=/usr/bin:/bin", "LC_ALL=C", NULL};
    execve(argv[0], (char *const *)argv, environment);
    return error_set(err, -errno, "cannot run %s", argv[0]);
}

#define BWRAP_BASICS "--unshare-all", "--die-with-parent", "--chdir", "/", "--ro-bind", "/", "/", "--proc", "/proc"

int experiment_bwrap(const char *program, struct error *err)
{
    return exec_bwrap((const char *[]){program, BWRAP_BASICS, "true", NULL}, err);
}

int experiment_bwrap_overlay(const char *program, struct error *err)
{
    if (test_hook("NO_OVERLAY") || test_hook("NO_BWRAP_OVERLAY"))
        return error_set(err, -ENODEV, "cannot mount overlayfs");
    return exec_bwrap((const char *[]){program, BWRAP_BASICS, "--overlay-src", "/usr/share", "--tmp-overlay",
                                       "/usr/share", "true", NULL},
                      err);
}
