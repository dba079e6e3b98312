/* One walk makes the directories and all that has no content, and lists the files. Threads then copy those. */
#include "backends/modes/copy/tree_copy.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>

#include "backends/layers/fs/files.h"
#include "backends/layers/fs/parallel.h"
#include "backends/sys/file.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#define TICK_MS 20
#define BATCH_FILES 64
#define KERNEL_CHUNK_BYTES (16L * 1024 * 1024) /* small enough that a timeout or a cancel is noticed soon */
#define STAT_BLOCK_BYTES 512
#define PERMISSION_BITS 07777

/* A directory, or the first name of a file that has several. */
struct original {
    struct original *next;
    char *path;
    struct stat status;
};

/* What the threads share. */
struct copy {
    const struct tree_copy_options *options;
    int from_root;
    int to_root;
    struct original *directories; /* each comes before the one that holds it */
    struct strv files;
    atomic_size_t next_file;

    pthread_mutex_t lock; /* for the rest, and for the clock */
    struct strv skipped;
    int64_t entries;
    int64_t next_tick_ms;
    struct original *linked;
    void *linked_by_inode; /* the same as a tsearch(3) tree */
    struct error error;    /* the first failure */
};

/* One thread. */
struct copier {
    struct copy *copy;
    struct cursor from;
    struct cursor to;
    struct error error;
};

int setup_clock_tick(struct setup_clock *clock, int64_t done, struct error *err)
{
    clock->done = done;
    if (clock->timeout_ms > 0 && monotonic_ms() - clock->started_ms > clock->timeout_ms) {
        error_raise(err, ERROR_LIMIT_EXCEEDED, "setting up the workspace timed out after %" PRId64 " ms",
                    clock->timeout_ms);
        return error_hint(err, "raise timeout_ms of workspace.create, or use mode overlay, which copies nothing");
    }
    return progress_report(clock->progress, clock->phase, done, clock->total, err);
}

static struct original *original_add(struct original **list, const char *path, const struct stat *status)
{
    struct original *original = xmalloc(sizeof(*original));
    *original = (struct original){*list, xstrdup(path), *status};
    return *list = original;
}

static void original_remove_first(struct original **list)
{
    struct original *first = *list;
    *list = first->next;
    free(first->path);
    free(first);
}

static int compare_inodes(const void *left, const void *right)
{
    const struct stat *a = &((const struct original *)left)->status;
    const struct stat *b = &((const struct original *)right)->status;
    if (a->st_dev != b->st_dev)
        return a->st_dev < b->st_dev ? -1 : 1;
    return a->st_ino < b->st_ino ? -1 : a->st_ino > b->st_ino;
}

/* Counts `entries`, and publishes the thread's `result`. Returns the first failure of any thread, or 0. */
static int check_in(struct copier *copier, int entries, int result)
{
    struct copy *copy = copier->copy;
    HOLD(&copy->lock);
    copy->entries += entries;
    if (result >= 0 && copy->options->clock && monotonic_ms() >= copy->next_tick_ms) {
        result = setup_clock_tick(copy->options->clock, copy->entries, &copier->error);
        copy->next_tick_ms = monotonic_ms() + TICK_MS;
    }
    if (result < 0 && copy->error.code == 0)
        copy->error = copier->error;
    return copy->error.code;
}

static bool check_in_during_file(void *copier, const char *phase, int64_t done, int64_t total)
{
    (void)phase, (void)done, (void)total;
    return check_in(copier, 0, 0) == 0;
}

static int skip(struct copy *copy, const char *path)
{
    HOLD(&copy->lock);
    strv_add(&copy->skipped, path);
    return 0;
}

/* For an entry that cannot be opened: 0 if it has vanished or may not be read, otherwise the error. */
static int give_up(struct copier *copier, const char *path, int code)
{
    if (code == -EACCES || code == -EPERM)
        return skip(copier->copy, path);
    return means_absent(code) ? 0 : error_set(&copier->error, code, "cannot read %s", path);
}

