/* Finds out what this host can do, and for whatever it cannot, why and how to get it. Runs in the launcher, with the
 * daemon's credentials; under root's daemon, what a caller must be able to do is tried as nobody.
 *
 * An experiment changes its process for good, and may exec, so each runs in a throwaway child: a trial. The trials run
 * side by side, since every start of the daemon waits for them. */
#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "backends/confine/choice/apparmor.h"
#include "backends/confine/choice/pairs.h"
#include "backends/confine/choice/programs.h"
#include "backends/sys/fd.h"
#include "backends/sys/linux/kernel_file.h"
#include "backends/sys/linux/landlock.h"
#include "backends/sys/privilege.h"
#include "backends/sys/process.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"

#define NOBODY 65534
#define SETTING_BYTES 4096
#define SCRATCH_DEPTH 8
#define TRIAL_TIMEOUT_MS 20000
#define REPORT_BYTES 4096

struct trial {
    pid_t pid;     /* or a negative errno */
    int report_fd; /* its stdout and stderr */
};

static char *scratch; /* a directory in the state directory, for the experiments */

/* The first of these that holds is why user namespaces do not work. */
static const struct {
    const char *path;
    const char *value;
    const char *reason;
    const char *hint;
    void (*advise)(struct error *finding); /* may give a better hint */
} user_namespace_switches[] = {
    {"/proc/sys/user/max_user_namespaces", "0\n", "user namespaces are switched off (user.max_user_namespaces is 0)",
     "as root, run 'sysctl -w user.max_user_namespaces=15000', or use the system service"},
    {"/proc/sys/kernel/unprivileged_userns_clone", "0\n",
     "user namespaces are switched off for ordinary users (kernel.unprivileged_userns_clone is 0)",
     "as root, run 'sysctl -w kernel.unprivileged_userns_clone=1', or use the system service"},
    {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n",
     "AppArmor restricts user namespaces (kernel.apparmor_restrict_unprivileged_userns is 1)",
     "use the system service, or give sandboxd-launcher an AppArmor profile with the rule 'userns,'", apparmor_advise},
};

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

static int try_namespaces(struct error *err)
{
    int r = enter_namespaces(!capability_is_effective(CAP_SYS_ADMIN),
                             CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS, err);
    return r < 0 ? r : mount_proc(err);
}

static int try_user_namespaces(struct error *err)
{
    become_ordinary();
    return enter_namespaces(true, 0, err);
}

static int try_overlay(struct error *err)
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

static int try_tmpfs_xattrs(struct error *err)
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

static int try_seccomp(struct error *err)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog program = {.len = 1, .filter = &allow};
    if (test_hook("NO_SECCOMP"))
        return error_set(err, -ENOSYS, "cannot load a seccomp filter");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
        return error_set(err, -errno, "cannot load a seccomp filter");
    return 0;
}

