#include "backends/layers/fs/node.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <xxhash.h>

#include "backends/git/index.h"
#include "backends/layers/fs/files.h"
#include "backends/sys/beneath.h"
#include "backends/sys/file.h"

#define BLOCK_BYTES (64L * 1024)
#define REPORT_BYTES (16L * 1024 * 1024)
#define SMALLEST_HOLE_BYTES 4096
#define LONGEST_TICK_NS (20 * NS_PER_MS)

static int64_t time_to_ns(struct timespec time)
{
    const int64_t limit = INT64_MAX / NS_PER_SECOND - 1;
    return MAX(-limit, MIN(limit, time.tv_sec)) * NS_PER_SECOND + time.tv_nsec;
}

static struct digest digest_seeded(const void *data, size_t size, uint64_t seed)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(data, size, seed);
    return (struct digest){.low = hash.low64, .high = hash.high64};
}

struct digest digest_of(const void *data, size_t size)
{
    return digest_seeded(data, size, 0);
}

struct node node_from_stat(const struct stat *status)
{
    struct node node = {
        .mode = status->st_mode,
        .mtime_ns = time_to_ns(status->st_mtim),
        .ctime_ns = time_to_ns(status->st_ctim),
        .inode = status->st_ino,
    };
    if (!node_has_content(&node))
        return node;

    node.size = status->st_size;
    if (S_ISREG(node.mode) && status->st_nlink > 1)
        node.flags |= NODE_LINKED;
    /* No nanoseconds suggests a file system that counts in seconds, or in pairs of them. */
    if (node.ctime_ns > realtime_ns() - (status->st_ctim.tv_nsec ? LONGEST_TICK_NS : 2 * NS_PER_SECOND))
        node.flags |= NODE_RACY;
    return node;
}

int node_stat(int dir_fd, const char *name, struct node *ret)
{
    struct stat status;
    if ((name[0] ? fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) : fstat(dir_fd, &status)) == 0)
        *ret = node_from_stat(&status);
    else if (errno == ENOENT)
        *ret = (struct node){0};
    else
        return -errno;
    return 0;
}

bool node_same_file(const struct node *a, const struct node *b)
{
    return a->mode == b->mode && a->inode == b->inode && a->size == b->size && a->mtime_ns == b->mtime_ns;
}

bool node_same_version(const struct node *a, const struct node *b)
{
    return node_exists(a) && node_same_file(a, b) && a->ctime_ns == b->ctime_ns;
}

bool node_untouched(const struct node *earlier, const struct node *now)
{
    return node_same_file(earlier, now) && earlier->ctime_ns == now->ctime_ns && !(earlier->flags & NODE_RACY);
}

bool node_may_equal(const struct node *a, const struct node *b)
{
    return node_same_type(a, b) && (a->size == b->size || (a->flags | b->flags) & NODE_GIT_INDEX);
}

bool node_same_digest(const struct node *a, const struct node *b)
{
    return a->flags & b->flags & NODE_DIGEST && node_may_equal(a, b) &&
           memcmp(&a->digest, &b->digest, sizeof(a->digest)) == 0;
}

int node_open(int root_fd, const char *path, const struct node *node, bool owned)
{
    int flags = O_NOFOLLOW | (S_ISREG(node->mode) ? O_RDONLY : O_HANDLE);
    cleanup_fd int fd = owned ? open_owned(root_fd, path, flags) : open_beneath(root_fd, path, flags, 0);
    if (fd < 0)
        return fd;
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    return (status.st_mode & S_IFMT) == (node->mode & S_IFMT) ? TAKE_FD(fd) : -ESTALE;
}

static bool is_all_zero(const char *data, size_t size)
{
    return data[0] == 0 && memcmp(data, data + 1, size - 1) == 0;
}

/* A file's digest is the sum over its blocks that are not all zero, so it is the same with holes and without. */
static void digest_add_block(struct digest *sum, const char *data, size_t size, int64_t offset)
{
    if (is_all_zero(data, size))
        return;
    struct digest block = digest_seeded(data, size, (uint64_t)offset);
    sum->low += block.low;
    sum->high += block.high;
}

static int pwrite_all(int fd, const char *data, size_t size, int64_t offset)
{
    return lseek(fd, offset, SEEK_SET) < 0 ? -errno : write_all(fd, data, size);
}

/* Writes the parts of a block that are not holes in the original. */
static int write_block_data(int from_fd, int to_fd, const char *block, int64_t offset, int64_t end)
{
    for (int64_t at = offset; at < end;) {
        int64_t start = lseek(from_fd, at, SEEK_DATA);
        if (start < 0)
            return errno == ENXIO ? 0 : -errno;
        if (start >= end)
            break;
        int64_t hole = lseek(from_fd, start, SEEK_HOLE);
        at = hole > start ? MIN(hole, end) : end;
        int r = pwrite_all(to_fd, block + (start - offset), (size_t)(at - start), start);
        if (r < 0)
            return r;
    }
    return 0;
}

