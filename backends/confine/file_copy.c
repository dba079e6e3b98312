#include "backends/confine/file_copy.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define FNV_PRIME UINT64_C(0x100000001b3)

uint64_t name_hash(uint64_t seed, const char *text)
{
    for (; *text; text++)
        seed = (seed ^ (unsigned char)*text) * FNV_PRIME;
    return seed;
}

bool file_copy_is_writable(const struct view *view, const struct view_entry *entry)
{
    const struct view_entry *under =
        entry->content && entry->reason != REASON_SSH ? view_find_under(view, entry) : NULL;
    return under && path_is_within(entry->path, view_home(view)->path) &&
           (under->access == VIEW_BORROWED || under->reason == REASON_HOME ||
            (under->access == VIEW_ABSENT && string_equal(under->path, entry->path)));
}

int file_copy_write(const struct view_entry *entry, int dir_fd, const char *name)
{
    mode_t mode = entry->access == VIEW_READ ? 0644 : 0600;
    cleanup_fd int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    int r = fd < 0 ? -errno : write_all(fd, entry->content, strlen(entry->content));
    if (fd >= 0 && r < 0)
        unlinkat(dir_fd, name, 0);
    return MIN(r, 0);
}

int file_copy_keep(const struct view_entry *entry, const char *directory, char **ret_path)
{
    cleanup_free char *copies = path_join(directory, FILE_COPIES_DIRECTORY);
    mkdir(copies, 0700);
    cleanup_fd int dir_fd = open(copies, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    cleanup_free char *name = xasprintf("%016" PRIx64, name_hash(name_hash(0, entry->path), entry->content));
    int r = dir_fd < 0 ? -errno : file_copy_write(entry, dir_fd, name);
    if (r < 0 && r != -EEXIST)
        return r;
    *ret_path = path_join(copies, name);
    return 0;
}