static int try_landlock(struct error *err)
{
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

static int try_bwrap(struct error *err)
{
    return exec_bwrap((const char *[]){"", BWRAP_BASICS, "true", NULL}, err);
}

static int try_bwrap_overlay(struct error *err)
{
    if (test_hook("NO_OVERLAY") || test_hook("NO_BWRAP_OVERLAY"))
        return error_set(err, -ENODEV, "cannot mount overlayfs");
    const char *argv[] = {"", BWRAP_BASICS, "--overlay-src", "/usr/share", "--tmp-overlay", "/usr/share", "true", NULL};
    return exec_bwrap(argv, err);
}

static const struct {
    int (*experiment)(struct error *err); /* NULL for a mechanism that is only looked for */
    const char *hint;
} mechanisms[MECHANISM_COUNT] = {
    [MECHANISM_NAMESPACES] =
        {try_namespaces, "in a container, allow it user namespaces and an unmasked /proc, or use backend landlock"},
    [MECHANISM_USER_NAMESPACES] = {try_user_namespaces,
                                   "in a container, allow it user namespaces; elsewhere, use the system service"},
    [MECHANISM_OVERLAY] = {try_overlay, "overlayfs needs Linux 5.11 ('modprobe overlay') and a state directory on a "
                                        "local file system such as ext4, xfs or btrfs; mode copy works without it"},
    [MECHANISM_TMPFS_XATTRS] = {try_tmpfs_xattrs, "mode tmpfs needs Linux 6.6"},
    [MECHANISM_SECCOMP] = {try_seccomp, "use a kernel built with CONFIG_SECCOMP_FILTER"},
    [MECHANISM_LANDLOCK] = {try_landlock, "Landlock needs Linux 5.13 and 'landlock' in the kernel's lsm= list"},
    [MECHANISM_BWRAP] = {try_bwrap, "install bubblewrap, and let it make user namespaces"},
    [MECHANISM_BWRAP_OVERLAY] = {try_bwrap_overlay, "overlays need bubblewrap 0.11; mode copy works with any version"},
    [MECHANISM_CONTAINER_ENGINE] = {NULL, "install podman, or start docker"},
    [MECHANISM_CGROUP] = {NULL, "run the daemon from its systemd unit, which sets Delegate=yes, on cgroup v2"},
};

static bool setting_is(const char *path, const char *value)
{
    if (string_equal(test_hook("SETTING_THAT_HOLDS"), path))
        return true;
    cleanup_buffer struct buffer text = {0};
    return read_file_at(AT_FDCWD, path, SETTING_BYTES, &text) >= 0 && string_equal(buffer_string(&text), value);
}

static void explain_user_namespaces(struct error *finding)
{
    for (size_t i = 0; finding->code && i < ARRAY_SIZE(user_namespace_switches); i++) {
        if (!setting_is(user_namespace_switches[i].path, user_namespace_switches[i].value))
            continue;
        error_raise(finding, ERROR_UNAVAILABLE, "%s", user_namespace_switches[i].reason);
        error_hint(finding, "%s", user_namespace_switches[i].hint);
        if (user_namespace_switches[i].advise)
            user_namespace_switches[i].advise(finding);
        return;
    }
}

/* Asking an engine takes it most of a second, so this only looks for one; 'sbxctl doctor' starts a container. */
static int check_container_engine(struct error *err)
{
    cleanup_free char *engine = container_engine_find();
    if (!engine)
        return error_raise(err, ERROR_UNAVAILABLE, "neither podman nor docker is installed");
    cleanup_free char *rootless_socket = xasprintf("/run/user/%u/docker.sock", geteuid());
    if (string_equal(strrchr(engine, '/'), "/docker") && access("/var/run/docker.sock", F_OK) < 0 &&
        access(rootless_socket, F_OK) < 0)
        return error_raise(err, ERROR_UNAVAILABLE, "podman is not installed, and docker's daemon is not running");
    return 0;
}

static int check_cgroup(const char *cgroup_dir, struct error *err)
{
    if (!cgroup_dir)
        return error_raise(err, ERROR_UNAVAILABLE, "no cgroup v2 is delegated to the daemon");
    cleanup_free char *path = xasprintf("%s/cgroup.controllers", cgroup_dir);
    cleanup_buffer struct buffer controllers = {0};
    int r = read_file_at(AT_FDCWD, path, SETTING_BYTES, &controllers);
    if (r < 0)
        return error_set(err, r, "cannot read %s", path);
    if (!strstr(buffer_string(&controllers), "memory") || !strstr(buffer_string(&controllers), "pids"))
        return error_raise(err, ERROR_UNAVAILABLE, "the delegated cgroup lacks the memory or the pids controller");
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status;
    (void)position;
    /* overlayfs leaves a directory of mode 000 in its work directory. */
    if (type == FTW_DNR && chmod(path, 0700) == 0)
        return nftw(path, remove_entry, SCRATCH_DEPTH, FTW_DEPTH | FTW_PHYS);
    return remove(path);
}

static struct trial trial_start(int (*experiment)(struct error *err))
{
    int report_fd = memory_file_new_capped("report", REPORT_BYTES);
    pid_t pid = report_fd < 0 ? report_fd : or_errno(fork());
    if (pid != 0)
        return (struct trial){pid, report_fd};

    struct error err = {0};
    if (dup2(report_fd, STDOUT_FILENO) >= 0 && dup2(report_fd, STDERR_FILENO) >= 0 && experiment(&err) >= 0)
        _exit(EXIT_SUCCESS);
    write_all(report_fd, err.message, strlen(err.message));
    _exit(EXIT_FAILURE);
}

/* The error of an experiment is the first line of its report. One that hangs is killed. */
static int trial_finish(struct trial trial, struct error *err)
{
    cleanup_fd int report_fd = trial.report_fd;
    if (trial.pid < 0)
        return error_set(err, trial.pid, "cannot start a process");
    cleanup_fd int pid_fd = pid_handle_open(trial.pid);
    bool hangs = pid_fd >= 0 && TEMP_FAILURE_RETRY(poll(&(struct pollfd){pid_fd, POLLIN}, 1, TRIAL_TIMEOUT_MS)) == 0;
    if (hangs)
        kill(trial.pid, SIGKILL);
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(trial.pid, &status, 0)) < 0)
        return error_set(err, -errno, "the trial was lost");

    if (hangs)
        return error_raise(err, ERROR_UNAVAILABLE, "the trial did not end");
    if (WIFSIGNALED(status))
        return error_raise(err, ERROR_UNAVAILABLE, "the trial was killed by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) == EXIT_SUCCESS)
        return 0;
    char text[REPORT_BYTES + 1] = "";
    if (pread(report_fd, text, REPORT_BYTES, 0) < 0 || !text[0])
        return error_raise(err, ERROR_UNAVAILABLE, "exit status %d", WEXITSTATUS(status));
    return error_raise(err, ERROR_UNAVAILABLE, "%.*s", (int)strcspn(text, "\n"), text);
}

