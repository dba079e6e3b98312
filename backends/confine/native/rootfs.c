#include "backends/confine/native/rootfs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backends/confine/native/mounts.h"
#include "backends/confine/private_files.h"
#include "backends/policy/visibility.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* A directory that every host has, and that no plan needs once the sandbox has a devpts of its own. */
#define PARKING_PLACE "/dev/pts"
#define KERNEL_MOUNT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

const char *const rootfs_private_directories[] = {"/dev/shm", "/run", "/var/tmp", NULL};

static int make_scratch_directory(struct rootfs *rootfs, mode_t mode, char *name, size_t size)
{
    snprintf(name, size, "%u", rootfs->serial++);
    return mkdirat(rootfs->scratch_fd, name, mode) < 0 ? -errno : 0;
}

int rootfs_scratch_directory(struct rootfs *rootfs, mode_t mode)
{
    char name[16];
    int r = make_scratch_directory(rootfs, mode, name, sizeof(name));
    return r < 0 ? r : open_beneath(rootfs->scratch_fd, name, O_PATH | O_DIRECTORY, 0);
}

int rootfs_park(struct rootfs *rootfs, int mount_fd)
{
    char name[16];
    int r = make_scratch_directory(rootfs, 0700, name, sizeof(name));
    return r < 0 ? r : mount_attach(mount_fd, rootfs->scratch_fd, name);
}

/* Takes `mount_fd`, which may be an error. */
static int attach_at(const struct rootfs *rootfs, int mount_fd, const char *path, bool is_directory)
{
    cleanup_fd int owned = mount_fd;
    cleanup_fd int point = owned < 0 ? owned : mount_point_open(rootfs->root_fd, path, is_directory, true);
    return point < 0 ? point : mount_attach(owned, point, "");
}

static int make_skeleton(struct rootfs *rootfs)
{
    rootfs->scratch_fd = mount_new("tmpfs", (const char *const[]){"mode", "0700", NULL}, MOUNT_WRITABLE);
    int r = rootfs->scratch_fd < 0 ? rootfs->scratch_fd : mount_attach(rootfs->scratch_fd, AT_FDCWD, PARKING_PLACE);
    if (r < 0)
        return r;
    struct stat status;
    if (fstat(rootfs->scratch_fd, &status) < 0 || mkdirat(rootfs->scratch_fd, "root", 0755) < 0 ||
        mkdirat(rootfs->scratch_fd, "no-directory", 0) < 0 || mknodat(rootfs->scratch_fd, "no-file", S_IFREG, 0) < 0)
        return -errno;
    rootfs->scratch_device = status.st_dev;
    rootfs->root_fd = mount_clone(rootfs->scratch_fd, "root", false, MOUNT_WRITABLE);
    return rootfs->root_fd < 0 ? rootfs->root_fd : mount_attach(rootfs->root_fd, rootfs->scratch_fd, "root");
}

static bool is_system_path(const char *path)
{
    for (const char *const *directory = system_directories; *directory; directory++)
        if (path_is_within(path, *directory))
            return true;
    return false;
}

/* A link into another system directory (/bin to usr/bin) stays a link; one that leads elsewhere shows its target. */
static int add_system_directory(const struct rootfs *rootfs, const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    cleanup_free char *target = S_ISLNK(status.st_mode) ? realpath(path, NULL) : xstrdup(path);
    if (!target)
        return 0;
    if (S_ISLNK(status.st_mode) && is_system_path(target) && !strchr(path + 1, '/'))
        return symlinkat(target + 1, rootfs->root_fd, path + 1) < 0 ? -errno : 0;
    return attach_at(rootfs, mount_clone(AT_FDCWD, target, true, MOUNT_READ_ONLY), path, true);
}

static int add_devices(const struct rootfs *rootfs)
{
    static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                          "/dev/random", "/dev/urandom", "/dev/tty"};
    static const char *const links[][2] = {
        {"dev/fd", "/proc/self/fd"},       {"dev/stdin", "/proc/self/fd/0"}, {"dev/stdout", "/proc/self/fd/1"},
        {"dev/stderr", "/proc/self/fd/2"}, {"dev/ptmx", "pts/ptmx"},
    };
    /* A device on a read-only mount can be written to, but root cannot change its mode on the host. */
    for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
        int fd = mount_clone(AT_FDCWD, devices[i], false, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID);
        int r = fd == -ENOENT ? 0 : attach_at(rootfs, fd, devices[i], false);
        if (r < 0)
            return r;
    }
    const char *const options[] = {"ptmxmode", "0666", "mode", "0620", "max", "256", NULL};
    int r = attach_at(rootfs, mount_new("devpts", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC), "/dev/pts", true);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(links); i++)
        r = symlinkat(links[i][1], rootfs->root_fd, links[i][0]) < 0 ? -errno : 0;
    return r;
}

static int add_private_directories(struct rootfs *rootfs)
{
    for (const char *const *path = rootfs_private_directories; *path; path++) {
        cleanup_fd int fd = rootfs_scratch_directory(rootfs, S_ISVTX | 0777);
        int r = fd < 0 ? fd : attach_at(rootfs, mount_clone(fd, "", false, MOUNT_WRITABLE), *path, true);
        if (r < 0)
            return r;
    }
    return symlinkat("../run", rootfs->root_fd, "var/run") < 0 ? -errno : 0;
}

