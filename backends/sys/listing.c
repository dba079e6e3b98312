#include "backends/sys/listing.h"

#include <fcntl.h>

#include "protocol/base/text.h"

int directory_names(int dir_fd, const char *path, struct strv *out)
{
    int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cleanup_dir DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        fd_close(&fd);
        return -errno;
    }
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry)
            return -errno;
        if (!string_equal(entry->d_name, ".") && !string_equal(entry->d_name, ".."))
            strv_add(out, entry->d_name);
    }
}
