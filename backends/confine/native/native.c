#include "backends/confine/native/native.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "backends/confine/loopback.h"
#include "backends/confine/memory_files.h"
#include "backends/confine/native/home_masks.h"
#include "backends/confine/native/memory_store.h"
#include "backends/confine/native/mounts.h"
#include "backends/confine/native/site.h"
#include "backends/confine/pid_range.h"
#include "backends/confine/seccomp_filter.h"
#include "backends/sys/beneath.h"
#include "backends/sys/privilege.h"
#include "protocol/base/alloc.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"

static bool reaches_into_template(const struct strv *paths)
{
    STRV_EACH (path, paths)
        if (path_is_within(path, "/dev"))
            return true;
    return false;
}

/* A blank has a pid and a network namespace, shares its /dev, and can no longer make a cgroup. */
bool native_blank_fits(const struct plan *model, const struct plan *plan)
{
    const struct resource_limits *limits = &plan->limits;
    return plan->backend == BACKEND_NATIVE && plan->kind != PLAN_ESCALATED && !plan->joins && !plan->reuses_trees &&
           plan->store && !plan->shares_processes && plan->network != NETWORK_HOST && !limits->memory_bytes &&
           !limits->processes && !limits->cpu_ms && !reaches_into_template(&plan->read) &&
           !reaches_into_template(&plan->write) && string_equal(model->store, plan->store) &&
           credentials_equal(&model->credentials, &plan->credentials);
}

static int enter_network(struct site *site, const struct plan *plan, struct error *err)
{
    int *network_fd = &site->shared.fds[SHARED_NETWORK_NAMESPACE];
    if (plan->network == NETWORK_HOST || test_hook("NO_NETNS"))
        return 0;
    if (*network_fd >= 0)
        return setns(*network_fd, CLONE_NEWNET) < 0 ? error_set(err, -errno, "cannot join the workspace's network") : 0;
    if (unshare(CLONE_NEWNET) < 0 || (*network_fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC)) < 0)
        return error_set(err, -errno, "cannot make a network namespace");
    return loopback_bring_up(err);
}

/* A slave, so that nothing leaks out but a directory that is mounted on demand still arrives. */
static int leave_host_mounts(struct error *err)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_set(err, -errno, "cannot make a mount namespace");
    return 0;
}

static int join_session(struct site *site, struct error *err)
{
    int r = shared_mounts_unpack(&site->sandbox->handles, &site->shared, err);
    return r < 0 ? r : shared_mounts_clone(&site->shared, err);
}

/* The one path that is followed as the daemon's user, because the store's parent admits nobody else. Unlike a
 * descriptor, the working directory goes along into a new mount namespace. */
static int enter_store(const struct site *site, const struct plan *plan, struct error *err)
{
    cleanup_free char *path = plan->store ? xstrdup(plan->store) : memory_store_path(site->sandbox->state_dir);
    return chdir(path) < 0 ? error_set(err, -errno, "cannot enter the store %s", path) : 0;
}

/* Leaves capabilities on. */
static int prepare_for_caller(struct sandbox *sandbox, const struct plan *plan, struct error *err)
{
    struct site *site = sandbox->backend_data = xmalloc(sizeof(*site));
    *site = (struct site){.sandbox = sandbox,
                          .premises = &sandbox->ready.premises,
                          .store_fd = -1,
                          .home_masks_fd = -1,
                          .landlock.fd = -1};
    shared_mounts_init(&site->shared);
    umask(0);

    int r = leave_host_mounts(err);
    if (r == 0 && (plan->joins || plan->reuses_trees))
        r = join_session(site, err);
    if (r == 0 && !plan->joins)
        r = enter_store(site, plan, err);
    if (r == 0)
        r = privilege_drop_bounding_set(err);
    if (r == 0)
        r = privilege_assume(&plan->credentials, err);
    if (r == 0)
        r = site_raise(err);
    return r < 0 ? r : template_build(&site->rootfs.base, err);
}

