/* The kernel has one watch for each inode, whatever its names, so watches are counted and shared among leases. Time is
 * a counter: a lease holds while nothing has happened to its watch, or to everything, after it was taken. */

#include "backends/sys/watcher.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#include "backends/sys/fd.h"
#include "backends/sys/file.h"
#include "protocol/base/alloc.h"
#include "protocol/base/error.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"

#define SELF_EVENTS (IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF)
#define DIRECTORY_EVENTS (SELF_EVENTS | IN_CREATE | IN_DELETE | IN_MOVE | IN_EXCL_UNLINK)
#define FILE_EVENTS (SELF_EVENTS | IN_MODIFY | IN_CLOSE_WRITE)
#define READS_AT_ONCE 256 /* past this many, a busy source counts as changed all over */
#define MOUNT_TABLE_BYTES (64L * 1024 * 1024)
#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

struct inode_watch {
    int descriptor;
    size_t leases;
    uint64_t fired_at;
};

struct watcher {
    int inotify_fd; /* -1 when there is none to be had */
    int mounts_fd;
    uint32_t directory_events;
    char *mount_prefix;   /* as much of the source's path as the mount table spells unchanged */
    struct buffer mounts; /* the table's lines that have it */
    void *watches;        /* a tsearch(3) tree */
    uint64_t now;
    uint64_t all_fired_at;
    dev_t last_device;
    bool last_device_is_local;
};

static atomic_long watches_in_process;

static long watch_allowance;

/* The user's editors and build tools draw on the same limit, so half of it is left to them. */
static void find_watch_allowance(void)
{
    cleanup_buffer struct buffer text = {0};
    (void)read_file_at(AT_FDCWD, "/proc/sys/fs/inotify/max_user_watches", 32, &text);
    const char *hook = test_hook("MASK_WATCHES");
    watch_allowance = hook ? strtol(hook, NULL, 10) : text.size > 0 ? strtol(text.data, NULL, 10) / 2 : 4096;
}

static bool watch_budget_has_room(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_watch_allowance);
    return atomic_load(&watches_in_process) < watch_allowance;
}

bool watch_budget_take(void)
{
    bool has_room = watch_budget_has_room();
    atomic_fetch_add(&watches_in_process, has_room);
    return has_room;
}

void watch_budget_return(void)
{
    atomic_fetch_sub(&watches_in_process, 1);
}

/* Returns whether the mounts in the source are not those of the last call. */
static bool mounts_reread(struct watcher *watcher)
{
    cleanup_buffer struct buffer table = {0};
    if (lseek(watcher->mounts_fd, 0, SEEK_SET) < 0 || read_all(watcher->mounts_fd, MOUNT_TABLE_BYTES, &table) < 0)
        return true;
    struct buffer ours = {0};
    for (char *rest = table.data, *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, watcher->mount_prefix))
            buffer_append_string(&ours, line);
    bool changed = !string_equal(buffer_string(&ours), buffer_string(&watcher->mounts));
    buffer_free(&watcher->mounts);
    watcher->mounts = ours;
    return changed;
}

struct watcher *watcher_new(const char *source, enum watch_depth depth)
{
    struct watcher *watcher = xcalloc(1, sizeof(*watcher));
    watcher->mounts_fd = mount_table_open();
    watcher->inotify_fd = watcher->mounts_fd < 0 ? -1 : inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    watcher->directory_events = DIRECTORY_EVENTS | (depth == WATCH_NAMES_AND_WRITES ? IN_CLOSE_WRITE : 0);
    watcher->mount_prefix = xmemdup(source, strcspn(source, " \t\n\\"));
    (void)mounts_reread(watcher);
    return watcher;
}

static int compare_watches(const void *a, const void *b)
{
    return ((const struct inode_watch *)a)->descriptor - ((const struct inode_watch *)b)->descriptor;
}

static struct inode_watch *watch_find(const struct watcher *watcher, int descriptor)
{
    struct inode_watch **found =
        tfind(&(struct inode_watch){.descriptor = descriptor}, &watcher->watches, compare_watches);
    return found ? *found : NULL;
}

static void take_event(struct watcher *watcher, const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW)
        watcher->all_fired_at = ++watcher->now;
    /* A file's attributes do not change its directory; a file that matters has a watch of its own. */
    if (event->len > 0 && event->mask == IN_ATTRIB)
        return;
    struct inode_watch *watch = watch_find(watcher, event->wd);
    if (watch)
        watch->fired_at = ++watcher->now;
}

