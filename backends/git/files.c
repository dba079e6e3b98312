#include "backends/git/files.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "backends/sys/beneath.h"
#include "backends/sys/listing.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

int git_files_read(const struct git_files *files, const char *path, size_t limit, struct buffer *out)
{
    cleanup_fd int fd = files->open(files, path);
    return fd < 0 ? fd : read_all(fd, limit, out);
}

static int open_plain(const struct git_files *files, const char *path)
{
    const struct plain_git_files *plain = (const struct plain_git_files *)files;
    cleanup_free char *whole = path_join(plain->directory, path);
    int fd = open_regular_beneath(plain->root_fd, whole);
    return fd == -EINVAL || fd == -ENOTDIR || fd == -ELOOP ? -ENOENT : fd;
}

struct listing {
    int fd;
    const char *directory;
    struct strv *directories;
    struct strv *files;
};

static int sort_entry(void *context, const struct listed_entry *entry)
{
    struct listing *listing = context;
    strv_take(S_ISDIR(listed_entry_type(listing->fd, entry)) ? listing->directories : listing->files,
              path_join(listing->directory, entry->name));
    return 0;
}

static void list_plain(const struct git_files *files, const char *directory, struct strv *out)
{
    const struct plain_git_files *plain = (const struct plain_git_files *)files;
    cleanup_strv struct strv directories = {0};
    strv_add(&directories, directory);
    for (size_t i = 0; i < directories.count; i++) {
        cleanup_free char *whole = path_join(plain->directory, directories.items[i]);
        cleanup_fd int fd =
            strlen(whole) < PATH_MAX ? open_beneath(plain->root_fd, whole, O_RDONLY | O_DIRECTORY, 0) : -1;
        if (fd >= 0)
            (void)directory_each(fd, sort_entry, &(struct listing){fd, directories.items[i], &directories, out});
    }
}

struct plain_git_files plain_git_files(int root_fd, const char *directory)
{
    return (struct plain_git_files){{open_plain, list_plain}, root_fd, directory};
}

void git_writes_add(struct git_writes *writes, const char *path, struct buffer *content)
{
    struct git_write *write = ARRAY_APPEND(writes, (struct git_write){xstrdup(path), .is_removal = !content});
    if (content) {
        write->content = *content;
        *content = (struct buffer){0};
    }
}

void git_writes_free(struct git_writes *writes)
{
    for (size_t i = 0; i < writes->count; i++) {
        free(writes->items[i].path);
        buffer_free(&writes->items[i].content);
    }
    free(writes->items);
    *writes = (struct git_writes){0};
}
