#include "backends/sys/disk_space.h"

#include <sys/statvfs.h>

#include "protocol/base/cleanup.h"

/* The automatic reserve is a twentieth of the disk, but no more than this. */
#define LARGEST_AUTOMATIC_RESERVE (256L * 1024 * 1024)

struct disk_space disk_space_read(int fd, int64_t configured_reserve)
{
    struct statvfs disk;
    if (fstatvfs(fd, &disk) < 0 || disk.f_blocks == 0)
        return (struct disk_space){0};

    int64_t automatic = MIN((int64_t)(disk.f_blocks * disk.f_frsize / 20), LARGEST_AUTOMATIC_RESERVE);
    return (struct disk_space){
        .free_bytes = (int64_t)(disk.f_bavail * disk.f_frsize),
        .reserve_bytes = configured_reserve < 0 ? automatic : configured_reserve,
    };
}
