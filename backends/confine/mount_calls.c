#include "backends/confine/mount_calls.h"

#include <fcntl.h>
#include <inttypes.h>
#include <mntent.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"

int mount_namespace_new(struct error *err)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return error_set(err, -errno, "cannot make a mount namespace");
    return 0;
}

int mount_new(const char *type, const char *const *options, unsigned attributes)
{
    cleanup_fd int context = fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", type, 0) < 0)
        return -errno;
    for (; options && options[0]; options += 2)
        if (fsconfig(context, FSCONFIG_SET_STRING, options[0], options[1], 0) < 0)
            return -errno;
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -errno;
    return or_errno(fsmount(context, FSMOUNT_CLOEXEC, attributes));
}

int mount_clone(int dir_fd, const char *path, bool recursive, unsigned attributes)
{
    unsigned scope = AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0);
    cleanup_fd int fd = open_tree(dir_fd, path, scope | AT_SYMLINK_NOFOLLOW | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    /* Private, or what the host mounts later would arrive without these attributes. */
    struct mount_attr change = {.attr_set = attributes, .propagation = MS_PRIVATE};
    if (fd < 0 || mount_setattr(fd, "", scope, &change, sizeof(change)) < 0)
        return -errno;
    return TAKE_FD(fd);
}

int mount_attach(int mount_fd, int dir_fd, const char *path)
{
    return move_mount(mount_fd, "", dir_fd, path, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0 ? -errno : 0;
}

int mount_bind(int from_fd, const char *from, int to_fd, const char *to, bool recursive, unsigned attributes)
{
    cleanup_fd int fd = mount_clone(from_fd, from, recursive, attributes);
    return fd < 0 ? fd : mount_attach(fd, to_fd, to);
}

int mount_seal(int mount_fd)
{
    struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};
    return mount_setattr(mount_fd, "", AT_EMPTY_PATH, &change, sizeof(change)) < 0 ? -errno : 0;
}

int mount_shield_proc(int root_fd)
{
    static const char *const read_only[] = {
        "proc/sys",  "proc/sysrq-trigger", "proc/irq",    "proc/bus",           "proc/fs",
        "proc/acpi", "proc/scsi",          "proc/asound", "proc/dynamic_debug", "proc/driver",
    };
    static const char *const covered[] = {"proc/keys", "proc/timer_list"};
    for (size_t i = 0; i < ARRAY_SIZE(read_only); i++) {
        int r = mount_bind(root_fd, read_only[i], root_fd, read_only[i], false, MOUNT_READ_ONLY);
        if (r < 0 && r != -ENOENT)
            return r;
    }
    /* A device on a nodev mount cannot be opened. */
    for (size_t i = 0; i < ARRAY_SIZE(covered); i++) {
        cleanup_fd int fd = open_beneath(root_fd, covered[i], O_PATH, 0);
        int r = fd < 0 ? fd : mount_bind(root_fd, "dev/null", fd, "", false, MOUNT_READ_ONLY);
        if (r < 0 && fd != -ENOENT)
            return r;
    }
    return 0;
}

int mount_tmpfs(int dir_fd, const char *path)
{
    cleanup_fd int fd = mount_new("tmpfs", (const char *const[]){"mode", "0700", NULL}, MOUNT_WRITABLE);
    int r = fd < 0 ? fd : mount_attach(fd, dir_fd, path);
    return r < 0 ? r : TAKE_FD(fd);
}

/* With layers on several file systems, such as masks in memory, an overlay shows several device numbers, and other
 * inode numbers in a listing than in stat(2). `xino` cures both by setting the highest bits in the numbers that are not
 * from the upper layer's file system. JavaScript rounds those until neighbours are equal, so it is left off where they
 * would be the host's files. */
static bool can_share_inode_numbers(int host_fd, int upper_fd)
{
    struct stat host;
    struct stat upper;
    return fstat(host_fd, &host) == 0 && fstat(upper_fd, &upper) == 0 && host.st_dev == upper.st_dev;
}

