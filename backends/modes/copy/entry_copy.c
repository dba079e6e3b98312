/* Copies one entry of a directory, on any thread. The source is in use meanwhile: entries may come and go. */
#include <fcntl.h>
#include <limits.h>
#include <search.h>

#include "backends/modes/copy/copier.h"
#include "backends/modes/copy/file_copy.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define PERMISSION_BITS 07777

struct first_name {
    dev_t device;
    ino_t inode;
    char *path;
};

static int compare_inodes(const void *left, const void *right)
{
    const struct first_name *a = left;
    const struct first_name *b = right;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return a->inode < b->inode ? -1 : a->inode > b->inode;
}

void entry_links_free(struct copier *copier)
{
    while (copier->links) {
        struct first_name *first = *(struct first_name **)copier->links;
        tdelete(first, &copier->links, compare_inodes);
        free(first->path);
        free(first);
    }
}

static int skip(struct copier *copier, const char *path)
{
    pthread_mutex_lock(&copier->lock);
    if (copier->options->skipped)
        strv_add(copier->options->skipped, path);
    pthread_mutex_unlock(&copier->lock);
    return 0;
}

int entry_give_up(struct copier *copier, const char *path, int code, struct error *err)
{
    if (code == -ENOENT)
        return 0;
    if (code == -EACCES || code == -EPERM)
        return skip(copier, path);
    return error_set(err, code, "cannot read %s", path);
}

/* The copy belongs to the caller, so set-id bits on a file would lend out the caller's rights. */
int entry_set_attributes(int fd, const struct stat *original)
{
    mode_t mode = original->st_mode & PERMISSION_BITS;
    if (!S_ISDIR(original->st_mode))
        mode &= ~(mode_t)(S_ISUID | S_ISGID);
    const struct timespec times[] = {original->st_atim, original->st_mtim};
    return fchmod(fd, mode) < 0 || futimens(fd, times) < 0 ? -errno : 0;
}

static int create_file(const struct directory *directory, const char *name, int *ret_fd)
{
    *ret_fd = openat(directory->to_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return *ret_fd < 0 ? -errno : 0;
}

/* Leaves `ret_fd` alone if the name became a link to a file that another thread is filling or has filled. */
static int create_or_link(struct copier *copier, const struct directory *directory, const char *name, const char *path,
                          const struct stat *status, int *ret_fd)
{
    struct first_name key = {.device = status->st_dev, .inode = status->st_ino};
    int r = 0;
    pthread_mutex_lock(&copier->lock);
    struct first_name **known = tfind(&key, &copier->links, compare_inodes);
    /* Where a link cannot be made, a second copy will do. */
    if (!known || linkat(copier->to_root, (*known)->path, directory->to_fd, name, 0) < 0)
        r = create_file(directory, name, ret_fd);
    if (!known && r >= 0) {
        struct first_name *first = xmalloc(sizeof(*first));
        *first = (struct first_name){.device = key.device, .inode = key.inode, .path = xstrdup(path)};
        if (!tsearch(first, &copier->links, compare_inodes))
            out_of_memory();
    }
    pthread_mutex_unlock(&copier->lock);
    return r;
}

static int copy_file(struct copier *copier, const struct directory *directory, const char *name, const char *path,
                     struct error *err)
{
    cleanup_fd int from = openat(directory->from_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (from < 0 || fstat(from, &status) < 0)
        return entry_give_up(copier, path, -errno, err);
    if (!S_ISREG(status.st_mode))
        return skip(copier, path);

    cleanup_fd int to = -1;
    int r = status.st_nlink > 1 ? create_or_link(copier, directory, name, path, &status, &to)
                                : create_file(directory, name, &to);
    if (r >= 0 && to >= 0)
        r = file_copy_content(from, to, &status, &copier->stop);
    if (r >= 0 && to >= 0)
        r = entry_set_attributes(to, &status);
    return r < 0 ? error_set(err, r, "cannot copy %s", path) : 0;
}

static int copy_symlink(const struct directory *directory, const char *name)
{
    char target[PATH_MAX + 1];
    ssize_t size = readlinkat(directory->from_fd, name, target, PATH_MAX);
    if (size < 0)
        return -errno;
    target[size] = '\0';
    return symlinkat(target, directory->to_fd, name) < 0 ? -errno : 0;
}

static int copy_fifo(const struct directory *directory, const char *name, const struct stat *status)
{
    if (mkfifoat(directory->to_fd, name, 0600) < 0)
        return -errno;
    return fchmodat(directory->to_fd, name, status->st_mode & PERMISSION_BITS, 0) < 0 ? -errno : 0;
}

static int copy_contentless(const struct directory *directory, const char *name, const char *path,
                            const struct stat *status, struct error *err)
{
    const struct timespec times[] = {status->st_atim, status->st_mtim};
    int r = S_ISLNK(status->st_mode) ? copy_symlink(directory, name) : copy_fifo(directory, name, status);
    if (r >= 0 && utimensat(directory->to_fd, name, times, AT_SYMLINK_NOFOLLOW) < 0)
        r = -errno;
    return r >= 0 || r == -ENOENT ? 0 : error_set(err, r, "cannot copy %s", path);
}

int entry_copy(struct copier *copier, const struct directory *directory, const char *name, struct error *err)
{
    cleanup_free char *path = xasprintf("%s%s", directory->path, name);
    const struct mask *mask = copier->options->masks ? mask_set_find(copier->options->masks, path) : NULL;
    if (mask && mask->mode == MASK_HIDE)
        return 0;
    if (mask && mask->mode != MASK_READONLY)
        return MIN(mask_stand_in_create(mask, copier->from_root, directory->to_fd, name, err), 0);

    atomic_fetch_add(&copier->entries, 1);
    struct stat status;
    if (fstatat(directory->from_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return entry_give_up(copier, path, -errno, err);
    if (S_ISREG(status.st_mode))
        return copy_file(copier, directory, name, path, err);
    if (S_ISLNK(status.st_mode) || S_ISFIFO(status.st_mode))
        return copy_contentless(directory, name, path, &status, err);
    if (S_ISDIR(status.st_mode))
        return 1;
    /* A socket means nothing without the process that listens on it. */
    return S_ISSOCK(status.st_mode) ? 0 : skip(copier, path);
}
