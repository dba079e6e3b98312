/* Finds out what this host can do, and for whatever it cannot, why and how to get it. Runs in the launcher, with the
 * daemon's credentials. The trials run side by side, since every start of the daemon waits for them. */
#include <fcntl.h>
#include <ftw.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backends/confine/choice/experiments.h"
#include "backends/confine/choice/pairs.h"
#include "backends/confine/choice/programs.h"
#include "backends/confine/choice/trial.h"
#include "backends/sys/privilege.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define SETTING_BYTES 4096
#define SCRATCH_DEPTH 8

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

static void scratch_remove(const char *scratch)
{
    nftw(scratch, remove_entry, SCRATCH_DEPTH, FTW_DEPTH | FTW_PHYS);
}

/* A failure here shows as the failure of the experiment that needs the directory. */
static char *scratch_make(const char *state_dir)
{
    char *scratch = xasprintf("%s/probe", state_dir);
    scratch_remove(scratch);
    mkdir(scratch, 0700);
    static const char *const parts[] = OVERLAY_PARTS;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        cleanup_free char *part = xasprintf("%s/%s", scratch, parts[i]);
        mkdir(part, 0700);
    }
    return scratch;
}

static void run_trials(const char *state_dir, struct finding *findings)
{
    cleanup_free char *scratch = scratch_make(state_dir);
    cleanup_free char *bwrap = program_find("bwrap");
    struct trial trials[MECHANISM_COUNT] = {0};
    if (bwrap) {
        trials[MECHANISM_BWRAP] = trial_start(experiment_bwrap, bwrap);
        trials[MECHANISM_BWRAP_OVERLAY] = trial_start(experiment_bwrap_overlay, bwrap);
    } else {
        findings[MECHANISM_BWRAP].reason = xstrdup("bubblewrap is not installed");
    }
    trials[MECHANISM_NAMESPACES] = trial_start(experiment_namespaces, NULL);
    trials[MECHANISM_USER_NAMESPACES] = trial_start(experiment_user_namespaces, NULL);
    trials[MECHANISM_OVERLAY] = trial_start(experiment_overlay, scratch);
    trials[MECHANISM_TMPFS_XATTRS] = trial_start(experiment_tmpfs_xattrs, scratch);
    trials[MECHANISM_SECCOMP] = trial_start(experiment_seccomp, NULL);
    trials[MECHANISM_LANDLOCK] = trial_start(experiment_landlock, NULL);

    for (int mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++)
        if (trials[mechanism].pid != 0)
            findings[mechanism].reason = trial_finish(&trials[mechanism]);
    scratch_remove(scratch);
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
