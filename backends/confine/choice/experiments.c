/* Runs with the daemon's credentials. Under root's daemon, what a caller must be able to do is tried as nobody. */
#include "backends/confine/choice/experiments.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "backends/confine/choice/programs.h"
#include "backends/sys/linux/kernel_file.h"
#include "backends/sys/linux/landlock.h"
#include "backends/sys/privilege.h"
#include "protocol/base/test_hook.h"

#define NOBODY 65534

/* Root stays root where there is no other id, as in a one-user container: it can then have no other caller. */
static void become_ordinary(void)
{
    if (geteuid() == 0 && setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0)
        prctl(PR_SET_DUMPABLE, 1);
}

static int enter_user_namespace(struct error *err)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    /* The id maps of a process that is not dumpable belong to root. */
    prctl(PR_SET_DUMPABLE, 1);
    if (unshare(CLONE_NEWUSER) < 0)
        return error_set(err, -errno, "cannot make a user namespace");

    int r = kernel_file_write(AT_FDCWD, "/proc/self/setgroups", "deny");
    if (r >= 0)
        r = kernel_file_write(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", uid, uid);
    if (r >= 0)
        r = kernel_file_write(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", gid, gid);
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

static int try_namespaces(const char *scratch, struct error *err)
{
    (void)scratch;
    int r = enter_namespaces(!capability_is_effective(CAP_SYS_ADMIN),
                             CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS, err);
    return r < 0 ? r : mount_proc(err);
}

static int try_user_namespaces(const char *scratch, struct error *err)
{
    (void)scratch;
    become_ordinary();
    return enter_namespaces(true, 0, err);
}

static int try_overlay(const char *scratch, struct error *err)
{
    int r = enter_namespaces(!capability_is_effective(CAP_SYS_ADMIN), 0, err);
    if (r < 0)
        return r;
    if (test_hook("NO_OVERLAY"))
        return error_set(err, -ENODEV, "cannot mount overlayfs");
    if (chdir(scratch) < 0 || mkdir("lower", 0700) < 0 || mkdir("upper", 0700) < 0 || mkdir("work", 0700) < 0 ||
        mkdir("merged", 0700) < 0)
        return error_set(err, -errno, "cannot write in %s", scratch);
    /* overlayfs mounts without these attributes too, and then cannot replace a directory. */
    if (setxattr("upper", "user.sandboxd", "", 0, 0) < 0)
        return error_set(err, -errno, "the state directory cannot hold user attributes");
    if (mount("overlay", "merged", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work,userxattr,volatile") < 0)
        return error_set(err, -errno, "cannot mount overlayfs with its upper layer in the state directory");
    return 0;
}

static int try_tmpfs_xattrs(const char *scratch, struct error *err)
{
    int r = enter_namespaces(!capability_is_effective(CAP_SYS_ADMIN), 0, err);
    if (r < 0)
        return r;
    if (mount("tmpfs", scratch, "tmpfs", 0, NULL) < 0)
        return error_set(err, -errno, "cannot mount a tmpfs");
    if (test_hook("NO_TMPFS_XATTRS"))
        return error_set(err, -EOPNOTSUPP, "tmpfs cannot hold the user attributes that a layer needs");
    if (setxattr(scratch, "user.sandboxd", "", 0, 0) < 0)
        return error_set(err, -errno, "tmpfs cannot hold the user attributes that a layer needs");
    return 0;
}

static int try_seccomp(const char *scratch, struct error *err)
{
    (void)scratch;
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog program = {.len = 1, .filter = &allow};
    if (test_hook("NO_SECCOMP"))
        return error_set(err, -ENOSYS, "cannot load a seccomp filter");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
        return error_set(err, -errno, "cannot load a seccomp filter");
    return 0;
}

static int try_landlock(const char *scratch, struct error *err)
{
    (void)scratch;
    int ruleset = landlock_open(0, 0);
    if (ruleset < 0)
        return error_set(err, ruleset, "Landlock is not in this kernel, or is switched off");
    int r = landlock_enforce(ruleset);
    return r < 0 ? error_set(err, r, "cannot enforce a Landlock ruleset") : 0;
}

#define BWRAP_BASICS "--unshare-all", "--die-with-parent", "--chdir", "/", "--ro-bind", "/", "/", "--proc", "/proc"

/* Fills in argv[0]. */
static int exec_bwrap(const char **argv, struct error *err)
{
    argv[0] = program_find("bwrap");
    if (!argv[0])
        return error_raise(err, ERROR_UNAVAILABLE, "bubblewrap is not installed");
    if (test_hook("NO_USERNS"))
        return error_set(err, -EPERM, "cannot make a user namespace");
    become_ordinary();
    char *const environment[] = {"PATH=/usr/bin:/bin", "LC_ALL=C", NULL};
    execve(argv[0], (char *const *)argv, environment);
    return error_set(err, -errno, "cannot run %s", argv[0]);
}

static int try_bwrap(const char *scratch, struct error *err)
{
    (void)scratch;
    return exec_bwrap((const char *[]){"", BWRAP_BASICS, "true", NULL}, err);
}

static int try_bwrap_overlay(const char *scratch, struct error *err)
{
    (void)scratch;
    if (test_hook("NO_OVERLAY") || test_hook("NO_BWRAP_OVERLAY"))
        return error_set(err, -ENODEV, "cannot mount overlayfs");
    const char *argv[] = {"", BWRAP_BASICS, "--overlay-src", "/usr/share", "--tmp-overlay", "/usr/share", "true", NULL};
    return exec_bwrap(argv, err);
}

experiment_function *const experiments[MECHANISM_COUNT] = {
    [MECHANISM_NAMESPACES] = try_namespaces, [MECHANISM_USER_NAMESPACES] = try_user_namespaces,
    [MECHANISM_OVERLAY] = try_overlay,       [MECHANISM_TMPFS_XATTRS] = try_tmpfs_xattrs,
    [MECHANISM_SECCOMP] = try_seccomp,       [MECHANISM_LANDLOCK] = try_landlock,
    [MECHANISM_BWRAP] = try_bwrap,           [MECHANISM_BWRAP_OVERLAY] = try_bwrap_overlay,
};
