#include "backends/sys/listing.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "protocol/base/text.h"

int directory_each(int fd, int (*visit)(void *context, const struct listed_entry *entry), void *context)
{
    _Alignas(struct dirent64) char records[32 * 1024];
    ssize_t size;
    while ((size = getdents64(fd, records, sizeof(records))) > 0) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *record = (const void *)(records + at);
            at += record->d_reclen;
            if (string_equal(record->d_name, ".") || string_equal(record->d_name, ".."))
                continue;
            int r = visit(context, &(struct listed_entry){record->d_name, record->d_ino, record->d_type});
            if (r < 0)
                return r;
        }
    }
    /* One that was removed meanwhile is empty. */
    return size < 0 && errno != ENOENT ? -errno : 0;
}

int listed_entry_type(int fd, const struct listed_entry *entry)
{
    if (entry->type != DT_UNKNOWN)
        return DTTOIF(entry->type);
    struct stat status;
    if (fstatat(fd, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;
    return (int)(status.st_mode & S_IFMT);
}

static int add_name(void *names, const struct listed_entry *entry)
{
    strv_add(names, entry->name);
    return 0;
}

int directory_read(int fd, struct strv *out)
{
    return directory_each(fd, add_name, out);
}

int directory_names(int dir_fd, const char *path, struct strv *out)
{
    cleanup_fd int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : directory_read(fd, out);
}