/* By mount(2), because before Linux 6.8 fsconfig(2) has room for only a few layers. `userxattr` gives one layer format
 * with and without privilege; `volatile` spares unmounting a sync of the whole disk. */
int mount_overlay(int dir_fd, const char *name, const int *lowers, size_t lower_count, int upper_fd, int work_fd)
{
    if (test_hook("NO_OVERLAY"))
        return -ENODEV;
    cleanup_buffer struct buffer options = {0};
    buffer_append_string(&options, "userxattr,volatile,index=off,metacopy=off,uuid=off");
    buffer_printf(&options, ",xino=%s", can_share_inode_numbers(lowers[lower_count - 1], upper_fd) ? "on" : "off");
    buffer_printf(&options, ",upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d,lowerdir=", upper_fd, work_fd);
    for (size_t i = 0; i < lower_count; i++)
        buffer_printf(&options, "%s/proc/self/fd/%d", i ? ":" : "", lowers[i]);

    cleanup_free char *target = xasprintf("/proc/self/fd/%d/%s", dir_fd, name);
    if (mkdirat(dir_fd, name, 0700) < 0 || mount("overlay", target, "overlay", MS_NOSUID | MS_NODEV, options.data) < 0)
        return -errno;
    cleanup_fd int fd = open_beneath(dir_fd, name, O_PATH | O_DIRECTORY, 0);
    struct statvfs status;
    /* An overlay that cannot set up its work directory, on a full disk say, mounts read-only instead of failing. */
    if (fd >= 0 && fstatvfs(fd, &status) == 0 && status.f_flag & ST_RDONLY)
        return status.f_bavail == 0 || (status.f_files && status.f_favail == 0) ? -ENOSPC : -EROFS;
    return TAKE_FD(fd);
}

static int open_as(int dir_fd, const char *path, bool is_directory)
{
    cleanup_fd int fd = open_beneath(dir_fd, path, O_PATH | O_NOFOLLOW | (is_directory ? O_DIRECTORY : 0), 0);
    struct stat status;
    if (fd >= 0 && !is_directory && (fstat(fd, &status) < 0 || S_ISDIR(status.st_mode)))
        return -ENOTDIR;
    return TAKE_FD(fd);
}

static int open_or_create(int dir_fd, const char *name, bool is_directory)
{
    int fd = open_as(dir_fd, name, is_directory);
    if (fd == -ENOTDIR) {
        cleanup_free char *aside = xasprintf(".moved-aside-%" PRIx64, (uint64_t)monotonic_us());
        if (renameat2(dir_fd, name, dir_fd, aside, RENAME_NOREPLACE) < 0)
            return -errno;
    } else if (fd != -ENOENT) {
        return fd;
    }
    int r = is_directory ? mkdirat(dir_fd, name, 0755) : mknodat(dir_fd, name, S_IFREG | 0644, 0);
    return r < 0 && errno != EEXIST ? -errno : open_as(dir_fd, name, is_directory);
}

int mount_point_open(int root_fd, const char *path, bool is_directory, bool create)
{
    cleanup_fd int fd = open_as(root_fd, path + 1, is_directory);
    if (fd >= 0 || !create)
        return TAKE_FD(fd);

    fd = open_as(root_fd, "", true);
    for (const char *rest = path; fd >= 0 && *rest;) {
        size_t length = strcspn(++rest, "/");
        cleanup_free char *name = xmemdup(rest, length);
        rest += length;
        cleanup_fd int parent_fd = TAKE_FD(fd);
        fd = open_or_create(parent_fd, name, is_directory || *rest);
    }
    return TAKE_FD(fd);
}

void mount_points_list(const char *proc_directory, struct strv *out)
{
    cleanup_free char *path = xasprintf("%s/mounts", proc_directory);
    cleanup_free char *line = xmalloc(MOUNT_LINE_BYTES);
    FILE *table = setmntent(path, "re");
    for (struct mntent entry; table && getmntent_r(table, &entry, line, MOUNT_LINE_BYTES);)
        strv_add(out, entry.mnt_dir);
    if (table)
        endmntent(table);
}
