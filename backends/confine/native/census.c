#include "backends/confine/native/census.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "backends/confine/mount_calls.h"
#include "backends/sys/beneath.h"
#include "backends/sys/fd.h"
#include "backends/sys/linux/command_mark.h"
#include "backends/sys/linux/kernel_file.h"
#include "backends/sys/process_tree.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define LIMIT_TABLE_BYTES (128L * 1024 * 1024)
#define LIMIT_SMALL_FILE_BYTES 4096
#define DELETED_SUFFIX " (deleted)"
/* How the kernel packs a device number in fdinfo. */
#define KERNEL_MINOR_BITS 20

struct visit {
    const struct census_district *district;
    struct census *census;
    int proc_fd;
    struct strv namespaces; /* of mounts, whose tables have been read */
};

/* A process that is not dumpable shows only its table of mounts. */
static bool has_mount(const struct visit *visit)
{
    const dev_t device = visit->district->devices[0];
    cleanup_fd int root_fd = openat(visit->proc_fd, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd >= 0) {
        cleanup_fd int fd = open_beneath(root_fd, visit->district->paths.items[0] + 1, O_PATH | O_DIRECTORY, 0);
        struct stat status;
        return fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == device;
    }
    cleanup_buffer struct buffer table = {0};
    cleanup_free char *number = xasprintf(" %u:%u / ", major(device), minor(device));
    return read_file_at(visit->proc_fd, "mountinfo", LIMIT_TABLE_BYTES, &table) == 0 &&
           strstr(buffer_string(&table), number);
}

/* Returns whether the link leads to an inotify instance. */
static bool add_held(const struct visit *visit, int dir_fd, const char *name, struct resident *resident)
{
    char path[PATH_MAX];
    ssize_t size = readlinkat(dir_fd, name, path, sizeof(path) - 1);
    path[MAX(size, 0)] = '\0';
    size_t kept = (size_t)MAX(size - (ssize_t)strlen(DELETED_SUFFIX), 0);
    if (string_equal(path + kept, DELETED_SUFFIX))
        path[kept] = '\0';
    if (!path_is_within_any(path, &visit->district->paths))
        return string_equal(path, "anon_inode:inotify");
    if (resident->held.count < LIMIT_CENSUS_PATHS)
        strv_add(&resident->held, path);
    else
        visit->census->is_partial = true;
    return false;
}

static void add_watches(const struct visit *visit, const char *descriptor, int64_t pid)
{
    cleanup_free char *name = xasprintf("fdinfo/%s", descriptor);
    cleanup_buffer struct buffer info = {0};
    (void)read_file_at(visit->proc_fd, name, LIMIT_TABLE_BYTES, &info);
    struct buffer *watches = &visit->census->watches;
    for (char *at = info.data; at && (at = strstr(at, " ino:"));) {
        struct census_watch watch = {.pid = pid, .inode = strtoull(at + strlen(" ino:"), &at, 16)};
        unsigned long packed = string_starts_with(at, " sdev:") ? strtoul(at + strlen(" sdev:"), &at, 16) : 0;
        dev_t device = makedev(packed >> KERNEL_MINOR_BITS, packed & ((1UL << KERNEL_MINOR_BITS) - 1));
        while (watch.tree < visit->district->paths.count && visit->district->devices[watch.tree] != device)
            watch.tree++;
        if (watches->size / sizeof(watch) == LIMIT_CENSUS_WATCHES)
            visit->census->is_partial = true;
        else if (watch.tree < visit->district->paths.count)
            buffer_append(watches, &watch, sizeof(watch));
    }
}

