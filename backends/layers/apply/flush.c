#include "backends/layers/apply/flush.h"

#include <fcntl.h>

#include "backends/sys/beneath.h"
#include "backends/sys/file.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"

#define FEW_PATHS 48

void flush_add(struct flush *flush, const char *path)
{
    flush->whole |= flush->paths.count == FEW_PATHS;
    if (!flush->whole && !strv_contains(&flush->paths, path))
        strv_add(&flush->paths, path);
}

void flush_add_parent(struct flush *flush, const char *path)
{
    cleanup_free char *parent = flush->whole ? NULL : xmemdup(path, path_parent_length(path));
    if (parent)
        flush_add(flush, parent);
}

int flush_run(struct flush *flush)
{
    int r = 0;
    STRV_EACH (path, &flush->paths) {
        cleanup_fd int fd = flush->whole || r < 0 ? -ENOENT : open_beneath(flush->root_fd, path, O_RDONLY, 0);
        flush->whole |= fd == -EACCES;
        if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL)
            r = -errno;
    }
    if (r == 0 && flush->whole) {
        cleanup_fd int fd = open_beneath(flush->root_fd, "", O_RDONLY | O_DIRECTORY, 0);
        r = fd < 0 ? fd : file_system_sync(fd);
    }
    strv_free(&flush->paths);
    flush->whole = false;
    return r;
}
