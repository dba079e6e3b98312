#include "backends/sys/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <mntent.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "backends/sys/fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/strv.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"

#define LIMIT_LOCK_TABLE_BYTES (16L * 1024 * 1024)

int file_clone(int from_fd, int to_fd)
{
    if (test_hook("NO_FAST_COPY"))
        return -EOPNOTSUPP;
    /* File systems refuse in many ways. A real fault will come up again in the plain copy. */
    return ioctl(to_fd, FICLONE, from_fd) < 0 ? -EOPNOTSUPP : 0;
}

ssize_t file_copy_range(int from_fd, int to_fd, off_t offset, size_t size)
{
    if (test_hook("NO_FAST_COPY"))
        return -EOPNOTSUPP;
    off_t to_offset = offset;
    ssize_t copied = TEMP_FAILURE_RETRY(copy_file_range(from_fd, &offset, to_fd, &to_offset, size, 0));
    return copied < 0 ? -EOPNOTSUPP : copied;
}

int file_rename(int dir_fd, const char *from, const char *to, enum rename_kind kind)
{
    static const unsigned flags[] = {[RENAME_TO_FREE_NAME] = RENAME_NOREPLACE, [RENAME_SWAP] = RENAME_EXCHANGE};
    if (kind != RENAME_PLAIN && test_hook("NO_RENAME_FLAGS"))
        return -EOPNOTSUPP;
    int r = or_errno(renameat2(dir_fd, from, dir_fd, to, flags[kind]));
    return kind != RENAME_PLAIN && (r == -EINVAL || r == -ENOSYS) ? -EOPNOTSUPP : r;
}

ssize_t attribute_get(int fd, const char *attribute, void *value, size_t size)
{
    return or_errno(fgetxattr(fd, attribute, value, size));
}

int attribute_set(int fd, const char *attribute, const char *value)
{
    return or_errno(fsetxattr(fd, attribute, value, strlen(value), 0));
}

bool attribute_exists_at(int dir_fd, const char *name, const char *attribute)
{
    cleanup_free char *path = xasprintf("%s/%s", fd_path(dir_fd).text, name);
    return lgetxattr(path, attribute, NULL, 0) >= 0;
}

/* The kernel grants a read lease only on a file that nobody has open for writing. Whoever breaks the lease before it is
 * closed again causes a signal, so that is one which is ignored by default. */
bool fd_has_writers(int fd)
{
    return fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0;
}

/* The lines read "1: FLOCK ADVISORY WRITE 12 fe:01:3456 0 EOF". */
pid_t file_lock_holder(struct buffer *table, const struct stat *status)
{
    if (!table->data)
        (void)read_file_at(AT_FDCWD, "/proc/locks", LIMIT_LOCK_TABLE_BYTES, table);
    cleanup_free char *file =
        xasprintf(" %02x:%02x:%" PRIu64 " ", major(status->st_dev), minor(status->st_dev), (uint64_t)status->st_ino);
    const char *text = buffer_string(table);
    const char *found = strstr(text, file);
    const char *before_pid = found ? memrchr(text, ' ', (size_t)(found - text)) : NULL;
    return before_pid ? MAX((pid_t)strtol(before_pid, NULL, 10), 0) : -1;
}

int file_system_sync(int fd)
{
    return or_errno(syncfs(fd));
}

const char *file_system_unfit_for_overlay(int fd)
{
    static const struct {
        uint32_t magic;
        const char *name;
    } unfit[] = {
        {NFS_SUPER_MAGIC, "NFS"},     {SMB_SUPER_MAGIC, "SMB"},   {CIFS_SUPER_MAGIC, "CIFS"},
        {SMB2_SUPER_MAGIC, "SMB"},    {V9FS_MAGIC, "9p"},         {CEPH_SUPER_MAGIC, "Ceph"},
        {AFS_FS_MAGIC, "AFS"},        {FUSE_SUPER_MAGIC, "FUSE"}, {MSDOS_SUPER_MAGIC, "FAT"},
        {EXFAT_SUPER_MAGIC, "exFAT"},
    };
    struct statfs status;
    if (fstatfs(fd, &status) < 0)
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(unfit); i++)
        if ((uint32_t)status.f_type == unfit[i].magic)
            return unfit[i].name;
    return NULL;
}

bool fd_is_mount_root(int fd)
{
    struct statx status;
    return statx(fd, "", AT_EMPTY_PATH, 0, &status) == 0 && status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

/* The list is read again only when the kernel says that it changed. */
char *mount_point_beneath(const char *path)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static FILE *table;
    static struct strv points;

    HOLD(&lock);
    bool stale = !table || poll(&(struct pollfd){.fd = fileno(table), .events = POLLPRI}, 1, 0) != 0;
    table = table ? table : setmntent("/proc/self/mounts", "re");
    if (stale && table) {
        char line[4 * PATH_MAX];
        struct mntent entry;
        strv_free(&points);
        rewind(table);
        while (getmntent_r(table, &entry, line, sizeof(line)))
            strv_add(&points, entry.mnt_dir);
    }
    char *found = NULL;
    STRV_EACH (point, &points)
        if (!found && path_is_within(point, path) && !string_equal(point, path))
            found = xstrdup(point);
    return found;
}

int mount_table_open(void)
{
    return or_errno(open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC));
}

int file_inode_flags(int fd)
{
    int flags = 0;
    return ioctl(fd, FS_IOC_GETFLAGS, &flags) < 0 ? 0 : flags;
}

bool attributes_remove_all(int fd)
{
    char names[1024];
    ssize_t size = flistxattr(fd, names, sizeof(names));
    for (const char *name = names; size > 0 && name < names + size; name += strlen(name) + 1) {
        bool is_label = string_equal(name, "security.selinux") || string_equal(name, "security.SMACK64");
        if (!is_label && (!string_starts_with(name, "user.") || fremovexattr(fd, name) < 0))
            return false;
    }
    return size >= 0 || errno == EOPNOTSUPP;
}

ssize_t link_read(int handle_fd, char *target, size_t size)
{
    return or_errno(readlinkat(handle_fd, "", target, size));
}

char *device_description_path(const char *node)
{
    struct stat status;
    if (stat(node, &status) < 0)
        return NULL;
    return xasprintf("/sys/dev/%s/%u:%u", S_ISBLK(status.st_mode) ? "block" : "char", major(status.st_rdev),
                     minor(status.st_rdev));
}
