/* Backend bwrap: the installed bubblewrap builds the sandbox, as the caller, and an inner init (inner.h) runs in it.
 * This file turns a plan into bubblewrap's arguments. */

#include <linux/capability.h>

#include "backends/confine/bwrap/home.h"
#include "backends/confine/bwrap/session.h"
#include "backends/confine/choice/programs.h"
#include "backends/confine/inner/inner.h"
#include "backends/confine/inner/outer.h"
#include "backends/confine/memory_files.h"
#include "backends/sys/privilege.h"
#include "protocol/base/alloc.h"
#include "protocol/base/test_hook.h"

#define TRIAL_TIMEOUT_MS 20000

static const char *const kernel_paths[] = {"/sys/devices/system", "/sys/kernel/mm", NULL};

/* Only the home is in question: a workspace in mode overlay exists because the probe found overlays. */
static bool has_overlays(const char *program, const struct sandbox *sandbox)
{
    if (sandbox->staging.trees[0].kind == STAGED_OVERLAY)
        return true;
    if (test_hook("NO_OVERLAY") || test_hook("NO_BWRAP_OVERLAY"))
        return false;
    struct tool tool = {.name = "bubblewrap"};
    ADD_ARGUMENTS(&tool.argv, program, "--unshare-user-try", "--ro-bind", "/", "/", "--overlay-src", "/usr/share",
                  "--tmp-overlay", "/usr/share", "/bin/sh", "-c", ":");
    return tool_start(&tool, NULL) >= 0 && tool_finish(&tool, TRIAL_TIMEOUT_MS);
}

static int list_mounts(struct mounts *mounts, const struct sandbox *sandbox, const char *program, struct error *err)
{
    const struct plan *plan = &sandbox->plan;
    int r = mounts_open(mounts, sandbox, err);
    if (r < 0)
        return r;
    for (const char *const *path = kernel_paths; *path; path++)
        if (access(*path, X_OK) == 0 && !view_find(&plan->view, *path))
            mounts_add(mounts, MOUNT_READ, *path, *path);
    mounts_add(mounts, MOUNT_TMPFS, "/dev/shm", NULL);
    /* Whatever this sandbox is for: a shell may join it. */
    mounts_add(mounts, MOUNT_TMPFS, SHELL_CHANNEL_DIRECTORY, NULL);
    bool borrows = false;
    VIEW_EACH (entry, &plan->view)
        borrows |= entry->access == VIEW_BORROWED;
    if (borrows)
        r = bwrap_borrow_home(mounts, has_overlays(program, sandbox), err);
    return r < 0 ? r : mounts_render(mounts, err);
}

static void add_mount(struct strv *argv, const struct mount *mount)
{
    static const char *const options[] = {
        [MOUNT_READ] = "--ro-bind",    [MOUNT_WRITE] = "--bind",
        [MOUNT_PRIVATE] = "--bind",    [MOUNT_DEVICE_NODE] = "--dev-bind",
        [MOUNT_TMPFS] = "--tmpfs",     [MOUNT_SYMLINK] = "--symlink",
        [MOUNT_OVERLAY] = "--overlay", [MOUNT_READ_OVERLAY] = "--ro-overlay",
    };
    STRV_EACH (lower, &mount->lowers)
        ADD_ARGUMENTS(argv, "--overlay-src", lower);
    strv_add(argv, options[mount->kind]);
    if (mount->source)
        strv_add(argv, mount->source);
    if (mount->kind == MOUNT_OVERLAY)
        ADD_ARGUMENTS(argv, mount->upper, mount->work);
    strv_add(argv, mount->target);
}

static int describe_sandbox(struct tool *tool, struct error *err)
{
    cleanup_free char *program = program_find("bwrap");
    if (!program)
        return error_raise(err, ERROR_UNAVAILABLE, "bubblewrap is no longer installed");
    int r = list_mounts(&tool->mounts, tool->sandbox, program, err);
    if (r < 0)
        return r;

    ADD_ARGUMENTS(&tool->argv, program, "--die-with-parent", "--as-pid-1", "--unshare-pid", "--unshare-ipc",
                  "--unshare-uts", "--chdir", "/", "--cap-drop", "ALL");
    /* bubblewrap takes any root for one that may make namespaces. */
    if (geteuid() == 0 && !capability_is_effective(CAP_SYS_ADMIN))
        strv_add(&tool->argv, "--unshare-user");
    /* For bwrap_shield_kernel(), after which the inner init drops them. */
    if (geteuid() == 0)
        ADD_ARGUMENTS(&tool->argv, "--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP");
    if (tool->sandbox->plan.network != NETWORK_HOST)
        strv_add(&tool->argv, "--unshare-net");
    ADD_ARGUMENTS(&tool->argv, "--proc", "/proc", "--dev", "/dev");
    for (size_t i = 0; i < tool->mounts.count; i++)
        add_mount(&tool->argv, &tool->mounts.items[i]);
    ADD_ARGUMENTS(&tool->argv, "--remount-ro", "/dev", "--remount-ro", "/", "--");
    return 0;
}

/* Returns only on a failure. */
static int prepare(struct sandbox *sandbox, struct error *err)
{
    static struct tool tool = {
        .name = "bubblewrap",
        .hint = "'sbxctl doctor' shows what this host supports",
        .listener_fd = -1,
        .complete = bwrap_session_limit_memory,
        .refresh = bwrap_session_refresh,
    };
    tool.sandbox = sandbox;
    int self_fd = outer_become_caller(sandbox, err);
    if (self_fd < 0)
        return self_fd;
    int r = sandbox->plan.joins ? bwrap_session_join(&tool, err) : describe_sandbox(&tool, err);
    if (r < 0)
        return r;

    int inner_fd = -1;
    r = socket_pair_new(&tool.channel_fd, &inner_fd);
    if (r < 0)
        return error_set(err, r, "cannot make a socket pair");
    fd_list_add(&tool.inherited, inner_fd);
    /* By descriptor, as the executable may lie where the sandbox cannot see. */
    fd_list_add(&tool.inherited, self_fd);
    strv_take(&tool.argv, xasprintf("/proc/self/fd/%d", self_fd));
    strv_add(&tool.argv, INNER_OPTION);
    strv_take(&tool.argv, xasprintf("%d", inner_fd));
    outer_add_test_environment(&tool.env);
    return outer_run(&tool, err);
}

const struct backend backend_bwrap = {.prepare = prepare};
