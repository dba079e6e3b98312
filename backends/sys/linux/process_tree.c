#include "backends/sys/process_tree.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <time.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#define LIMIT_CHILDREN_BYTES (32 << 20)
#define LIMIT_ACTIVITY_THREADS 256
#define LIMIT_ACTIVITY_CHILDREN_BYTES 4096
#define FINGERPRINT_PRIME 0x100000001b3

/* Positions in /proc/PID/stat, as proc(5) numbers them. */
enum stat_field {
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_CHILD_FAULTS = 11,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_CHILD_USER_TIME = 16,
    STAT_CHILD_SYSTEM_TIME = 17,
    STAT_THREADS = 20,
    STAT_STARTED = 22,
    STAT_RSS = 24,
};

int process_read(pid_t pid, struct process *ret)
{
    char text[1024];
    snprintf(text, sizeof(text), "/proc/%d/stat", pid);
    cleanup_fd int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
    if (size <= 0)
        return -ESRCH;
    text[size] = '\0';

    /* The name, in parentheses, may hold anything; the state follows it. */
    char *cursor = strrchr(text, ')');
    if (!cursor || strlen(cursor) < sizeof(") S"))
        return -ESRCH;
    char state = cursor[2];
    cursor += 3;
    int64_t fields[STAT_RSS + 1] = {0};
    for (size_t i = STAT_PARENT; i < ARRAY_SIZE(fields); i++)
        fields[i] = strtoll(cursor, &cursor, 10);

    int64_t ticks = fields[STAT_USER_TIME] + fields[STAT_SYSTEM_TIME] + fields[STAT_CHILD_USER_TIME] +
                    fields[STAT_CHILD_SYSTEM_TIME];
    *ret = (struct process){
        .pid = pid,
        .parent = (pid_t)fields[STAT_PARENT],
        .group = (pid_t)fields[STAT_GROUP],
        .zombie = state == 'Z' && fields[STAT_THREADS] <= 1,
        .running = state == 'R',
        .threads = fields[STAT_THREADS],
        .started = fields[STAT_STARTED],
        .cpu_ms = ticks * 1000 / sysconf(_SC_CLK_TCK),
        .child_faults = fields[STAT_CHILD_FAULTS],
        .rss_bytes = fields[STAT_RSS] * sysconf(_SC_PAGESIZE),
    };
    return 0;
}

/* /proc lists processes by ascending pid. */
int process_list_all(struct process_list *out)
{
    cleanup_dir DIR *dir = opendir("/proc");
    if (!dir)
        return -errno;
    for (const struct dirent *entry = NULL; (entry = readdir(dir));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct process process;
        if (pid > 0 && process_read(pid, &process) == 0)
            ARRAY_APPEND(out, process);
    }
    return 0;
}

static int compare_pid(const void *key, const void *item)
{
    return *(const pid_t *)key - ((const struct process *)item)->pid;
}

const struct process *process_list_find(const struct process_list *list, pid_t pid)
{
    return list->count ? bsearch(&pid, list->items, list->count, sizeof(*list->items), compare_pid) : NULL;
}

static bool descends_from(const struct process_list *all, const struct process *process, pid_t ancestor)
{
    /* The list is no snapshot, so reused pids could form a loop. */
    for (size_t steps = 0; process && steps < all->count; steps++) {
        if (process->parent == ancestor)
            return true;
        process = process_list_find(all, process->parent);
    }
    return false;
}

static void add_children_of_thread(int tasks_fd, const char *thread, pid_t parent, struct process_list *out)
{
    cleanup_free char *path = xasprintf("%s/children", thread);
    cleanup_buffer struct buffer text = {0};
    if (read_file_at(tasks_fd, path, LIMIT_CHILDREN_BYTES, &text) < 0 || !text.data)
        return;
    char *cursor = text.data;
    for (pid_t pid = 0; (pid = (pid_t)strtol(cursor, &cursor, 10)) > 0;) {
        struct process child;
        if (process_read(pid, &child) == 0 && child.parent == parent)
            ARRAY_APPEND(out, child);
    }
}

static void add_children(pid_t parent, struct process_list *out)
{
    cleanup_free char *path = xasprintf("/proc/%d/task", parent);
    cleanup_dir DIR *tasks = opendir(path);
    for (const struct dirent *entry = NULL; tasks && (entry = readdir(tasks));)
        if (entry->d_name[0] != '.')
            add_children_of_thread(dirfd(tasks), entry->d_name, parent, out);
}

int process_list_descendants(pid_t ancestor, struct process_list *out)
{
    if (access("/proc/thread-self/children", F_OK) == 0) {
        add_children(ancestor, out);
        for (size_t i = 0; i < out->count; i++)
            add_children(out->items[i].pid, out);
        /* A process begins with its pid. */
        if (out->count > 1)
            qsort(out->items, out->count, sizeof(*out->items), compare_pid);
        return 0;
    }
    cleanup_process_list struct process_list all = {0};
    int r = process_list_all(&all);
    for (size_t i = 0; i < all.count; i++)
        if (descends_from(&all, &all.items[i], ancestor))
            ARRAY_APPEND(out, all.items[i]);
    return r;
}

void process_list_free(struct process_list *list)
{
    free(list->items);
    *list = (struct process_list){0};
}

void process_signal(const struct process *process, int signal)
{
    cleanup_fd int pidfd = pidfd_open(process->pid, 0);
    struct process now;
    if (process_read(process->pid, &now) < 0 || now.started != process->started)
        return;
    if (pidfd < 0 || pidfd_send_signal(pidfd, signal, NULL, 0) < 0)
        (void)kill(process->pid, signal);
}

/* A process's clock counts nanoseconds, of all its threads. A child that came and went shows in its parent's. */
static bool add_clock(struct process_activity *activity, pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return false;
    const uint64_t parts[] = {(uint64_t)pid, (uint64_t)used.tv_sec, (uint64_t)used.tv_nsec};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        activity->fingerprint = (activity->fingerprint ^ parts[i]) * FINGERPRINT_PRIME;
    activity->processes++;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than LIMIT_ACTIVITY_THREADS */
bool process_activity_add(struct process_activity *activity, pid_t pid)
{
    cleanup_free char *tasks_path = xasprintf("/proc/%d/task", pid);
    cleanup_dir DIR *tasks = opendir(tasks_path);
    if (!tasks)
        return false;
    for (const struct dirent *task; (task = readdir(tasks));) {
        if (task->d_name[0] == '.')
            continue;
        cleanup_free char *path = xasprintf("%s/children", task->d_name);
        cleanup_buffer struct buffer children = {0};
        if (++activity->threads > LIMIT_ACTIVITY_THREADS ||
            read_file_at(dirfd(tasks), path, LIMIT_ACTIVITY_CHILDREN_BYTES, &children) < 0)
            return false;
        char *cursor = children.data;
        for (pid_t child; cursor && (child = (pid_t)strtol(cursor, &cursor, 10)) > 0;)
            if (!add_clock(activity, child) || !process_activity_add(activity, child))
                return false;
    }
    return true;
}
