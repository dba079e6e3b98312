/* Finds out what this host can do, and for whatever it cannot, why and how to get it. Runs in the launcher, with the
 * daemon's credentials. The trials run side by side, since every start of the daemon waits for them. */
#include <fcntl.h>
#include <ftw.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "backends/confine/choice/experiments.h"
#include "backends/confine/choice/pairs.h"
#include "backends/confine/choice/programs.h"
#include "backends/sys/fd.h"
#include "backends/sys/privilege.h"
#include "backends/sys/process.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define SETTING_BYTES 4096
#define SCRATCH_DEPTH 8
#define TRIAL_TIMEOUT_MS 20000
#define REPORT_BYTES 4096

/* One experiment in a throwaway child, so that whatever it mounts or drops dies with it. */
struct trial {
    pid_t pid;     /* or a negative errno */
    int report_fd; /* its stdout and stderr */
};

struct finding {
    char *reason;
    const char *hint;
};

/* The first of these that holds is why user namespaces do not work. */
static const struct {
    const char *path;
    const char *value;
    const char *reason;
    const char *hint;
} user_namespace_switches[] = {
    {"/proc/sys/user/max_user_namespaces", "0\n", "user namespaces are switched off (user.max_user_namespaces is 0)",
     "as root, run 'sysctl -w user.max_user_namespaces=15000', or use the system service"},
    {"/proc/sys/kernel/unprivileged_userns_clone", "0\n",
     "user namespaces are switched off for ordinary users (kernel.unprivileged_userns_clone is 0)",
     "as root, run 'sysctl -w kernel.unprivileged_userns_clone=1', or use the system service"},
    {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n",
     "AppArmor restricts user namespaces (kernel.apparmor_restrict_unprivileged_userns is 1)",
     "use the system service, or give sandboxd-launcher an AppArmor profile with the rule 'userns,'"},
};

static const char *const hints[MECHANISM_COUNT] = {
    [MECHANISM_NAMESPACES] = "in a container, allow it user namespaces and an unmasked /proc, or use backend landlock",
    [MECHANISM_USER_NAMESPACES] = "in a container, allow it user namespaces; elsewhere, use the system service",
    [MECHANISM_OVERLAY] = "overlayfs needs Linux 5.11 ('modprobe overlay') and a state directory on a local file "
                          "system such as ext4, xfs or btrfs; mode copy works without it",
    [MECHANISM_TMPFS_XATTRS] = "mode tmpfs needs Linux 6.6",
    [MECHANISM_SECCOMP] = "use a kernel built with CONFIG_SECCOMP_FILTER",
    [MECHANISM_LANDLOCK] = "Landlock needs Linux 5.13 and 'landlock' in the kernel's lsm= list",
    [MECHANISM_BWRAP] = "install bubblewrap, and let it make user namespaces",
    [MECHANISM_BWRAP_OVERLAY] = "overlays need bubblewrap 0.11; mode copy works with any version",
    [MECHANISM_CONTAINER_ENGINE] = "install podman, or start docker",
    [MECHANISM_CGROUP] = "run the daemon from its systemd unit, which sets Delegate=yes, on cgroup v2",
};

static bool setting_is(const char *path, const char *value)
{
    cleanup_buffer struct buffer text = {0};
    return read_file_at(AT_FDCWD, path, SETTING_BYTES, &text) >= 0 && string_equal(buffer_string(&text), value);
}

static void explain_user_namespaces(struct finding *finding)
{
    for (size_t i = 0; finding->reason && i < ARRAY_SIZE(user_namespace_switches); i++) {
        if (!setting_is(user_namespace_switches[i].path, user_namespace_switches[i].value))
            continue;
        free(finding->reason);
        *finding = (struct finding){xstrdup(user_namespace_switches[i].reason), user_namespace_switches[i].hint};
        return;
    }
}

/* Asking an engine takes it most of a second, so this only looks for one; 'sbxctl doctor' starts a container. */
static char *check_container_engine(void)
{
    cleanup_free char *engine = container_engine_find();
    if (!engine)
        return xstrdup("neither podman nor docker is installed");
    cleanup_free char *rootless_socket = xasprintf("/run/user/%u/docker.sock", geteuid());
    if (string_equal(strrchr(engine, '/'), "/docker") && access("/var/run/docker.sock", F_OK) < 0 &&
        access(rootless_socket, F_OK) < 0)
        return xstrdup("podman is not installed, and docker's daemon is not running");
    return NULL;
}