static void add_mount_points(struct visit *visit)
{
    char namespace[64] = {0};
    if (readlinkat(visit->proc_fd, "ns/mnt", namespace, sizeof(namespace) - 1) > 0 &&
        strv_contains(&visit->namespaces, namespace))
        return;
    strv_add(&visit->namespaces, namespace);
    cleanup_strv struct strv points = {0};
    mount_points_list(fd_path(visit->proc_fd).text, &points);
    STRV_EACH (point, &points)
        if (path_is_within_any(point, &visit->district->paths) && !strv_contains(&visit->district->paths, point))
            strv_add(&visit->census->mount_points, point);
    strv_sort_unique(&visit->census->mount_points);
}

static void add_details(struct visit *visit, struct resident *resident)
{
    add_held(visit, visit->proc_fd, "cwd", resident);
    add_held(visit, visit->proc_fd, "exe", resident);
    int fd = openat(visit->proc_fd, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cleanup_dir DIR *descriptors = fd < 0 ? NULL : fdopendir(fd);
    for (const struct dirent *entry = NULL; descriptors && (entry = readdir(descriptors));)
        if (add_held(visit, fd, entry->d_name, resident))
            add_watches(visit, entry->d_name, resident->pid);
}

static void visit_process(struct visit *visit, const struct process *process, bool with_details)
{
    /* Another user's. */
    if (kill(process->pid, 0) < 0)
        return;
    struct rlimit mark = {RLIM_INFINITY};
    (void)prlimit(process->pid, RLIMIT_LOCKS, NULL, &mark);
    int64_t began_us = command_mark_began_us(mark.rlim_cur);
    cleanup_buffer struct buffer name = {0};
    (void)read_file_at(visit->proc_fd, "comm", LIMIT_SMALL_FILE_BYTES, &name);
    buffer_truncate(&name, strcspn(buffer_string(&name), "\n"));
    bool is_supervisor = began_us < 0 && string_starts_with(buffer_string(&name), "sandboxd");
    if ((is_supervisor && !with_details) || !has_mount(visit))
        return;
    if (with_details)
        add_mount_points(visit);
    if (is_supervisor)
        return;

    /* Read again, since it may have reaped a child between being listed and having its children listed. */
    struct process now = *process;
    (void)process_read(process->pid, &now);
    cleanup_buffer struct buffer counters = {0};
    (void)read_file_at(visit->proc_fd, "io", LIMIT_SMALL_FILE_BYTES, &counters);
    struct resident *resident = census_add(visit->census);
    *resident = (struct resident){
        .pid = process->pid,
        .started = process->started,
        .command_began = MAX(began_us, 0),
        .disk_bytes = MAX(kernel_text_number(&counters, "write_bytes:"), -1),
        .any_bytes = MAX(kernel_text_number(&counters, "wchar:"), -1),
        .child_faults = now.child_faults,
        .name = xstrdup(buffer_string(&name)),
    };
    if (with_details)
        add_details(visit, resident);
}

/* A child that is ending is no resident any more, and has not yet added to its parent's counters either. */
static void count_ending_children(const struct process_list *processes, struct census *census)
{
    for (const struct process *child = processes->items; child < processes->items + processes->count; child++) {
        const struct resident *parent = census_find(census, child->pid) ? NULL : census_find(census, child->parent);
        if (parent)
            census->residents[parent - census->residents].child_faults += child->pid;
    }
}

void census_take(const struct census_district *district, bool with_details, struct census *out)
{
    cleanup_process_list struct process_list processes = {0};
    out->is_partial = process_list_descendants(district->ancestor, &processes) < 0;
    struct visit visit = {district, out};
    for (const struct process *process = processes.items; process < processes.items + processes.count; process++) {
        out->is_partial |= out->count == LIMIT_CENSUS_PROCESSES;
        if (process->zombie || out->count == LIMIT_CENSUS_PROCESSES)
            continue;
        char path[32];
        snprintf(path, sizeof(path), "/proc/%d", process->pid);
        cleanup_fd int proc_fd = visit.proc_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (proc_fd >= 0)
            visit_process(&visit, process, with_details);
    }
    strv_free(&visit.namespaces);
    count_ending_children(&processes, out);
}