/* The copy belongs to the caller, so set-id bits on a file would lend out the caller's rights. */
static int set_attributes(int fd, const struct stat *original, const struct file_access *access)
{
    mode_t mode = original->st_mode;
    if (!S_ISDIR(original->st_mode))
        mode &= ~(mode_t)(S_ISUID | S_ISGID);
    const struct timespec times[] = {original->st_atim, original->st_mtim};
    return file_access_give(fd, access, &mode) ?: or_errno(futimens(fd, times));
}

static int create_file(struct copier *copier, const char *path)
{
    int parent = cursor_parent(&copier->to, path);
    return parent < 0 ? parent
                      : or_errno(openat(parent, path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
}

/* Gives -EALREADY if the name became a link to a file that another thread is filling or has filled. */
static int create_or_link(struct copier *copier, const char *path, const struct stat *status)
{
    struct copy *copy = copier->copy;
    HOLD(&copy->lock);
    struct original **first = tfind(&(struct original){.status = *status}, &copy->linked_by_inode, compare_inodes);
    /* Where a link cannot be made, a second copy will do. */
    bool is_linked =
        first && linkat(copy->to_root, (*first)->path, cursor_parent(&copier->to, path), path_name(path), 0) == 0;
    int fd = is_linked ? -EALREADY : create_file(copier, path);
    if (!first && fd >= 0 &&
        !tsearch(original_add(&copy->linked, path, status), &copy->linked_by_inode, compare_inodes))
        out_of_memory();
    return fd;
}

static int copy_content(struct copier *copier, int from_fd, int to_fd, const struct stat *status)
{
    off_t size = status->st_size;
    if (size == 0 || file_clone(from_fd, to_fd) == 0)
        return 0;

    /* The kernel would fill holes. Where it declines, or answers with nothing at all, the plain copy starts afresh. */
    bool is_sparse = status->st_blocks * STAT_BLOCK_BYTES < size;
    for (off_t done = 0, step;
         !is_sparse && (step = file_copy_range(from_fd, to_fd, done, MIN(size - done, KERNEL_CHUNK_BYTES))) > 0;) {
        done += step;
        if (done == size)
            return 0;
        if (check_in(copier, 0, 0) < 0)
            return -ECANCELED;
    }
    int r = content_transfer(from_fd, size, to_fd, &(struct progress){check_in_during_file, copier}, NULL);
    /* A file that has shrunk meanwhile is copied as far as it could be read. */
    return r == -ESTALE ? 0 : r;
}

static int copy_file(struct copier *copier, const char *path)
{
    int parent = cursor_parent(&copier->from, path);
    cleanup_fd int from = parent < 0 ? parent : open_beneath(parent, path_name(path), O_RDONLY, 0);
    struct stat status;
    if (from < 0 || fstat(from, &status) < 0)
        return give_up(copier, path, from < 0 ? from : -errno);
    if (!S_ISREG(status.st_mode))
        return skip(copier->copy, path);

    cleanup_fd int to = status.st_nlink > 1 ? create_or_link(copier, path, &status) : create_file(copier, path);
    if (to == -EALREADY)
        return 0;
    int r = to < 0 ? to : copy_content(copier, from, to, &status);
    cleanup_file_access struct file_access access = {0};
    if (r == 0)
        r = file_access_read_outline(from, true, &access) ?: set_attributes(to, &status, &access);
    return r < 0 ? error_set(&copier->error, r, "cannot copy %s", path) : 0;
}

static void *copy_files(void *argument)
{
    struct copier *copier = argument;
    const struct strv *files = &copier->copy->files;
    for (size_t first; (first = atomic_fetch_add(&copier->copy->next_file, BATCH_FILES)) < files->count;)
        for (size_t i = first; i < MIN(first + BATCH_FILES, files->count); i++)
            if (check_in(copier, 1, copy_file(copier, files->items[i])) < 0)
                return NULL;
    return NULL;
}

static int copy_link_or_fifo(int from_dir_fd, int to_dir_fd, const char *name, const struct stat *status)
{
    if (S_ISLNK(status->st_mode)) {
        char target[PATH_MAX + 1] = "";
        if (readlinkat(from_dir_fd, name, target, PATH_MAX) < 0 || symlinkat(target, to_dir_fd, name) < 0)
            return -errno;
    } else if (mkfifoat(to_dir_fd, name, 0600) < 0 ||
               fchmodat(to_dir_fd, name, status->st_mode & PERMISSION_BITS, 0) < 0) {
        return -errno;
    }
    const struct timespec times[] = {status->st_atim, status->st_mtim};
    return or_errno(utimensat(to_dir_fd, name, times, AT_SYMLINK_NOFOLLOW));
}

/* A directory is made only once it has been entered. */
static int copy_contentless(struct copier *copier, int from_dir_fd, const char *path, const struct stat *status)
{
    if (S_ISLNK(status->st_mode) || S_ISFIFO(status->st_mode)) {
        int r = copy_link_or_fifo(from_dir_fd, cursor_parent(&copier->to, path), path_name(path), status);
        return r == 0 || r == -ENOENT ? 0 : error_set(&copier->error, r, "cannot copy %s", path);
    }
    if (S_ISCHR(status->st_mode) && status->st_rdev == 0 && copier->copy->options->is_layer)
        return mknodat(cursor_parent(&copier->to, path), path_name(path), S_IFCHR, 0) < 0
                   ? error_set(&copier->error, -errno, "cannot copy %s", path)
                   : 0;
    /* A socket means nothing without the process that listens on it. */
    return S_ISDIR(status->st_mode) || S_ISSOCK(status->st_mode) ? 0 : skip(copier->copy, path);
}

static int visit(void *context, int dir_fd, const char *path, const struct stat *status)
{
    struct copier *copier = context;
    struct copy *copy = copier->copy;
    const struct mask *mask = copy->options->masks ? mask_set_find(copy->options->masks, path) : NULL;
    if (mask && mask->mode == MASK_HIDE)
        return WALK_SKIP;
    if (mask && mask->mode != MASK_READONLY) {
        int parent = cursor_parent(&copier->to, path);
        int r = mask_stand_in_create(mask, copy->from_root, parent, path_name(path), &copier->error);
        return check_in(copier, 0, r) ?: WALK_SKIP;
    }
    if (!S_ISREG(status->st_mode))
        return check_in(copier, 1, copy_contentless(copier, dir_fd, path, status));
    strv_add(&copy->files, path);
    return check_in(copier, 0, 0);
}

static int enter(void *context, int fd, const char *path)
{
    struct copier *copier = context;
    struct stat status;
    if (fd >= 0 && (faccessat(fd, ".", X_OK, AT_EACCESS) < 0 || fstat(fd, &status) < 0))
        fd = -errno;
    if (fd < 0)
        return path[0] ? check_in(copier, 0, give_up(copier, path, fd)) ?: WALK_SKIP : fd;
    if (path[0] && mkdirat(cursor_parent(&copier->to, path), path_name(path), 0700) < 0)
        return check_in(copier, 0, error_set(&copier->error, -errno, "cannot copy %s", path));
    original_add(&copier->copy->directories, path, &status);

    char mark = 0;
    if (!copier->copy->options->is_layer || attribute_get(fd, OPAQUE_ATTRIBUTE, &mark, 1) < 0 || mark != 'y')
        return 0;
    cleanup_fd int made = open_beneath(copier->copy->to_root, path, O_RDONLY | O_DIRECTORY, 0);
    int r = made < 0 ? made : attribute_set(made, OPAQUE_ATTRIBUTE, "y");
    return r < 0 ? check_in(copier, 0, error_set(&copier->error, r, "cannot copy %s", path)) : 0;
}

/* Visits `path` itself, and returns WALK_SKIP if there is nothing beneath it to copy. Its directory keeps its times. */
static int visit_only(struct copier *copier, const char *path)
{
    cleanup_free char *directory = xmemdup(path, path_parent_length(path));
    int from = cursor_parent(&copier->from, path);
    int to = from < 0 ? from : cursor_parent(&copier->to, path);
    struct stat status;
    if (to < 0 || fstat(to, &status) < 0)
        return check_in(copier, 0, error_set(&copier->error, to < 0 ? to : -errno, "cannot copy %s", path));
    original_add(&copier->copy->directories, directory, &status);

    if (fstatat(from, path_name(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return check_in(copier, 0, give_up(copier, path, -errno)) ?: WALK_SKIP;
    return visit(copier, from, path, &status) ?: S_ISDIR(status.st_mode) ? 0 : WALK_SKIP;
}

static int walk_original(struct copier *copier)
{
    const char *only = copier->copy->options->only;
    const struct walk walk = {copier->copy->from_root, false, visit, enter, copier, .is_unbounded = true};
    int r = only ? visit_only(copier, only) : 0;
    if (r == 0)
        r = walk_tree(&walk, only ?: "");
    return r < 0 ? check_in(copier, 0, error_set(&copier->error, r, "cannot list what is to be copied")) : 0;
}

/* Each after all that it holds, as its mode may shut us out. */
static int finish_directories(const struct copy *copy, struct error *err)
{
    for (const struct original *directory = copy->directories; directory; directory = directory->next) {
        cleanup_fd int fd = open_beneath(copy->to_root, directory->path, O_RDONLY | O_DIRECTORY, 0);
        const int *host_fd = copy->options->host_fd;
        cleanup_fd int model_fd = host_fd ? open_beneath(*host_fd, directory->path, O_HANDLE | O_DIRECTORY, 0) : -1;
        if (fd >= 0 && model_fd >= 0)
            (void)directory_mirror_defaults(model_fd, fd);
        int r = fd < 0 ? fd : set_attributes(fd, &directory->status, &(struct file_access){0});
        if (r < 0)
            return error_set(err, r, "cannot finish the copy of ./%s", directory->path);
    }
    return 0;
}

static void copy_free(struct copy *copy)
{
    strv_free(&copy->files);
    strv_free(&copy->skipped);
    while (copy->directories)
        original_remove_first(&copy->directories);
    while (copy->linked) {
        tdelete(copy->linked, &copy->linked_by_inode, compare_inodes);
        original_remove_first(&copy->linked);
    }
}

int tree_copy(int from_fd, int to_fd, const struct tree_copy_options *options, struct error *err)
{
    CLEANUP(copy_free) struct copy copy = {options, from_fd, to_fd, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct copier copiers[LIMIT_THREADS];
    for (size_t i = 0; i < LIMIT_THREADS; i++)
        copiers[i] = (struct copier){&copy, CURSOR_AT(from_fd), CURSOR_AT(to_fd)};

    /* More threads than processors, since they mostly wait for the disk. */
    if (walk_original(copiers) == 0)
        parallel_run(copy_files, copiers, sizeof(copiers[0]), 2 * parallel_width());
    for (size_t i = 0; i < LIMIT_THREADS; i++) {
        cursor_close(&copiers[i].from);
        cursor_close(&copiers[i].to);
    }

    /* One last tick, with the final count. */
    copy.next_tick_ms = 0;
    int r = check_in(copiers, 0, 0);
    if (r < 0 && err)
        *err = copy.error;
    if (r == 0 && options->clock && copy.skipped.count > 0)
        strv_take(options->clock->warnings,
                  xasprintf("the copy leaves out what is unreadable or a device: %s (%zu in all)",
                            copy.skipped.items[0], copy.skipped.count));
    return r < 0 ? r : finish_directories(&copy, err);
}
