#include "backends/stage/live/watches.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "backends/layers/fs/files.h"
#include "backends/stage/live/search_tree.h"
#include "backends/sys/beneath.h"
#include "backends/sys/watcher.h"
#include "protocol/base/alloc.h"
#include "protocol/base/test_hook.h"

#define WRITE_EVENTS (IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE)
#define READ_EVENTS (IN_OPEN | IN_CLOSE_NOWRITE)

struct point {
    int descriptor;
    enum watch_side side;
    size_t tree;
    char *path;
};

static int compare_points(const void *a, const void *b)
{
    return ((const struct point *)a)->descriptor - ((const struct point *)b)->descriptor;
}

static struct point *find_point(const struct watches *watches, int descriptor)
{
    struct point **found = tfind(&(struct point){descriptor}, &watches->points, compare_points);
    return found ? *found : NULL;
}

static void point_free(void *pointer)
{
    struct point *point = pointer;
    watch_budget_return();
    free(point->path);
    free(point);
}

static void forget_point(struct watches *watches, struct point *point)
{
    tdelete(point, &watches->points, compare_points);
    point_free(point);
    watches->count--;
}

void watches_open(struct watches *watches, pthread_mutex_t *lock)
{
    *watches = (struct watches){.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC), .lock = lock};
}

void watches_close(struct watches *watches)
{
    tdestroy(TAKE_PTR(watches->points), point_free);
    fd_close(&watches->fd);
}

static bool may_add(const struct watches *watches)
{
    const char *most = test_hook("KEEPER_WATCHES");
    return (!most || watches->count < strtol(most, NULL, 10)) && watch_budget_take();
}

static bool add_point_locked(struct watches *watches, const struct watch_root *root, int fd, const char *path)
{
    uint32_t events = WRITE_EVENTS | IN_EXCL_UNLINK | IN_ONLYDIR | (root->side == SIDE_VIEW ? READ_EVENTS : 0);
    int descriptor = inotify_add_watch(watches->fd, fd_path(fd).text, events);
    if (descriptor < 0)
        return false;

    /* A directory that has moved keeps its watch. */
    struct point *point = find_point(watches, descriptor);
    if (point) {
        free(point->path);
        point->path = xstrdup(path);
        return true;
    }
    if (!may_add(watches)) {
        (void)inotify_rm_watch(watches->fd, descriptor);
        return false;
    }
    point = xmalloc(sizeof(*point));
    *point = (struct point){descriptor, root->side, root->tree, xstrdup(path)};
    if (!tsearch(point, &watches->points, compare_points))
        out_of_memory();
    watches->count++;
    return true;
}

/* Takes `fd`. Unlike walk_tree(), this stats no file. */
static void list_directories(int fd, const char *path, struct strv *out)
{
    cleanup_dir DIR *dir = fdopendir(fd);
    if (!dir)
        close(fd);
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && strcmp(entry->d_name, ".") != 0 &&
            strcmp(entry->d_name, "..") != 0)
            strv_take(out, path_join(path, entry->d_name));
}

bool watches_add(struct watches *watches, const struct watch_root *root, const char *path, int64_t since_ns,
                 struct strv *out_touched)
{
    bool is_whole = true;
    cleanup_strv struct strv waiting = {0};
    strv_add(&waiting, path);
    for (size_t i = 0; i < waiting.count; i++) {
        const char *directory = waiting.items[i];
        cleanup_fd int fd = open_beneath(root->fd, directory, O_RDONLY | O_DIRECTORY, 0);
        /* What cannot be listed on the host is hidden from commands, but a command may write into its own. */
        is_whole &= fd >= 0 || means_absent(fd) || (fd == -EACCES && root->side == SIDE_HOST);
        if (fd < 0)
            continue;

        pthread_mutex_lock(watches->lock);
        bool added = add_point_locked(watches, root, fd, directory);
        pthread_mutex_unlock(watches->lock);
        if (!added)
            return false;

        struct node node;
        if (out_touched && node_stat(fd, "", &node) == 0 && node.ctime_ns > since_ns)
            strv_add(out_touched, directory);
        if (strlen(directory) < LIMIT_PATH_BYTES)
            list_directories(TAKE_FD(fd), directory, &waiting);
    }
    return is_whole;
}

struct removal {
    const struct watch_root *root;
    const struct strv *paths;
    struct buffer descriptors;
};

static void collect_removed(const void *node, VISIT order, void *context)
{
    struct removal *removal = context;
    const struct point *point = *(struct point *const *)node;
    if ((order == postorder || order == leaf) && point->side == removal->root->side &&
        point->tree == removal->root->tree && point->path[0] && paths_cover(removal->paths, point->path))
        buffer_append(&removal->descriptors, &point->descriptor, sizeof(point->descriptor));
}

void watches_remove(struct watches *watches, const struct watch_root *root, const struct strv *paths)
{
    struct removal removal = {root, paths};
    pthread_mutex_lock(watches->lock);
    if (paths->count > 0)
        twalk_r(watches->points, collect_removed, &removal);
    pthread_mutex_unlock(watches->lock);

    /* The record of a watch stays until the kernel confirms the removal, since events for it may still be waiting. */
    const int *descriptors = (const void *)removal.descriptors.data;
    for (size_t i = 0; i < removal.descriptors.size / sizeof(*descriptors); i++)
        (void)inotify_rm_watch(watches->fd, descriptors[i]);
    buffer_free(&removal.descriptors);
}

static void pass_on(struct watches *watches, const struct inotify_event *event, watch_event_fn *handle, void *context)
{
    struct point *point = find_point(watches, event->wd);
    if (event->mask & IN_Q_OVERFLOW) {
        handle(context, SIDE_HOST, 0, NULL, event->mask);
    } else if (point && event->mask & IN_IGNORED) {
        forget_point(watches, point);
    } else if (point && event->len > 0 && !(event->mask & IN_ISDIR && event->mask & READ_EVENTS)) {
        cleanup_free char *path = path_join(point->path, event->name);
        handle(context, point->side, point->tree, path, event->mask);
    }
}

void watches_read(struct watches *watches, watch_event_fn *handle, void *context)
{
    /* Reads only the events that are queued now. Otherwise a busy writer could keep this loop going for ever. */
    int waiting = 0;
    if (watches->fd < 0 || ioctl(watches->fd, FIONREAD, &waiting) < 0)
        return;
    _Alignas(struct inotify_event) char events[32768];
    for (ssize_t left = waiting, size; left > 0 && (size = read(watches->fd, events, sizeof(events))) > 0;
         left -= size) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            pass_on(watches, event, handle, context);
            at += sizeof(*event) + event->len;
        }
    }
}