int rootfs_cover(const struct rootfs *rootfs, int target_fd)
{
    struct stat status;
    if (fstat(target_fd, &status) < 0)
        return -errno;
    if (status.st_dev == rootfs->scratch_device)
        return 0;
    const char *nothing = S_ISDIR(status.st_mode) ? "no-directory" : "no-file";
    return mount_bind(rootfs->scratch_fd, nothing, target_fd, "", false, MOUNT_READ_ONLY);
}

/* Root owns the kernel's settings, and most of them ask for no capability. */
static int shield_kernel_from_root(const struct rootfs *rootfs)
{
    static const char *const read_only[] = {
        "proc/sys",  "proc/sysrq-trigger", "proc/irq",    "proc/bus",           "proc/fs",
        "proc/acpi", "proc/scsi",          "proc/asound", "proc/dynamic_debug", "proc/driver",
    };
    static const char *const covered[] = {"proc/keys", "proc/timer_list", "sys/firmware"};
    for (size_t i = 0; i < ARRAY_SIZE(read_only); i++) {
        int r = mount_bind(rootfs->root_fd, read_only[i], rootfs->root_fd, read_only[i], false, MOUNT_READ_ONLY);
        if (r < 0 && r != -ENOENT)
            return r;
    }
    for (size_t i = 0; i < ARRAY_SIZE(covered); i++) {
        cleanup_fd int fd = open_beneath(rootfs->root_fd, covered[i], O_PATH, 0);
        int r = fd < 0 ? 0 : rootfs_cover(rootfs, fd);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_kernel_file_systems(const struct rootfs *rootfs)
{
    int r = attach_at(rootfs, mount_new("proc", NULL, KERNEL_MOUNT), "/proc", true);
    if (r < 0)
        return r;
    /* A user namespace may mount sysfs only for a network namespace of its own, and if the host covers none of it. */
    int sys_fd = mount_new("sysfs", NULL, KERNEL_MOUNT | MOUNT_ATTR_RDONLY);
    if (sys_fd < 0)
        sys_fd = mount_clone(AT_FDCWD, "/sys", true, MOUNT_READ_ONLY);
    r = sys_fd == -ENOENT ? 0 : attach_at(rootfs, sys_fd, "/sys", true);
    return r < 0 || geteuid() != 0 ? r : shield_kernel_from_root(rootfs);
}

int rootfs_build(struct rootfs *rootfs, struct error *err)
{
    int r = make_skeleton(rootfs);
    if (r < 0)
        return error_set(err, r, "cannot make the sandbox's root");
    r = add_devices(rootfs);
    if (r < 0)
        return error_set(err, r, "cannot make the sandbox's /dev");
    r = add_private_directories(rootfs);
    if (r < 0)
        return error_set(err, r, "cannot make the sandbox's scratch directories");
    for (const char *const *path = system_directories; *path; path++) {
        r = add_system_directory(rootfs, *path);
        if (r < 0)
            return error_set(err, r, "cannot show %s in the sandbox", *path);
    }
    r = add_kernel_file_systems(rootfs);
    return r < 0 ? error_set(err, r, "cannot mount /proc and /sys in the sandbox") : 0;
}

static bool any_within(const struct strv *paths, const char *directory)
{
    STRV_EACH (path, paths)
        if (path_is_within(path, directory))
            return true;
    return false;
}

static int cover_system_secret(const struct rootfs *rootfs, const struct plan *plan, const char *path,
                               struct error *err)
{
    if (any_within(&plan->read, path) || any_within(&plan->write, path))
        return 0;
    cleanup_fd int fd = open_beneath(rootfs->root_fd, path + 1, O_PATH, 0);
    if (fd < 0 || faccessat(fd, "", R_OK, AT_EMPTY_PATH) < 0)
        return 0;
    int r = rootfs_cover(rootfs, fd);
    return r < 0 ? error_set(err, r, "cannot hide %s", path) : 0;
}

int rootfs_cover_system_secrets(const struct rootfs *rootfs, const struct plan *plan, struct error *err)
{
    int r = 0;
    for (const char *const *path = system_secrets; r == 0 && *path; path++)
        r = cover_system_secret(rootfs, plan, *path, err);
    const struct strv *found = geteuid() == 0 ? private_files_get() : &(const struct strv){0};
    for (size_t i = 0; r == 0 && i < found->count; i++)
        r = cover_system_secret(rootfs, plan, found->items[i], err);
    return r;
}

int rootfs_enter(struct rootfs *rootfs, struct error *err)
{
    int r = mount_seal(rootfs->root_fd);
    if (r < 0)
        return error_set(err, r, "cannot make the sandbox's root read-only");
    /* This leaves the old root, and the scratch with it, stacked on the new one. */
    if (fchdir(rootfs->root_fd) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return error_set(err, -errno, "cannot enter the sandbox's root");
    fd_close(&rootfs->scratch_fd);
    fd_close(&rootfs->root_fd);
    return 0;
}