/* Returns whether the queue was read to its end. */
static bool drain_events(struct watcher *watcher)
{
    _Alignas(struct inotify_event) char events[16384];
    for (int i = 0; i < READS_AT_ONCE; i++) {
        ssize_t size = read(watcher->inotify_fd, events, sizeof(events));
        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            take_event(watcher, event);
            at += sizeof(*event) + event->len;
        }
    }
    return false;
}

bool watcher_poll(struct watcher *watcher)
{
    uint64_t before = watcher->now;
    struct pollfd fds[] = {{.fd = watcher->inotify_fd, .events = POLLIN},
                           {.fd = watcher->mounts_fd, .events = POLLPRI}};
    if (poll(fds, ARRAY_SIZE(fds), 0) < 0)
        watcher->all_fired_at = ++watcher->now;
    if (fds[0].revents && !drain_events(watcher))
        watcher->all_fired_at = ++watcher->now;
    if (fds[1].revents && mounts_reread(watcher))
        watcher->all_fired_at = ++watcher->now;
    return watcher->now != before;
}

void watcher_free(struct watcher *watcher)
{
    if (!watcher)
        return;
    fd_close(&watcher->inotify_fd);
    fd_close(&watcher->mounts_fd);
    free(watcher->mount_prefix);
    buffer_free(&watcher->mounts);
    free(watcher);
}

/* Whether every write to the file system passes through this kernel. */
static bool device_is_local(struct watcher *watcher, int fd, dev_t device)
{
    static const uint32_t local[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, TMPFS_MAGIC,     RAMFS_MAGIC,
                                     ZFS_MAGIC,        BCACHEFS_MAGIC,  OVERLAYFS_SUPER_MAGIC};
    if (device != watcher->last_device) {
        struct statfs status = {0};
        (void)fstatfs(fd, &status);
        watcher->last_device = device;
        watcher->last_device_is_local = false;
        for (size_t i = 0; i < ARRAY_SIZE(local); i++)
            watcher->last_device_is_local |= (uint32_t)status.f_type == local[i];
    }
    return watcher->last_device_is_local;
}

static struct inode_watch *watch_acquire(struct watcher *watcher, int fd, const struct stat *status, bool is_renewal)
{
    if (watcher->inotify_fd < 0 || !device_is_local(watcher, fd, status->st_dev) ||
        (!is_renewal && !watch_budget_has_room()))
        return NULL;
    int descriptor = inotify_add_watch(watcher->inotify_fd, fd_path(fd).text,
                                       S_ISDIR(status->st_mode) ? watcher->directory_events : FILE_EVENTS);
    if (descriptor < 0)
        return NULL;

    struct inode_watch *watch = watch_find(watcher, descriptor);
    if (!watch) {
        watch = xcalloc(1, sizeof(*watch));
        watch->descriptor = descriptor;
        if (!tsearch(watch, &watcher->watches, compare_watches))
            out_of_memory();
        atomic_fetch_add(&watches_in_process, 1);
    }
    watch->leases++;
    return watch;
}

void lease_take(struct watcher *watcher, struct lease *lease, int fd, const struct stat *status)
{
    struct inode_watch *watch = watch_acquire(watcher, fd, status, lease->watch != NULL);
    lease_drop(watcher, lease);
    *lease = (struct lease){.watch = watch, .taken_at = watcher->now};
}

bool lease_is_valid(const struct watcher *watcher, const struct lease *lease)
{
    return lease->watch && lease->taken_at >= lease->watch->fired_at && lease->taken_at >= watcher->all_fired_at;
}

void lease_drop(struct watcher *watcher, struct lease *lease)
{
    struct inode_watch *watch = TAKE_PTR(lease->watch);
    if (!watch || --watch->leases > 0)
        return;
    (void)inotify_rm_watch(watcher->inotify_fd, watch->descriptor);
    tdelete(watch, &watcher->watches, compare_watches);
    free(watch);
    watch_budget_return();
}

int lease_list_add(struct lease_list *list, int fd, struct stat *ret_status)
{
    struct lease *lease = list ? ARRAY_APPEND(list, (struct lease){0}) : NULL;
    if (fd < 0 || fstat(fd, ret_status) < 0)
        return fd < 0 ? fd : error_negative(-errno);
    if (!lease)
        return 0;
    lease_take(list->watcher, lease, fd, ret_status);
    /* A change between the first look and the lease would go unseen. */
    return fstat(fd, ret_status) < 0 ? error_negative(-errno) : 0;
}

bool lease_list_is_valid(const struct lease_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (!lease_is_valid(list->watcher, &list->items[i]))
            return false;
    return true;
}

void lease_list_free(struct lease_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        lease_drop(list->watcher, &list->items[i]);
    free(list->items);
    *list = (struct lease_list){0};
}
