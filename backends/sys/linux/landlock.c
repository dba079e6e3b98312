#include "backends/sys/linux/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "protocol/base/alloc.h"
#include "protocol/base/test_hook.h"

#define FILE_RIGHTS \
    (LANDLOCK_FS_EXECUTE | LANDLOCK_FS_WRITE_FILE | LANDLOCK_FS_READ_FILE | LANDLOCK_FS_TRUNCATE | \
     LANDLOCK_FS_IOCTL_DEV | LANDLOCK_FS_RESOLVE_UNIX)

/* An older kernel takes the longer structure as long as the members that it does not know are zero. */
struct ruleset_attributes {
    uint64_t handled_fs;
    uint64_t handled_net;
    uint64_t scoped;
};

static uint64_t known_rights; /* to files; they depend on the kernel alone, and the first ruleset finds them */

int landlock_abi(void)
{
    if (test_hook("NO_LANDLOCK"))
        return 0;
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    const char *cap = test_hook("LANDLOCK_ABI");
    if (cap)
        abi = MIN(abi, strtol(cap, NULL, 10));
    return (int)MAX(abi, 0);
}

int landlock_open(uint64_t tcp, uint64_t scopes)
{
    int abi = landlock_abi();
    if (abi == 0)
        return -EOPNOTSUPP;
    known_rights = (LANDLOCK_FS_REFER - 1) | (abi >= 2 ? LANDLOCK_FS_REFER : 0) |
                   (abi >= 3 ? LANDLOCK_FS_TRUNCATE : 0) | (abi >= 5 ? LANDLOCK_FS_IOCTL_DEV : 0) |
                   (abi >= 9 ? LANDLOCK_FS_RESOLVE_UNIX : 0);
    struct ruleset_attributes attributes = {known_rights, abi >= 4 ? tcp : 0, abi >= 6 ? scopes : 0};
    return (int)or_errno(syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0));
}

int landlock_open_scopes(uint64_t scopes)
{
    if (landlock_abi() < LANDLOCK_ABI_SCOPES)
        return -EOPNOTSUPP;
    struct ruleset_attributes attributes = {0, 0, scopes};
    return (int)or_errno(syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0));
}

int landlock_allow_fd(int ruleset, int fd, uint64_t rights)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    struct landlock_path_beneath_attr rule = {
        .allowed_access = rights & known_rights & (S_ISDIR(status.st_mode) ? UINT64_MAX : FILE_RIGHTS),
        .parent_fd = fd,
    };
    if (rule.allowed_access == 0)
        return 0;
    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0 ? -errno : 0;
}

int landlock_allow_path(int ruleset, const char *path, uint64_t rights)
{
    cleanup_fd int fd = open(path, O_PATH | O_CLOEXEC);
    return fd < 0 ? -errno : landlock_allow_fd(ruleset, fd, rights);
}

int landlock_enforce(int ruleset)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return -errno;
    return 0;
}

/* Landlock has no call that tells. But it refuses a block device, with EACCES, before the kernel misses CAP_MKNOD and
 * says EPERM, so the attempt creates nothing either way. */
bool landlock_is_active(const char *directory)
{
    if (access(directory, W_OK | X_OK) < 0)
        return false;
    cleanup_free char *path = xasprintf("%s/.sandboxd-landlock-check", directory);
    if (mknod(path, S_IFBLK, makedev(0, 0)) < 0)
        return errno == EACCES;
    (void)unlink(path);
    return false;
}