/* A failure to make the directory shows as the failure of the experiments that need it. */
static void run_trials(const char *state_dir, struct error *findings)
{
    scratch = xasprintf("%s/probe", state_dir);
    nftw(scratch, remove_entry, SCRATCH_DEPTH, FTW_DEPTH | FTW_PHYS);
    mkdir(scratch, 0700);
    struct trial trials[MECHANISM_COUNT] = {0};
    for (int mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++)
        if (mechanisms[mechanism].experiment)
            trials[mechanism] = trial_start(mechanisms[mechanism].experiment);
    for (int mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++)
        if (mechanisms[mechanism].experiment)
            trial_finish(trials[mechanism], &findings[mechanism]);
    nftw(scratch, remove_entry, SCRATCH_DEPTH, FTW_DEPTH | FTW_PHYS);
}

/* What cannot be tried without a missing mechanism is missing for the same reason. */
static void inherit(struct error *finding, const struct error *needed)
{
    if (needed->code)
        *finding = *needed;
}

void host_features_probe(const char *state_dir, const char *cgroup_dir, struct buffer *out)
{
    struct error findings[MECHANISM_COUNT] = {0};
    run_trials(state_dir, findings);
    check_container_engine(&findings[MECHANISM_CONTAINER_ENGINE]);
    check_cgroup(cgroup_dir, &findings[MECHANISM_CGROUP]);
    for (int mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++)
        error_hint(&findings[mechanism], "%s", mechanisms[mechanism].hint);

    explain_user_namespaces(&findings[MECHANISM_USER_NAMESPACES]);
    if (!capability_is_effective(CAP_SYS_ADMIN))
        explain_user_namespaces(&findings[MECHANISM_NAMESPACES]);
    /* bubblewrap's trial keeps its upper layer in memory. Only ours shows whether the state directory can hold one. */
    if (!findings[MECHANISM_NAMESPACES].code)
        inherit(&findings[MECHANISM_BWRAP_OVERLAY], &findings[MECHANISM_OVERLAY]);
    inherit(&findings[MECHANISM_BWRAP_OVERLAY], &findings[MECHANISM_BWRAP]);
    inherit(&findings[MECHANISM_OVERLAY], &findings[MECHANISM_NAMESPACES]);
    inherit(&findings[MECHANISM_TMPFS_XATTRS], &findings[MECHANISM_NAMESPACES]);

    for (const struct error *finding = findings; finding < findings + MECHANISM_COUNT; finding++) {
        record_put_string(out, finding->code ? finding->message : NULL);
        record_put_string(out, finding->code ? finding->hint : NULL);
    }
}