static char *check_cgroup(const char *cgroup_dir)
{
    if (!cgroup_dir)
        return xstrdup("no cgroup v2 is delegated to the daemon");
    cleanup_free char *path = xasprintf("%s/cgroup.controllers", cgroup_dir);
    cleanup_buffer struct buffer controllers = {0};
    int r = read_file_at(AT_FDCWD, path, SETTING_BYTES, &controllers);
    if (r < 0)
        return xasprintf("cannot read %s: %s", path, strerror(-r));
    if (!strstr(buffer_string(&controllers), "memory") || !strstr(buffer_string(&controllers), "pids"))
        return xstrdup("the delegated cgroup lacks the memory or the pids controller");
    return NULL;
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

static struct trial trial_start(experiment_function *experiment, const char *scratch)
{
    int report_fd = memory_file_new_capped("report", REPORT_BYTES);
    pid_t pid = report_fd < 0 ? report_fd : or_errno(fork());
    if (pid != 0)
        return (struct trial){pid, report_fd};

    struct error err = {0};
    if (dup2(report_fd, STDOUT_FILENO) >= 0 && dup2(report_fd, STDERR_FILENO) >= 0 && experiment(scratch, &err) >= 0)
        _exit(EXIT_SUCCESS);
    write_all(report_fd, err.message, strlen(err.message));
    _exit(EXIT_FAILURE);
}

/* NULL when the experiment succeeded, else the first line of its report. One that hangs is killed. */
static char *trial_finish(struct trial trial)
{
    cleanup_fd int report_fd = trial.report_fd;
    if (trial.pid < 0)
        return xasprintf("cannot start a process: %s", strerror(-trial.pid));
    cleanup_fd int pid_fd = pid_handle_open(trial.pid);
    bool hangs = pid_fd >= 0 && TEMP_FAILURE_RETRY(poll(&(struct pollfd){pid_fd, POLLIN}, 1, TRIAL_TIMEOUT_MS)) == 0;
    if (hangs)
        kill(trial.pid, SIGKILL);
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(trial.pid, &status, 0)) < 0)
        return xasprintf("the trial was lost: %s", strerror(errno));

    if (hangs)
        return xstrdup("the trial did not end");
    if (WIFSIGNALED(status))
        return xasprintf("the trial was killed by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) == EXIT_SUCCESS)
        return NULL;
    char text[REPORT_BYTES + 1] = "";
    if (pread(report_fd, text, REPORT_BYTES, 0) < 0 || !text[0])
        return xasprintf("exit status %d", WEXITSTATUS(status));
    return xmemdup(text, strcspn(text, "\n"));
}

/* A failure to make the directory shows as the failure of the experiments that need it. */
static void run_trials(const char *state_dir, struct finding *findings)
{
    cleanup_free char *scratch = xasprintf("%s/probe", state_dir);
    nftw(scratch, remove_entry, SCRATCH_DEPTH, FTW_DEPTH | FTW_PHYS);
    mkdir(scratch, 0700);
    struct trial trials[MECHANISM_COUNT] = {0};
    for (int mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++)
        if (experiments[mechanism])
            trials[mechanism] = trial_start(experiments[mechanism], scratch);
    for (int mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++)
        if (experiments[mechanism])
            findings[mechanism].reason = trial_finish(trials[mechanism]);
    nftw(scratch, remove_entry, SCRATCH_DEPTH, FTW_DEPTH | FTW_PHYS);
}

/* What cannot be tried without a missing mechanism is missing for the same reason. */
static void inherit(struct finding *finding, const struct finding *needed)
{
    if (!needed->reason)
        return;
    free(finding->reason);
    *finding = (struct finding){xstrdup(needed->reason), needed->hint};
}

void host_features_probe(const char *state_dir, const char *cgroup_dir, struct buffer *out)
{
    struct finding findings[MECHANISM_COUNT] = {0};
    for (int mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++)
        findings[mechanism].hint = hints[mechanism];

    run_trials(state_dir, findings);
    findings[MECHANISM_CONTAINER_ENGINE].reason = check_container_engine();
    findings[MECHANISM_CGROUP].reason = check_cgroup(cgroup_dir);

    explain_user_namespaces(&findings[MECHANISM_USER_NAMESPACES]);
    if (!capability_is_effective(CAP_SYS_ADMIN))
        explain_user_namespaces(&findings[MECHANISM_NAMESPACES]);
    /* bubblewrap's trial keeps its upper layer in memory. Only ours shows whether the state directory can hold one. */
    if (!findings[MECHANISM_NAMESPACES].reason)
        inherit(&findings[MECHANISM_BWRAP_OVERLAY], &findings[MECHANISM_OVERLAY]);
    inherit(&findings[MECHANISM_BWRAP_OVERLAY], &findings[MECHANISM_BWRAP]);
    inherit(&findings[MECHANISM_OVERLAY], &findings[MECHANISM_NAMESPACES]);
    inherit(&findings[MECHANISM_TMPFS_XATTRS], &findings[MECHANISM_NAMESPACES]);

    for (int mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++) {
        record_put_string(out, findings[mechanism].reason);
        record_put_string(out, findings[mechanism].reason ? findings[mechanism].hint : NULL);
        free(findings[mechanism].reason);
    }
}
