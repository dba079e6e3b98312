/* Walking and removing trees with a fixed number of descriptors and a bounded stack, however deep they are. */

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#include "backends/layers/fs/files.h"
#include "backends/layers/fs/parallel.h"
#include "backends/sys/beneath.h"

#define REMOVE_DEPTH 16
/* Threads are started only after this many directories: most walks are over sooner. */
#define DIRECTORIES_WALKED_ALONE 16

static int visit_entries(const struct walk *walk, int fd, const char *directory, struct strv *waiting)
{
    cleanup_strv struct strv names = {0};
    cleanup_buffer struct buffer path = {0};
    int r = directory_list(fd, "", &names);
    buffer_printf(&path, "%s%s", directory, directory[0] ? "/" : "");
    size_t prefix = path.size;

    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        struct stat status;
        if (fstatat(fd, names.items[i], &status, AT_SYMLINK_NOFOLLOW) < 0) {
            r = errno == ENOENT ? 0 : -errno;
            continue;
        }
        buffer_truncate(&path, prefix);
        buffer_append_string(&path, names.items[i]);
        r = walk->visit(walk->context, fd, path.data, &status);
        if (r == 0 && S_ISDIR(status.st_mode) && (path.size < LIMIT_PATH_BYTES || walk->is_unbounded))
            strv_add(waiting, path.data);
    }
    return MIN(r, 0);
}

static int walk_directory(const struct walk *walk, const char *path, struct strv *waiting)
{
    const int flags = O_RDONLY | O_DIRECTORY;
    const mode_t needed = S_IRUSR | S_IXUSR;
    cleanup_fd int fd =
        walk->owned ? open_owned(walk->root_fd, path, flags) : open_beneath(walk->root_fd, path, flags, 0);
    if (means_absent(fd))
        return 0;
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) < 0)
        return -errno;
    if (fd < 0)
        return walk->enter ? walk->enter(walk->context, fd, path) : fd;

    bool closed = (status.st_mode & needed) != needed;
    bool lifted = closed && walk->owned && fchmod(fd, (status.st_mode & 07777) | needed) == 0;
    if (closed && !lifted && faccessat(fd, ".", X_OK, AT_EACCESS) < 0)
        return walk->enter ? walk->enter(walk->context, -errno, path) : -errno;

    int r = walk->enter ? walk->enter(walk->context, fd, path) : 0;
    if (r == 0)
        r = visit_entries(walk, fd, path, waiting);
    if (lifted)
        (void)fchmod(fd, status.st_mode & 07777);
    return r;
}

static char *take_last(struct strv *paths)
{
    paths->count--;
    return TAKE_PTR(paths->items[paths->count]);
}

static int walk_alone(const struct walk *walk, struct strv *waiting, size_t most)
{
    int r = 0;
    for (size_t done = 0; r >= 0 && done < most && waiting->count > 0; done++) {
        cleanup_free char *path = take_last(waiting);
        r = walk_directory(walk, path, waiting);
    }
    return MIN(r, 0);
}

int walk_past_closed(void *context, int fd, const char *path)
{
    (void)context, (void)path;
    return fd == -EACCES ? 0 : MIN(fd, 0);
}

int walk_tree(const struct walk *walk, const char *start)
{
    cleanup_strv struct strv waiting = {0};
    strv_add(&waiting, start);
    return walk_alone(walk, &waiting, SIZE_MAX);
}

struct agenda {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct strv waiting;
    size_t busy; /* walkers that may yet find more */
    int result;
};

struct walker {
    struct agenda *agenda;
    struct walk walk;
};

/* A directory's subdirectories go to the other threads only once its lifted mode has been put back. */
static void *walk_with_others(void *argument)
{
    const struct walker *walker = argument;
    struct agenda *agenda = walker->agenda;
    pthread_mutex_lock(&agenda->lock);
    while (agenda->result == 0 && (agenda->waiting.count > 0 || agenda->busy > 0)) {
        if (agenda->waiting.count == 0) {
            pthread_cond_wait(&agenda->changed, &agenda->lock);
            continue;
        }
        cleanup_free char *path = take_last(&agenda->waiting);
        cleanup_strv struct strv found = {0};
        agenda->busy++;
        pthread_mutex_unlock(&agenda->lock);
        int r = walk_directory(&walker->walk, path, &found);
        pthread_mutex_lock(&agenda->lock);
        agenda->busy--;
        agenda->result = MIN(agenda->result, r);
        strv_extend(&agenda->waiting, &found);
        pthread_cond_broadcast(&agenda->changed);
    }
    pthread_mutex_unlock(&agenda->lock);
    return NULL;
}

int walk_tree_together(const struct walk *walk, size_t context_size)
{
    struct agenda agenda = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    strv_add(&agenda.waiting, "");
    agenda.result = walk_alone(walk, &agenda.waiting, DIRECTORIES_WALKED_ALONE);
    if (agenda.result == 0 && agenda.waiting.count > 0) {
        struct walker walkers[LIMIT_PARALLEL];
        for (size_t i = 0; i < LIMIT_PARALLEL; i++) {
            walkers[i] = (struct walker){&agenda, *walk};
            walkers[i].walk.context = (char *)walk->context + i * context_size;
        }
        parallel_run(walk_with_others, walkers, sizeof(walkers[0]), parallel_width());
    }
    strv_free(&agenda.waiting);
    return agenda.result;
}

struct removal {
    int top_fd;
    unsigned hoisted;
};

/* Moves a directory that lies too deep to the top of the tree, where a later pass finds it. */
static int hoist(struct removal *removal, int dir_fd, const char *name)
{
    for (;;) {
        char fresh[32];
        snprintf(fresh, sizeof(fresh), "hoisted-%u", removal->hoisted++);
        if (renameat(dir_fd, name, removal->top_fd, fresh) == 0)
            return 0;
        if (errno != EEXIST && errno != ENOTEMPTY && errno != ENOTDIR)
            return -errno;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by REMOVE_DEPTH */
static int remove_entry(struct removal *removal, int dir_fd, const char *name, int depth)
{
    if (unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -errno;
    /* A mount point answers EBUSY here. */
    if (unlinkat(dir_fd, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return 0;
    if (errno != ENOTEMPTY && errno != EEXIST)
        return -errno;

    cleanup_fd int fd = open_beneath(dir_fd, name, O_HANDLE | O_DIRECTORY, 0);
    struct stat status;
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    if (fstat(fd, &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU)
        (void)fd_chmod(fd, status.st_mode | S_IRWXU);
    if (depth == REMOVE_DEPTH)
        return hoist(removal, dir_fd, name);
    if (depth == 0)
        removal->top_fd = fd;

    int result;
    unsigned hoisted;
    do {
        cleanup_strv struct strv names = {0};
        hoisted = removal->hoisted;
        result = directory_list(fd, "", &names);
        STRV_EACH (child, &names) {
            int r = remove_entry(removal, fd, child, depth + 1);
            result = result < 0 ? result : r;
        }
    } while (depth == 0 && result == 0 && removal->hoisted != hoisted);

    if (result == 0 && unlinkat(dir_fd, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return -errno;
    return result;
}

int tree_remove(int dir_fd, const char *name)
{
    return remove_entry(&(struct removal){.top_fd = -1}, dir_fd, name, 0);
}
