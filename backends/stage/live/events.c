/* Turns inotify's events into notes, and finds out what they would have said when they were lost. Runs as the caller.
 */
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#include "backends/stage/live/keeper_parts.h"
#include "backends/stage/live/versions.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"

#define NAME_EVENTS (IN_CREATE | IN_DELETE | IN_MOVE)
/* Opened files are looked at in bursts of this many, and after that at this rate. */
#define LOOKS_AT_ONCE 256
#define LOOKS_PER_MS 4
#define LOOK_INTERVAL_MS 10
/* Events that come in a stream are read together, instead of with a wake-up for each. */
#define GATHER_US 500
/* File times can lag behind the clock by this much. */
#define LONGEST_TICK_NS (20 * NS_PER_MS)

static unsigned flags_of_host_event(uint32_t mask)
{
    return NOTE_CHANGED | (mask & NAME_EVENTS ? NOTE_RENAMED : 0) | (mask & IN_ATTRIB ? NOTE_MODE : 0) |
           (mask & IN_ISDIR ? NOTE_CHANGED_BENEATH : 0);
}

/* The name of a git object stands for its content, so it has no other version. */
static bool has_versions(const struct notes *notes, const char *path)
{
    return !git_find_objects(notes->role == TREE_GIT_DIR ? path : git_inner_path(path));
}

static unsigned flags_of_view_event(const struct notes *notes, const char *path, uint32_t mask)
{
    if (mask & (IN_OPEN | IN_CLOSE_NOWRITE))
        return !has_versions(notes, path) ? 0 : mask & IN_OPEN ? NOTE_OPENED : NOTE_READ;
    return NOTE_WRITTEN | (mask & IN_CLOSE_WRITE ? NOTE_CLOSED : 0) |
           (mask & IN_ISDIR && mask & NAME_EVENTS ? NOTE_WRITTEN_BENEATH : 0);
}

static void note_event(void *context, enum watch_side side, size_t tree, const char *path, uint32_t mask)
{
    struct keeper *keeper = context;
    struct notes *notes = &keeper->trees[tree].notes;
    unsigned flags = !path ? 0 : side == SIDE_HOST ? flags_of_host_event(mask) : flags_of_view_event(notes, path, mask);
    if (!path || (flags && !notes_add_event(notes, path, flags)))
        keeper->has_lost_events = true;

    bool is_urgent = side == SIDE_HOST && keeper->urgency < URGENCY_HOST;
    if (!keeper->is_vacant && (keeper->urgency == URGENCY_NONE || is_urgent)) {
        keeper->urgency = is_urgent ? URGENCY_HOST : URGENCY_WORKSPACE;
        (void)eventfd_write(keeper->wake_fd, 1);
    }
}

static void lose_event(void *context, enum watch_side side, size_t tree, const char *path, uint32_t mask)
{
    (void)side, (void)tree, (void)path, (void)mask;
    note_event(context, SIDE_HOST, 0, NULL, IN_Q_OVERFLOW);
}

void events_take(struct keeper *keeper)
{
    static _Thread_local long batches;
    const char *every = test_hook("KEEPER_OVERFLOW");
    bool loses = every && ++batches % MAX(strtol(every, NULL, 10), 1) == 0;
    watches_read(&keeper->watches, loses ? lose_event : note_event, keeper);
}

void *events_read(void *argument)
{
    struct keeper *keeper = argument;
    struct pollfd fds[] = {{keeper->watches.fd, POLLIN}, {keeper->reader_stop_fd, POLLIN}};
    size_t allowance = LOOKS_AT_ONCE;
    bool has_backlog = false;
    for (int64_t last_ms = monotonic_ms(); !fds[1].revents;) {
        (void)poll(fds, ARRAY_SIZE(fds), has_backlog ? LOOK_INTERVAL_MS : -1);
        int64_t now_ms = monotonic_ms();
        allowance = MIN(allowance + (size_t)(now_ms - last_ms) * LOOKS_PER_MS, (size_t)LOOKS_AT_ONCE);
        last_ms = now_ms;

        pthread_mutex_lock(&keeper->events_lock);
        events_take(keeper);
        has_backlog = false;
        for (size_t i = 0; i < keeper->tree_count; i++) {
            allowance -= versions_look_at_opened(&keeper->trees[i].notes, allowance);
            has_backlog |= keeper->trees[i].notes.opened.count > 0;
        }
        pthread_mutex_unlock(&keeper->events_lock);
        if (allowance < LOOKS_AT_ONCE / 2)
            usleep(GATHER_US);
    }
    return NULL;
}

struct rescan {
    struct kept_tree *kept;
    int64_t since_ns;
};

static void check_again(struct rescan *rescan, const char *path, const struct node *node)
{
    if (node->ctime_ns > rescan->since_ns)
        host_changes_add(&rescan->kept->deferred, path,
                         NOTE_MODE | (S_ISDIR(node->mode) ? NOTE_CHANGED_BENEATH : NOTE_CHANGED | NOTE_RENAMED));
}

static int visit_host(void *rescan, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd;
    struct node node = node_from_stat(status);
    check_again(rescan, path, &node);
    return 0;
}

static int enter_host(void *rescan, int fd, const char *path)
{
    struct node node;
    if (!path[0] && fd >= 0 && node_stat(fd, "", &node) == 0)
        check_again(rescan, path, &node);
    return 0;
}

/* At the start only directories are looked at: a file that the host has written in place shows through anyway. */
void events_rescan(struct keeper *keeper, bool is_first)
{
    int64_t began_ns = realtime_ns();
    keeper->lacks_watches = false;
    for (struct kept_tree *kept = keeper->trees; kept < keeper->trees + keeper->tree_count; kept++) {
        cleanup_strv struct strv touched = {0};
        struct rescan rescan = {kept, keeper->host_scanned_ns - LONGEST_TICK_NS};
        bool is_whole = watches_add(&keeper->watches, &kept->host, "", rescan.since_ns, is_first ? &touched : NULL);
        is_whole &= watches_add(&keeper->watches, &kept->view, "", 0, NULL);
        keeper->lacks_watches |= !is_whole;
        STRV_EACH (path, &touched)
            host_changes_add(&kept->deferred, path, NOTE_CHANGED_BENEATH);
        if (!is_first || !is_whole)
            (void)walk_tree(&(struct walk){kept->host.fd, false, visit_host, enter_host, &rescan}, "");
    }
    keeper->host_scanned_ns = began_ns;
}
