#include "backends/confine/native/rootfs.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backends/confine/memory_files.h"
#include "backends/confine/mount_calls.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define KERNEL_MOUNT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

const char *const rootfs_private_directories[] = {"/dev/shm", "/run", NULL};

static int open_new_directory(struct rootfs *rootfs, int parent_fd, mode_t mode)
{
    char name[16];
    snprintf(name, sizeof(name), "%u", rootfs->serial++);
    return mkdirat(parent_fd, name, mode) < 0 ? -errno : open_beneath(parent_fd, name, O_PATH | O_DIRECTORY, 0);
}

int rootfs_scratch_directory(struct rootfs *rootfs, mode_t mode)
{
    return open_new_directory(rootfs, rootfs->scratch_fd, mode);
}

int rootfs_private_directory(struct rootfs *rootfs, mode_t mode)
{
    return open_new_directory(rootfs, rootfs->private_fd, mode);
}

/* Takes `mount_fd`, which may be an error. No path of the plan is in the root yet, so links need no care. */
static int attach_at(const struct rootfs *rootfs, int mount_fd, const char *path)
{
    cleanup_fd int owned = mount_fd;
    if (owned < 0)
        return owned;
    if (mkdirat(rootfs->root_fd, path + 1, 0755) < 0 && errno == ENOENT) {
        cleanup_fd int point = mount_point_open(rootfs->root_fd, path, true, true);
        return point < 0 ? point : mount_attach(owned, point, "");
    }
    return mount_attach(owned, rootfs->root_fd, path + 1);
}

static int make_skeleton(struct rootfs *rootfs)
{
    rootfs->scratch_fd = mount_tmpfs(AT_FDCWD, TEMPLATE_PATH "/" TEMPLATE_SCRATCH);
    if (rootfs->scratch_fd < 0)
        return rootfs->scratch_fd;
    if (mkdirat(rootfs->scratch_fd, "root", 0755) < 0 || mkdirat(rootfs->scratch_fd, "private", 0700) < 0)
        return -errno;
    rootfs->root_fd = mount_clone(rootfs->scratch_fd, "root", false, MOUNT_WRITABLE);
    return rootfs->root_fd < 0 ? rootfs->root_fd : mount_attach(rootfs->root_fd, rootfs->scratch_fd, "root");
}

static int take_template(const struct rootfs *rootfs)
{
    const struct root_template *base = &rootfs->base;
    STRV_EACH (path, &base->mounts) {
        cleanup_free char *from = xasprintf(TEMPLATE_PATH "/" TEMPLATE_SYSTEM "%s", path);
        int fd = open(from, O_PATH | O_CLOEXEC);
        int r = attach_at(rootfs, fd < 0 ? -errno : fd, path);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_private_directories(struct rootfs *rootfs)
{
    rootfs->private_fd = mount_tmpfs(rootfs->scratch_fd, "private");
    int r = MIN(rootfs->private_fd, 0);
    for (const char *const *path = rootfs_private_directories; r == 0 && *path; path++) {
        cleanup_fd int fd = rootfs_private_directory(rootfs, S_ISVTX | 0777);
        r = fd < 0 ? fd : attach_at(rootfs, mount_clone(fd, "", false, MOUNT_WRITABLE), *path);
    }
    if (r < 0)
        return r;
    if ((mkdirat(rootfs->root_fd, "var", 0755) < 0 && errno != EEXIST) ||
        symlinkat("../run", rootfs->root_fd, "var/run") < 0 || mkdirat(rootfs->root_fd, "tmp", 0755) < 0 ||
        mkdirat(rootfs->root_fd, "var/tmp", 0755) < 0)
        return -errno;
    const char *const options[] = {"ptmxmode", "0666", "mode", "0620", "max", "256", NULL};
    return attach_at(rootfs, mount_new("devpts", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC), "/dev/pts");
}

static int add_kernel_file_systems(const struct rootfs *rootfs)
{
    int r = attach_at(rootfs, mount_new("proc", NULL, KERNEL_MOUNT), "/proc");
    if (r < 0)
        return r;
    /* A user namespace may mount sysfs only for a network namespace of its own, and if the host covers none of it. */
    int sys_fd = mount_new("sysfs", NULL, KERNEL_MOUNT | MOUNT_ATTR_RDONLY);
    if (sys_fd < 0)
        sys_fd = mount_clone(AT_FDCWD, "/sys", true, MOUNT_READ_ONLY);
    r = sys_fd == -ENOENT ? 0 : attach_at(rootfs, sys_fd, "/sys");
    if (r < 0 || geteuid() != 0)
        return r;
    cleanup_fd int firmware_fd = open_beneath(rootfs->root_fd, "sys/firmware", O_PATH, 0);
    r = firmware_fd < 0 ? 0 : template_cover(&rootfs->base, firmware_fd);
    return r < 0 ? r : mount_shield_proc(rootfs->root_fd);
}

int rootfs_build(struct rootfs *rootfs, struct error *err)
{
    int r = make_skeleton(rootfs);
    if (r < 0)
        return error_set(err, r, "cannot make the sandbox's root");
    r = take_template(rootfs);
    if (r < 0)
        return error_set(err, r, "cannot show the system directories in the sandbox");
    r = add_private_directories(rootfs);
    if (r < 0)
        return error_set(err, r, "cannot make the sandbox's scratch directories");
    r = add_kernel_file_systems(rootfs);
    return r < 0 ? error_set(err, r, "cannot mount /proc and /sys in the sandbox") : 0;
}

bool rootfs_has(const struct rootfs *rootfs, const char *path)
{
    return names_find(rootfs_private_directories, path) >= 0 || string_equal(path, "/proc") ||
           strv_contains(&rootfs->base.mounts, path);
}

int rootfs_apply_plan(struct rootfs *rootfs, const struct plan *plan, struct error *err)
{
    int r = tmpfs_limit(rootfs->private_fd, "", memory_files_limit(&plan->limits));
    if (r < 0)
        return error_set(err, r, "cannot bound the sandbox's /dev/shm and /run");
    if (plan->kind != PLAN_SHELL)
        return 0;
    cleanup_fd int channel_fd = mount_tmpfs(rootfs->root_fd, &SHELL_CHANNEL_DIRECTORY[1]);
    r = channel_fd < 0 ? channel_fd : tmpfs_limit(channel_fd, "", SHELL_CHANNEL_BYTES);
    return r < 0 ? error_set(err, r, "cannot make %s", SHELL_CHANNEL_DIRECTORY) : 0;
}

int rootfs_enter(struct rootfs *rootfs, struct error *err)
{
    cleanup_fd int devices_fd = open_beneath(rootfs->root_fd, "dev", O_PATH, 0);
    int r = devices_fd < 0 ? devices_fd : mount_seal(devices_fd);
    if (r == 0)
        r = mount_seal(rootfs->root_fd);
    if (r < 0)
        return error_set(err, r, "cannot make the sandbox's root read-only");
    /* This leaves the old root, and the scratch with it, stacked on the new one. */
    if (fchdir(rootfs->root_fd) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return error_set(err, -errno, "cannot enter the sandbox's root");
    fd_close(&rootfs->scratch_fd);
    fd_close(&rootfs->private_fd);
    fd_close(&rootfs->root_fd);
    return 0;
}