static int begin_session(struct site *site, struct error *err)
{
    site->store_fd = open(".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    fd_close(&site->shared.fds[SHARED_MOUNT_NAMESPACE]);
    site->shared.fds[SHARED_MOUNT_NAMESPACE] = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (site->store_fd < 0 || site->shared.fds[SHARED_MOUNT_NAMESPACE] < 0)
        return error_set(err, -errno, "cannot begin the workspace's session");
    cleanup_fd int parent_fd = rootfs_scratch_directory(&site->rootfs, 0700);
    site->home_masks_fd = parent_fd < 0 ? parent_fd : home_masks_new(parent_fd);
    return site->home_masks_fd < 0 ? error_set(err, site->home_masks_fd, "cannot begin the home's mask layer") : 0;
}

/* Takes over whichever mounts have come with the plan. */
static int adopt_session(struct site *site, struct error *err)
{
    for (size_t i = SHARED_TMP; i < SHARED_HOME_CONTEXT; i++) {
        int r = site->shared.fds[i] < 0 ? 0 : rootfs_park(&site->rootfs, site->shared.fds[i]);
        if (r < 0)
            return error_set(err, r, "cannot take over the mounts of the workspace's live session");
    }
    return shared_mounts_refresh_home(&site->shared, err);
}

static int prepare_for_run(struct site *site, const struct plan *plan, struct error *err)
{
    if (unshare(CLONE_NEWIPC | CLONE_NEWUTS) < 0)
        return error_set(err, -errno, "cannot make the sandbox's namespaces");
    int r = enter_network(site, plan, err);
    if (r == 0)
        r = rootfs_build(&site->rootfs, err);
    if (r == 0)
        r = adopt_session(site, err);
    return r < 0 || plan->joins ? r : begin_session(site, err);
}

int native_prepare_template(struct sandbox *sandbox, const struct plan *model, struct error *err)
{
    int r = prepare_for_caller(sandbox, model, err);
    return r < 0 ? r : seccomp_filter_preload(err);
}

int native_prepare_blank(struct sandbox *sandbox, const struct plan *model, struct error *err)
{
    if (unshare(CLONE_NEWNS) < 0)
        return error_set(err, -errno, "cannot make a mount namespace");
    return prepare_for_run(sandbox->backend_data, model, err);
}

static int prepare_on_demand(struct sandbox *sandbox, struct error *err)
{
    int r = prepare_for_caller(sandbox, &sandbox->plan, err);
    return r < 0 ? r : prepare_for_run(sandbox->backend_data, &sandbox->plan, err);
}

static int collect_grafts(struct site *site, struct error *err)
{
    int r = site_lower(err);
    if (r < 0)
        return r;
    home_locate(site);
    site_note_premises(site);
    hidden_find(site);
    r = trees_add(site, err);
    if (r == 0)
        r = paths_add_grants(site, err);
    if (r == 0)
        r = home_add(site, err);
    return r < 0 ? r : hidden_add_covers(site, err);
}

static int assemble_root(struct site *site, struct error *err)
{
    int r = site_raise(err);
    if (r == 0)
        r = rootfs_apply_plan(&site->rootfs, &site->sandbox->plan, err);
    if (r < 0)
        return r;
    pid_range_enter(site->sandbox->plan.pid_range);
    r = grafts_attach(&site->grafts, &site->rootfs, err);
    /* A grant may have uncovered them, or the host may have replaced them since. */
    if (r == 0 && site->rootfs.base.covers_secrets)
        r = template_cover_secrets(&site->rootfs.base, site->rootfs.root_fd, &site->granted, err);
    if (r < 0)
        return r;
    paths_link_aliases(site);
    r = grafts_seal_covers(&site->grafts, err);
    return r < 0 ? r : rootfs_enter(&site->rootfs, err);
}

static int write_ruleset(struct site *site, struct error *err)
{
    /* In a private network, abstract sockets are shared with the workspace's other runs on purpose. */
    uint64_t scopes = site->sandbox->plan.network == NETWORK_HOST ? LANDLOCK_SCOPED_ABSTRACT_SOCKETS : 0;
    /* Runs that share a pid namespace are meant to signal each other, and it holds nothing else. */
    if (!site->sandbox->plan.shares_processes)
        scopes |= LANDLOCK_SCOPED_SIGNALS;
    /* The first ABI forbids every rename across directories, which would break more than it is worth here. */
    int r = landlock_abi() < 2 ? -EOPNOTSUPP : landlock_open(&site->landlock, 0, scopes);
    const struct landlock *landlock = r == 0 ? &site->landlock : NULL;
    strv_add(&site->sandbox->writable, "/proc");
    strv_add(&site->sandbox->writable, "/dev/pts");
    strv_add(&site->sandbox->writable, SHELL_CHANNEL_DIRECTORY);
    r = grafts_allow(&site->grafts, landlock, &site->sandbox->writable);
    if (r == 0 && landlock)
        r = landlock_allow_path(landlock, "/", LANDLOCK_GRANT_READ);
    if (r == 0 && landlock)
        r = landlock_allow_path(landlock, "/dev", LANDLOCK_GRANT_DEVICE);
    if (r == 0 && landlock)
        r = landlock_allow_path(landlock, "/proc", LANDLOCK_GRANT_DEVICE);
    return r < 0 ? error_set(err, r, "cannot write the Landlock rules") : 0;
}

static int open_network_doors(struct site *site, struct error *err)
{
    struct sandbox *sandbox = site->sandbox;
    int *shared = &site->shared.fds[SHARED_DIAL];
    if (sandbox->plan.network == NETWORK_HOST || site->shared.fds[SHARED_NETWORK_NAMESPACE] < 0)
        return 0;
    sandbox->dial_fd = TAKE_FD(*shared);
    int r = loopback_open_doors(sandbox, err);
    if (r == 0 && sandbox->dial_fd >= 0 && (*shared = fcntl(sandbox->dial_fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_set(err, -errno, "cannot keep the channel for published ports");
    return r;
}

/* From here on init holds nothing that leads out of the sandbox, once the session has gone to the daemon. */
static int hand_over(struct site *site, struct error *err)
{
    site->sandbox->ready.is_sealed =
        site->shared.fds[SHARED_NETWORK_NAMESPACE] >= 0 && !grafts_may_show_sockets(&site->grafts);
    int r = site->sandbox->plan.joins ? 0 : shared_mounts_pack(&site->shared, &site->sandbox->ready.session);
    shared_mounts_close(&site->shared);
    grafts_free(&site->grafts);
    fd_close(&site->store_fd);
    fd_close(&site->home_masks_fd);
    return r < 0 ? error_set(err, r, "cannot describe the session") : 0;
}

static int native_prepare(struct sandbox *sandbox, struct error *err)
{
    int r = sandbox->backend_data ? 0 : prepare_on_demand(sandbox, err);
    struct site *site = sandbox->backend_data;
    if (r == 0)
        r = collect_grafts(site, err);
    if (r == 0)
        r = assemble_root(site, err);
    if (r == 0)
        r = write_ruleset(site, err);
    if (r == 0)
        r = privilege_drop_capabilities(err);
    if (r == 0)
        r = open_network_doors(site, err);
    return r < 0 ? r : hand_over(site, err);
}

static int native_confine(struct sandbox *sandbox, struct error *err)
{
    const struct site *site = sandbox->backend_data;
    int r = site->landlock.fd < 0 ? 0 : landlock_enforce(&site->landlock);
    if (r < 0)
        return error_set(err, r, "cannot enforce the Landlock rules");
    return seccomp_filter_install(sandbox, true, err);
}

const struct backend backend_native = {
    .prepare = native_prepare,
    .confine = native_confine,
    .may_share_memory = true,
};
