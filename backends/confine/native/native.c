#include "backends/confine/native/native.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "backends/confine/loopback.h"
#include "backends/confine/memory_files.h"
#include "backends/confine/mount_calls.h"
#include "backends/confine/native/build.h"
#include "backends/confine/native/home_masks.h"
#include "backends/confine/native/namespaces.h"
#include "backends/confine/pid_range.h"
#include "backends/confine/root_ruleset.h"
#include "backends/confine/seccomp_filter.h"
#include "backends/sys/beneath.h"
#include "backends/sys/privilege.h"
#include "protocol/base/alloc.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"

static bool mounts_in_dev(const struct view *view)
{
    VIEW_EACH_BENEATH (entry, view, "/dev")
        if (entry->access != VIEW_PRIVATE && entry->access != VIEW_HIDDEN)
            return true;
    return false;
}

/* A blank has a pid and a network namespace, shares its /dev, and can no longer make a cgroup. */
bool native_blank_fits(const struct plan *model, const struct plan *plan)
{
    return backend_traits[plan->backend].init_mounts && plan->kind != PLAN_ESCALATED && !plan->joins &&
           !plan->reuses_trees && plan->store && !plan->shares_processes && plan->network != NETWORK_HOST &&
           !limits_bound_processes(&plan->limits) && !mounts_in_dev(&plan->view) &&
           string_equal(model->store, plan->store) && credentials_equal(&model->credentials, &plan->credentials);
}

static int enter_network(struct native_build *build, const struct plan *plan, struct error *err)
{
    int *network_fd = &build->shared.fds[SHARED_NETWORK_NAMESPACE];
    if (plan->network == NETWORK_HOST || test_hook("NO_NETNS"))
        return 0;
    if (*network_fd >= 0)
        return setns(*network_fd, CLONE_NEWNET) < 0 ? error_set(err, -errno, "cannot join the workspace's network") : 0;
    if (unshare(CLONE_NEWNET) < 0 || (*network_fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC)) < 0)
        return error_set(err, -errno, "cannot make a network namespace");
    return loopback_bring_up(build->sandbox, err);
}

static int clone_shared_mounts(struct native_build *build, struct error *err)
{
    int r = shared_mounts_unpack(&build->sandbox->handles, &build->shared, err);
    return r < 0 ? r : shared_mounts_clone(&build->shared, err);
}

/* The one path that is followed as the daemon's user, because the store's parent admits nobody else. The server
 * may have chosen the mount namespace, so no link is followed. Unlike a descriptor, the working directory goes along
 * into a new mount namespace. */
static int enter_store(const struct native_build *build, const struct plan *plan, struct error *err)
{
    cleanup_free char *path =
        plan->store ? xstrdup(plan->store) : xasprintf("%s/" MEMORY_STORE_NAME, build->sandbox->state_dir);
    cleanup_fd int root_fd = open("/", O_PATH | O_CLOEXEC);
    cleanup_fd int fd = root_fd < 0 ? -errno : open_beneath(root_fd, path + 1, O_PATH | O_DIRECTORY, 0);
    int r = fd < 0 ? fd : or_errno(fchdir(fd));
    return r < 0 ? error_set(err, r, "cannot enter the store %s", path) : 0;
}

/* Leaves capabilities on. */
static int prepare_for_caller(struct sandbox *sandbox, const struct plan *plan, struct error *err)
{
    struct native_build *build = sandbox->backend_data = xmalloc(sizeof(*build));
    *build = (struct native_build){.sandbox = sandbox, .store_fd = -1, .home_masks_fd = -1};
    build->shared = SHARED_MOUNTS_NONE;
    umask(0);

    int r = mount_namespace_new(err);
    if (r == 0 && (plan->joins || plan->reuses_trees))
        r = clone_shared_mounts(build, err);
    if (r == 0 && !plan->joins)
        r = enter_store(build, plan, err);
    if (r == 0)
        r = namespaces_become_caller(&plan->credentials, err);
    if (r == 0)
        r = capabilities_switch(true, err);
    return r < 0 ? r : template_build(&build->rootfs.base, err);
}

