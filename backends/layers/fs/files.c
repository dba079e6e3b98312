#include "backends/layers/fs/files.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#include "backends/sys/beneath.h"
#include "backends/sys/file.h"
#include "backends/sys/listing.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

int pread_exact(int fd, void *data, size_t size, int64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)data + done, size - done, offset + (int64_t)done);
        if (got == 0)
            return -ESTALE;
        if (got < 0 && errno != EINTR)
            return -errno;
        done += (size_t)MAX(got, 0);
    }
    return 0;
}

int file_replace(int dir_fd, const char *name, const struct buffer *content, bool durable)
{
    cleanup_free char *temporary = xasprintf("%s.new", name);
    cleanup_fd int fd = openat(dir_fd, temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int r = write_all(fd, buffer_string(content), content->size);
    if (r == 0 && ((durable && fsync(fd) < 0) || renameat(dir_fd, temporary, dir_fd, name) < 0))
        r = -errno;
    if (r < 0)
        unlinkat(dir_fd, temporary, 0);
    return r == 0 && durable && fsync(dir_fd) < 0 ? -errno : r;
}

int directory_ensure(int dir_fd, const char *name)
{
    int fd = open_beneath(dir_fd, name, O_RDONLY | O_DIRECTORY, 0);
    if (fd != -ENOENT)
        return fd;
    if (mkdirat(dir_fd, name, 0700) < 0 && errno != EEXIST)
        return -errno;
    return open_beneath(dir_fd, name, O_RDONLY | O_DIRECTORY, 0);
}

int directory_list(int root_fd, const char *path, struct strv *names)
{
    cleanup_fd int fd = open_beneath(root_fd, path, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    return directory_read(fd, names);
}

int parents_ensure(int root_fd, const char *path, mode_t mode)
{
    cleanup_free char *copy = xstrdup(path);
    cleanup_fd int held = -1;
    for (char *name = copy, *slash; (slash = strchr(name, '/')); name = slash + 1) {
        *slash = '\0';
        if (mkdirat(root_fd, name, mode) < 0 && errno != EEXIST)
            return -errno;
        int next = open_beneath(root_fd, name, O_HANDLE | O_DIRECTORY, 0);
        if (next < 0)
            return next;
        fd_close(&held);
        root_fd = held = next;
    }
    return 0;
}

int fd_chmod(int fd, mode_t mode)
{
    return chmod(fd_path(fd).text, mode & 07777) < 0 ? -errno : 0;
}

/* Opens `name` in the directory `fd`, or with NULL reopens `fd`, while its owner has the permission `needed`. */
static int open_lifted(int fd, mode_t needed, const char *name, int flags)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    bool lifted = (status.st_mode & needed) != needed && fd_chmod(fd, status.st_mode | needed) == 0;
    int r = name ? open_beneath(fd, name, flags, 0)
                 : open(fd_path(fd).text, (flags & ~O_NOFOLLOW) | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (r < 0 && !name)
        r = -errno;
    if (lifted)
        (void)fd_chmod(fd, status.st_mode);
    return r;
}

static int open_step_by_step(int root_fd, const char *path, int flags)
{
    cleanup_free char *copy = xstrdup(path);
    cleanup_fd int held = -1;
    char *rest = NULL;
    for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        int next = open_lifted(root_fd, S_IXUSR, name, O_HANDLE | O_NOFOLLOW);
        if (next < 0)
            return next;
        fd_close(&held);
        root_fd = held = next;
    }
    return flags & O_HANDLE && held >= 0 ? TAKE_FD(held) : open_lifted(root_fd, S_IRUSR, NULL, flags);
}

int open_owned(int root_fd, const char *path, int flags)
{
    /* Forks share layers, and one thread must not take another's lifted mode for the real one. */
    static pthread_mutex_t lifting = PTHREAD_MUTEX_INITIALIZER;

    int fd = open_beneath(root_fd, path, flags, 0);
    if (fd != -EACCES)
        return fd;
    HOLD(&lifting);
    return open_step_by_step(root_fd, path, flags);
}

int file_link(int root_fd, const char *path, bool owned, int dir_fd, const char *name)
{
    const int flags = O_HANDLE | O_NOFOLLOW;
    cleanup_fd int fd = owned ? open_owned(root_fd, path, flags) : open_beneath(root_fd, path, flags, 0);
    return fd < 0 ? fd : or_errno(linkat(AT_FDCWD, fd_path(fd).text, dir_fd, name, AT_SYMLINK_FOLLOW));
}

bool means_absent(int code)
{
    return code == -ENOENT || code == -ENOTDIR || code == -ELOOP;
}

int stat_beneath(int root_fd, const char *path, struct node *ret)
{
    cleanup_cursor struct cursor cursor = CURSOR_AT(root_fd);
    return cursor_stat(&cursor, path, ret);
}

struct node node_at(int root_fd, const char *path)
{
    struct node node = {0};
    (void)stat_beneath(root_fd, path, &node);
    return node;
}

int owned_stat(int root_fd, const char *path, struct node *ret)
{
    cleanup_fd int fd = open_owned(root_fd, path, O_HANDLE | O_NOFOLLOW);
    if (fd >= 0)
        return node_stat(fd, "", ret);
    if (!means_absent(fd))
        return fd;
    *ret = (struct node){0};
    return 0;
}

bool file_has_writers(int root_fd, const char *path)
{
    cleanup_fd int fd = open_owned(root_fd, path, O_RDONLY | O_NOFOLLOW);
    return fd < 0 ? !means_absent(fd) : fd_has_writers(fd);
}

int cursor_parent(struct cursor *cursor, const char *path)
{
    size_t length = path_parent_length(path);
    if (cursor->valid && cursor->directory.size == length &&
        memcmp(buffer_string(&cursor->directory), path, length) == 0)
        return cursor->fd;
    fd_close(&cursor->fd);
    buffer_truncate(&cursor->directory, 0);
    buffer_append(&cursor->directory, path, length);
    cursor->fd = open_beneath(cursor->root_fd, buffer_string(&cursor->directory), O_HANDLE | O_DIRECTORY, 0);
    cursor->valid = true;
    return cursor->fd;
}

int cursor_ensure_parent(struct cursor *cursor, const char *path, mode_t mode)
{
    if (cursor_parent(cursor, path) >= 0)
        return cursor->fd;
    cursor->valid = false;
    int r = parents_ensure(cursor->root_fd, path, mode);
    return r < 0 ? r : cursor_parent(cursor, path);
}

int cursor_stat(struct cursor *cursor, const char *path, struct node *ret)
{
    int parent = cursor_parent(cursor, path);
    if (parent >= 0)
        return node_stat(parent, path_name(path), ret);
    if (!means_absent(parent))
        return parent;
    *ret = (struct node){0};
    return 0;
}

int cursor_open(struct cursor *cursor, const char *path, const struct node *node, bool owned)
{
    int parent = cursor_parent(cursor, path);
    /* Noting the access would cost a write for each file read. Only its owner may leave that out. */
    int flags = O_NOFOLLOW | (S_ISREG(node->mode) ? O_RDONLY | O_KEEP_ATIME : O_HANDLE);
    int fd = parent < 0 ? parent : open_beneath(parent, path_name(path), flags, 0);
    return fd == -EACCES || fd == -EPERM ? node_open(cursor->root_fd, path, node, owned) : fd;
}

void cursor_move(struct cursor *cursor, int root_fd)
{
    cursor->valid &= cursor->root_fd == root_fd;
    cursor->root_fd = root_fd;
}

void cursor_close(struct cursor *cursor)
{
    fd_close(&cursor->fd);
    buffer_free(&cursor->directory);
    cursor->valid = false;
}
