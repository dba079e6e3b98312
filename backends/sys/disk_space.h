/* The room on the state's disk, and the part of it that runs must leave free. */
#pragma once

#include <stdint.h>

struct disk_space {
    int64_t free_bytes;
    int64_t reserve_bytes;
};

/* `configured_reserve` is the setting disk_reserve, with -1 for "auto". Both are 0 if the disk does not tell. */
struct disk_space disk_space_read(int fd, int64_t configured_reserve);