int content_transfer(int from_fd, int64_t size, int to_fd, const struct progress *progress, struct digest *ret)
{
    char block[BLOCK_BYTES];
    struct digest sum = {0};
    int64_t reported = 0;
    int64_t first_hole = size > SMALLEST_HOLE_BYTES ? lseek(from_fd, 0, SEEK_HOLE) : -1;
    bool sparse = first_hole >= 0 && first_hole < size;

    for (int64_t offset = 0; offset < size; offset += BLOCK_BYTES) {
        if (sparse) {
            int64_t data = lseek(from_fd, offset, SEEK_DATA);
            if (data < 0 && errno != ENXIO)
                return -errno;
            if (data < 0 || data >= size)
                break;
            offset = data - data % BLOCK_BYTES;
        }
        size_t length = (size_t)MIN(BLOCK_BYTES, size - offset);
        int r = pread_exact(from_fd, block, length, offset);
        if (r == 0 && to_fd >= 0)
            r = sparse ? write_block_data(from_fd, to_fd, block, offset, offset + (int64_t)length)
                       : write_all(to_fd, block, length);
        if (r == 0 && offset - reported >= REPORT_BYTES) {
            reported = offset;
            r = progress_report(progress, "copying", offset, size, NULL);
        }
        if (r < 0)
            return r;
        if (ret)
            digest_add_block(&sum, block, length, offset);
    }
    if (sparse && to_fd >= 0 && ftruncate(to_fd, size) < 0)
        return -errno;
    if (ret)
        *ret = sum;
    return 0;
}

int node_digest(int fd, struct node *node)
{
    cleanup_buffer struct buffer content = {0};
    bool reads_whole = S_ISLNK(node->mode) || (node->flags & NODE_GIT_INDEX && node->size <= LIMIT_GIT_INDEX_BYTES);
    int r = reads_whole ? node_read(fd, node, LIMIT_GIT_INDEX_BYTES, &content)
                        : content_transfer(fd, node->size, -1, NULL, &node->digest);
    if (r == 0 && reads_whole)
        node_digest_content(node, &content);
    node->flags |= r == 0 ? NODE_DIGEST : 0;
    return r;
}

int node_digest_at(int root_fd, const char *path, struct node *node, bool owned)
{
    if (node->flags & NODE_DIGEST || !node_has_content(node))
        return 0;
    if (node->size == 0 && S_ISREG(node->mode)) {
        node_digest_content(node, &(struct buffer){0});
        return 0;
    }
    cleanup_fd int fd = node_open(root_fd, path, node, owned);
    return fd < 0 ? fd : node_digest(fd, node);
}

/* What is staged in a git index, without what git only caches there. False for one that is split, or damaged. */
static bool digest_git_index(struct node *node, const struct buffer *content)
{
    cleanup_index_file struct index_file index = {0};
    cleanup_buffer struct buffer staged = {0};
    if (index_parse(content, 0, NULL, &index) < 0)
        return false;
    index_describe(&index, &staged);
    node->digest = digest_of(buffer_string(&staged), staged.size);
    return true;
}

void node_digest_content(struct node *node, const struct buffer *content)
{
    node->flags |= NODE_DIGEST;
    if (node->flags & NODE_GIT_INDEX && digest_git_index(node, content))
        return;
    node->digest = S_ISLNK(node->mode) ? digest_of(buffer_string(content), content->size) : (struct digest){0};
    for (size_t at = 0; !S_ISLNK(node->mode) && at < content->size; at += BLOCK_BYTES)
        digest_add_block(&node->digest, content->data + at, MIN((size_t)BLOCK_BYTES, content->size - at), (int64_t)at);
}

int node_read(int fd, const struct node *node, size_t limit, struct buffer *out)
{
    if ((uint64_t)node->size > limit)
        return -EFBIG;
    if (S_ISLNK(node->mode)) {
        ssize_t length = link_read(fd, buffer_reserve(out, PATH_MAX), PATH_MAX);
        if (length < 0)
            return (int)length;
        buffer_commit(out, (size_t)length);
        return 0;
    }
    int r = pread_exact(fd, buffer_reserve(out, (size_t)node->size), (size_t)node->size, 0);
    buffer_commit(out, r < 0 ? 0 : (size_t)node->size);
    return r;
}

struct times {
    struct timespec both[2];
};

static struct times times_of(const struct node *node)
{
    int64_t rest = (node->mtime_ns % NS_PER_SECOND + NS_PER_SECOND) % NS_PER_SECOND;
    return (struct times){
        {{.tv_nsec = UTIME_OMIT}, {.tv_sec = (node->mtime_ns - rest) / NS_PER_SECOND, .tv_nsec = rest}}};
}