static int begin_shared_mounts(struct native_build *build, struct error *err)
{
    build->store_fd = open(".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    fd_close(&build->shared.fds[SHARED_MOUNT_NAMESPACE]);
    build->shared.fds[SHARED_MOUNT_NAMESPACE] = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (build->store_fd < 0 || build->shared.fds[SHARED_MOUNT_NAMESPACE] < 0)
        return error_set(err, -errno, "cannot begin the workspace's session");
    build->home_masks_fd = rootfs_scratch_directory(&build->rootfs, 0700);
    int r = build->home_masks_fd < 0 ? build->home_masks_fd : home_masks_begin(build->home_masks_fd);
    return r < 0 ? error_set(err, r, "cannot begin the home's mask layer") : 0;
}

/* Attaches whichever mounts have come with the plan inside the scratch, from where they can be cloned. */
static int adopt_shared_mounts(struct native_build *build, struct error *err)
{
    for (size_t i = SHARED_TMP; i < SHARED_HOME_CONTEXT; i++) {
        if (build->shared.fds[i] < 0)
            continue;
        cleanup_fd int place_fd = rootfs_scratch_directory(&build->rootfs, 0700);
        int r = place_fd < 0 ? place_fd : mount_attach(build->shared.fds[i], place_fd, "");
        if (r < 0)
            return error_set(err, r, "cannot take over the mounts of the workspace's live session");
    }
    return 0;
}

static int prepare_for_run(struct native_build *build, const struct plan *plan, struct error *err)
{
    if (unshare(CLONE_NEWIPC | CLONE_NEWUTS) < 0)
        return error_set(err, -errno, "cannot make the sandbox's namespaces");
    int r = enter_network(build, plan, err);
    if (r == 0)
        r = rootfs_build(&build->rootfs, err);
    if (r == 0)
        r = adopt_shared_mounts(build, err);
    return r < 0 || plan->joins ? r : begin_shared_mounts(build, err);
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

static int assemble_root(struct native_build *build, struct error *err)
{
    int r = capabilities_switch(true, err);
    if (r == 0)
        r = rootfs_apply_plan(&build->rootfs, &build->sandbox->plan, err);
    if (r < 0)
        return r;
    pid_range_enter(build->sandbox->plan.pid_range);
    r = mount_list_attach(&build->mounts, &build->rootfs, err);
    return r < 0 ? r : rootfs_enter(&build->rootfs, err);
}

static void name_writable_mounts(const struct native_build *build)
{
    struct strv *writable = &build->sandbox->writable;
    strv_add(writable, "/proc");
    strv_add(writable, "/dev/pts");
    strv_add(writable, SHELL_CHANNEL_DIRECTORY);
    for (const char *const *path = rootfs_private_directories; *path; path++)
        strv_add(writable, *path);
    mount_list_name_writable(&build->mounts, writable);
}

static int open_network_doors(struct native_build *build, struct error *err)
{
    struct sandbox *sandbox = build->sandbox;
    int *shared = &build->shared.fds[SHARED_DIAL];
    if (sandbox->plan.network == NETWORK_HOST || build->shared.fds[SHARED_NETWORK_NAMESPACE] < 0)
        return 0;
    sandbox->dial_fd = TAKE_FD(*shared);
    int r = loopback_open_doors(sandbox, err);
    if (r == 0 && sandbox->dial_fd >= 0 && (*shared = fcntl(sandbox->dial_fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_set(err, -errno, "cannot keep the channel for published ports");
    return r;
}

/* From here on init holds nothing that leads out of the sandbox, once the shared mounts have gone to the server. */
static int hand_over(struct native_build *build, struct error *err)
{
    build->sandbox->ready.home_is_overlay = !build->home_is_bound;
    build->sandbox->ready.is_sealed =
        build->shared.fds[SHARED_NETWORK_NAMESPACE] >= 0 && !mount_list_may_show_sockets(&build->mounts);
    int r = build->sandbox->plan.joins ? 0 : shared_mounts_pack(&build->shared, &build->sandbox->ready.session);
    shared_mounts_close(&build->shared);
    name_writable_mounts(build);
    mount_list_free(&build->mounts);
    fd_close(&build->store_fd);
    fd_close(&build->home_masks_fd);
    return r < 0 ? error_set(err, r, "cannot describe the shared mounts") : 0;
}

static int native_prepare(struct sandbox *sandbox, struct error *err)
{
    int r = sandbox->backend_data ? 0 : prepare_on_demand(sandbox, err);
    struct native_build *build = sandbox->backend_data;
    if (r == 0)
        r = build_list_mounts(build, err);
    if (r == 0)
        r = assemble_root(build, err);
    if (r == 0)
        r = privilege_drop_capabilities(err);
    if (r == 0)
        r = root_ruleset_write(sandbox, build->home_is_bound, err);
    if (r == 0)
        r = open_network_doors(build, err);
    return r < 0 ? r : hand_over(build, err);
}

static int native_confine(struct sandbox *sandbox, struct error *err)
{
    int r = root_ruleset_enforce(sandbox, err);
    return r < 0 ? r : seccomp_filter_install(sandbox, true, err);
}

const struct backend backend_native = {
    .prepare = native_prepare,
    .confine = native_confine,
    .may_share_memory = true,
};
