/* The threads of a copy, and the tasks that they take: a batch of names in a directory, or a subdirectory to enter. */
#include <fcntl.h>
#include <time.h>

#include "backends/modes/copy/copier.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define THREADS_MIN 2
#define THREADS_MAX 8
#define BATCH_NAMES 64
#define TICK_NS 20000000L
#define SECOND_NS 1000000000L

struct task {
    struct task *next;
    struct directory *directory; /* the task is one of its users */
    struct strv names;
    char *subdirectory;
};

static void copier_fail(struct copier *copier, int result, const struct error *err)
{
    pthread_mutex_lock(&copier->lock);
    if (copier->result == 0) {
        copier->result = result;
        copier->error = *err;
    }
    atomic_store(&copier->stop, true);
    pthread_mutex_unlock(&copier->lock);
}

static void directory_release(struct copier *copier, struct directory *directory)
{
    if (atomic_fetch_sub(&directory->users, 1) > 1)
        return;
    int r = atomic_load(&copier->stop) ? 0 : entry_set_attributes(directory->to_fd, &directory->status);
    if (r < 0) {
        struct error err;
        copier_fail(copier, error_set(&err, r, "cannot finish the copy of ./%s", directory->path), &err);
    }
    fd_close(&directory->from_fd);
    fd_close(&directory->to_fd);
    free(directory->path);
    free(directory);
}

/* Takes `names` and `subdirectory`. */
static void task_push(struct copier *copier, struct directory *directory, struct strv names, char *subdirectory)
{
    struct task *task = xmalloc(sizeof(*task));
    atomic_fetch_add(&directory->users, 1);
    pthread_mutex_lock(&copier->lock);
    *task = (struct task){.next = copier->tasks, .directory = directory, .names = names, .subdirectory = subdirectory};
    copier->tasks = task;
    copier->unfinished++;
    pthread_cond_signal(&copier->work_arrived);
    pthread_mutex_unlock(&copier->lock);
}

static int push_entries(struct copier *copier, struct directory *directory)
{
    cleanup_fd int fd = fcntl(directory->from_fd, F_DUPFD_CLOEXEC, 0);
    cleanup_dir DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return -errno;
    (void)TAKE_FD(fd);

    struct strv batch = {0};
    const struct dirent *entry;
    while (errno = 0, (entry = readdir(stream))) {
        if (string_equal(entry->d_name, ".") || string_equal(entry->d_name, ".."))
            continue;
        strv_add(&batch, entry->d_name);
        if (batch.count == BATCH_NAMES) {
            task_push(copier, directory, batch, NULL);
            batch = (struct strv){0};
        }
    }
    int r = -errno;
    task_push(copier, directory, batch, NULL);
    return r;
}

/* Takes the descriptors and `path`. */
static int directory_fill(struct copier *copier, int from_fd, int to_fd, char *path, const struct stat *status,
                          struct error *err)
{
    struct directory *directory = xmalloc(sizeof(*directory));
    *directory = (struct directory){.users = 1, .from_fd = from_fd, .to_fd = to_fd, .path = path, .status = *status};
    int r = push_entries(copier, directory);
    if (r < 0)
        r = error_set(err, r, "cannot list ./%s", path);
    directory_release(copier, directory);
    return r;
}

