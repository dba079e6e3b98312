#include "backends/confine/memory_files.h"

#include <inttypes.h>
#include <sys/mount.h>
#include <unistd.h>

#include "protocol/base/alloc.h"

#define MEMORY_SHARE 4

int64_t memory_files_limit(const struct resource_limits *limits)
{
    int64_t page_bytes = sysconf(_SC_PAGESIZE);
    int64_t pages = sysconf(_SC_PHYS_PAGES) / MEMORY_SHARE;
    if (limits->layer_bytes != NO_LIMIT)
        pages = MIN(pages, limits->layer_bytes / page_bytes);
    if (limits->memory_bytes != NO_LIMIT)
        pages = MIN(pages, limits->memory_bytes / page_bytes);
    /* To tmpfs, a size of 0 is no limit. */
    return MAX(pages, 1) * page_bytes;
}

int tmpfs_limit(int dir_fd, const char *path, int64_t bytes)
{
    cleanup_free char *size = xasprintf("%" PRId64, bytes);
    cleanup_free char *inodes = xasprintf("%" PRId64, tmpfs_inodes_for(bytes));
    cleanup_fd int context = fspick(dir_fd, path, FSPICK_CLOEXEC | FSPICK_SYMLINK_NOFOLLOW | FSPICK_EMPTY_PATH);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "size", size, 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_STRING, "nr_inodes", inodes, 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) < 0)
        return -errno;
    return 0;
}

bool tmpfs_is_full(const struct statvfs *status)
{
    return (status->f_blocks > 0 && status->f_bavail == 0) || (status->f_files > 0 && status->f_favail == 0);
}

bool memory_files_are_full(const struct resource_limits *limits)
{
    static const char *const paths[] = {"/dev/shm", "/run"};
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        /* One of another size is the host's, which a grant or a weaker backend shows. */
        struct statvfs status;
        if (statvfs(paths[i], &status) == 0 && tmpfs_is_full(&status) &&
            (int64_t)(status.f_blocks * status.f_frsize) == memory_files_limit(limits))
            return true;
    }
    return false;
}