static int create_file(int dir_fd, const char *name)
{
    return or_errno(openat(dir_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
}

static int finish_file(int fd, const struct node *node, const struct file_access *access, struct digest digest,
                       struct node *ret)
{
    mode_t mode = node->mode;
    int r = file_access_give(fd, access, &mode) ?: or_errno(futimens(fd, times_of(node).both));
    if (r == 0 && ret)
        r = node_stat(fd, "", ret);
    if (r < 0 || !ret)
        return r;
    ret->digest = digest;
    ret->flags |= NODE_DIGEST | (node->flags & NODE_GIT_INDEX);
    return node->flags & NODE_GIT_INDEX ? node_digest(fd, ret) : 0;
}

static int copy_file(int from_fd, const struct node *node, const struct file_access *access, int dir_fd,
                     const char *name, struct node *ret)
{
    cleanup_fd int fd = create_file(dir_fd, name);
    if (fd < 0)
        return fd;
    struct digest digest = {0};
    bool cloned = node->size > BLOCK_BYTES && file_clone(from_fd, fd) == 0;
    int r = cloned && !ret ? 0 : content_transfer(from_fd, node->size, cloned ? -1 : fd, NULL, ret ? &digest : NULL);
    return r < 0 ? r : finish_file(fd, node, access, digest, ret);
}

/* `target` is that of a link. */
static int create_other(const struct buffer *target, const struct node *node, int dir_fd, const char *name,
                        struct node *ret)
{
    int r = S_ISDIR(node->mode)   ? mkdirat(dir_fd, name, 0700)
            : S_ISLNK(node->mode) ? symlinkat(buffer_string(target), dir_fd, name)
                                  : mknodat(dir_fd, name, node->mode, 0);
    if (r < 0 || (!S_ISDIR(node->mode) && utimensat(dir_fd, name, times_of(node).both, AT_SYMLINK_NOFOLLOW) < 0))
        return -errno;
    return ret ? node_stat(dir_fd, name, ret) ?: node_digest_at(dir_fd, name, ret, false) : 0;
}

int node_copy_as(int from_fd, const struct node *node, const struct file_access *access, int dir_fd, const char *name,
                 struct node *ret)
{
    if (S_ISREG(node->mode))
        return copy_file(from_fd, node, access, dir_fd, name, ret);
    cleanup_buffer struct buffer target = {0};
    int r = S_ISLNK(node->mode) ? node_read(from_fd, node, PATH_MAX, &target) : 0;
    return r < 0 ? r : create_other(&target, node, dir_fd, name, ret);
}

int node_copy(int from_fd, const struct node *node, int dir_fd, const char *name, struct node *ret)
{
    cleanup_file_access struct file_access access = {.is_whole = true};
    int r = S_ISREG(node->mode) ? file_access_read_outline(from_fd, false, &access) : 0;
    return r < 0 ? r : node_copy_as(from_fd, node, &access, dir_fd, name, ret);
}

int node_write_as(const struct buffer *content, const struct node *node, const struct file_access *access, int dir_fd,
                  const char *name, struct node *ret)
{
    if (!S_ISREG(node->mode))
        return create_other(content, node, dir_fd, name, ret);
    cleanup_fd int fd = create_file(dir_fd, name);
    if (fd < 0)
        return fd;
    struct node written = {0};
    node_digest_content(&written, content);
    int r = write_all(fd, buffer_string(content), content->size);
    return r < 0 ? r : finish_file(fd, node, access, written.digest, ret);
}

int node_write(const struct buffer *content, const struct node *node, int dir_fd, const char *name, struct node *ret)
{
    return node_write_as(content, node, &(struct file_access){0}, dir_fd, name, ret);
}

int node_prepare_directory(int dir_fd, const char *name, const struct file_access *access, mode_t *mode)
{
    cleanup_fd int fd = open_beneath(dir_fd, name, O_RDONLY | O_DIRECTORY, 0);
    mode_t given = *mode | S_IRWXU;
    int r = fd < 0 ? fd : file_access_give(fd, access, &given);
    *mode &= given;
    return r;
}

int node_finish_directory(int root_fd, const char *path, const struct node *node)
{
    cleanup_fd int fd = open_owned(root_fd, path, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return fd;
    return futimens(fd, times_of(node).both) < 0 || fchmod(fd, node->mode & 07777) < 0 ? -errno : 0;
}

bool content_is_same(const struct node *known, int root_fd, const char *path, struct node *now, bool owned)
{
    if (!node_may_equal(known, now))
        return false;
    if (!node_has_content(known) || node_untouched(known, now))
        return true;
    if (!(known->flags & NODE_DIGEST))
        return node_same_file(known, now);
    now->flags |= known->flags & NODE_GIT_INDEX;
    return node_digest_at(root_fd, path, now, owned) == 0 && node_same_digest(known, now);
}