static int open_directory(int parent_fd, const char *name)
{
    return openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int enter_subdirectory(struct copier *copier, const struct directory *parent, const char *name,
                              struct error *err)
{
    cleanup_free char *path = xasprintf("%s%s", parent->path, name);
    cleanup_fd int from = open_directory(parent->from_fd, name);
    struct stat status;
    if (from < 0 || fstat(from, &status) < 0)
        return entry_give_up(copier, path, -errno, err);
    cleanup_fd int to = mkdirat(parent->to_fd, name, 0700) < 0 ? -1 : open_directory(parent->to_fd, name);
    if (to < 0)
        return error_set(err, -errno, "cannot copy %s", path);
    return directory_fill(copier, TAKE_FD(from), TAKE_FD(to), xasprintf("%s/", path), &status, err);
}

static int task_run(struct copier *copier, const struct task *task, struct error *err)
{
    if (task->subdirectory)
        return enter_subdirectory(copier, task->directory, task->subdirectory, err);
    for (size_t i = 0; i < task->names.count && !atomic_load(&copier->stop); i++) {
        int r = entry_copy(copier, task->directory, task->names.items[i], err);
        if (r < 0)
            return r;
        if (r > 0)
            task_push(copier, task->directory, (struct strv){0}, xstrdup(task->names.items[i]));
    }
    return 0;
}

/* NULL once every task has ended. */
static struct task *task_take(struct copier *copier)
{
    pthread_mutex_lock(&copier->lock);
    while (!copier->tasks && copier->unfinished > 0)
        pthread_cond_wait(&copier->work_arrived, &copier->lock);
    struct task *task = copier->tasks;
    if (task)
        copier->tasks = task->next;
    pthread_mutex_unlock(&copier->lock);
    return task;
}

static void task_end(struct copier *copier, struct task *task)
{
    directory_release(copier, task->directory);
    strv_free(&task->names);
    free(task->subdirectory);
    free(task);

    pthread_mutex_lock(&copier->lock);
    if (--copier->unfinished == 0) {
        pthread_cond_broadcast(&copier->work_arrived);
        pthread_cond_signal(&copier->work_ended);
    }
    pthread_mutex_unlock(&copier->lock);
}

static void *work(void *argument)
{
    struct copier *copier = argument;
    for (struct task *task; (task = task_take(copier));) {
        struct error err;
        int r = atomic_load(&copier->stop) ? 0 : task_run(copier, task, &err);
        if (r < 0)
            copier_fail(copier, r, &err);
        task_end(copier, task);
    }
    return NULL;
}

/* Returns whether there is still work after one tick's wait. */
static bool await_tick(struct copier *copier)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + TICK_NS) / SECOND_NS;
    until.tv_nsec = (until.tv_nsec + TICK_NS) % SECOND_NS;

    pthread_mutex_lock(&copier->lock);
    if (copier->unfinished > 0)
        pthread_cond_timedwait(&copier->work_ended, &copier->lock, &until);
    bool busy = copier->unfinished > 0;
    pthread_mutex_unlock(&copier->lock);
    return busy;
}

static void run_threads(struct copier *copier)
{
    /* More threads than processors, since they mostly wait for the disk. */
    long wanted = MAX(THREADS_MIN, MIN(THREADS_MAX, 2 * sysconf(_SC_NPROCESSORS_ONLN)));
    pthread_t threads[THREADS_MAX];
    long started = 0;
    while (started < wanted && pthread_create(&threads[started], NULL, work, copier) == 0)
        started++;
    if (started == 0)
        work(copier);

    const struct tree_copy_options *options = copier->options;
    for (bool busy = true; busy && options->tick && !atomic_load(&copier->stop);) {
        busy = await_tick(copier);
        struct error err;
        int r = options->tick(options->context, atomic_load(&copier->entries), &err);
        if (r < 0)
            copier_fail(copier, r, &err);
    }
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

static int push_whole_tree(struct copier *copier, struct error *err)
{
    cleanup_fd int from = open_directory(copier->from_root, ".");
    cleanup_fd int to = from < 0 ? -1 : open_directory(copier->to_root, ".");
    struct stat status;
    if (to < 0 || fstat(from, &status) < 0)
        return error_set(err, -errno, "cannot begin the copy");
    return directory_fill(copier, TAKE_FD(from), TAKE_FD(to), xstrdup(""), &status, err);
}

static int push_one_path(struct copier *copier, const char *path, struct error *err)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    cleanup_free char *parent = xmemdup(path, (size_t)(name - path));
    cleanup_fd int from = open_beneath(copier->from_root, parent, O_RDONLY | O_DIRECTORY, 0);
    cleanup_fd int to = from < 0 ? from : open_beneath(copier->to_root, parent, O_RDONLY | O_DIRECTORY, 0);
    struct stat status;
    if (to < 0 || fstat(to, &status) < 0)
        return error_set(err, to < 0 ? to : -errno, "cannot copy %s", path);

    struct directory *directory = xmalloc(sizeof(*directory));
    *directory =
        (struct directory){.from_fd = TAKE_FD(from), .to_fd = TAKE_FD(to), .path = TAKE_PTR(parent), .status = status};
    struct strv names = {0};
    strv_add(&names, name);
    task_push(copier, directory, names, NULL);
    return 0;
}

int tree_copy(int from_fd, int to_fd, const struct tree_copy_options *options, struct error *err)
{
    struct copier copier = {.options = options, .from_root = from_fd, .to_root = to_fd};
    pthread_mutex_init(&copier.lock, NULL);
    pthread_cond_init(&copier.work_arrived, NULL);
    pthread_cond_init(&copier.work_ended, NULL);

    struct error first;
    int r = options->only ? push_one_path(&copier, options->only, &first) : push_whole_tree(&copier, &first);
    if (r < 0)
        copier_fail(&copier, r, &first);
    run_threads(&copier);

    entry_links_free(&copier);
    pthread_cond_destroy(&copier.work_ended);
    pthread_cond_destroy(&copier.work_arrived);
    pthread_mutex_destroy(&copier.lock);
    if (copier.result < 0 && err)
        *err = copier.error;
    return copier.result;
}
