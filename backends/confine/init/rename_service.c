#include "backends/confine/init/rename_service.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "backends/confine/init/directory_move.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* Linux 6.6: wake the other side on the same CPU. */
#define NOTIFY_SET_FLAGS SECCOMP_IOW(4, __u64)
#define NOTIFY_SYNC_WAKE_UP 1UL

#define LEAVE_TO_KERNEL 1

struct call {
    const struct sandbox *sandbox;
    struct seccomp_notif notification;
};

/* One of the two names in a rename. */
struct operand {
    char path[PATH_MAX];
    const char *name;
    int parent_fd;
};

static void operand_free(struct operand *operand)
{
    fd_close(&operand->parent_fd);
}

static bool read_path(pid_t pid, uint64_t address, char *path)
{
    /* A read that runs into an unmapped page ends early at a boundary of the vector, so the first page goes apart. */
    size_t first = MIN(PATH_MAX, 4096 - address % 4096);
    char *start = (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): in the other process */
    struct iovec remote[] = {{start, first}, {start + first, PATH_MAX - first}};
    ssize_t size = process_vm_readv(pid, &(struct iovec){path, PATH_MAX}, 1, remote, ARRAY_SIZE(remote), 0);
    return size > 0 && memchr(path, '\0', (size_t)size) && path[0];
}

static int open_start(pid_t pid, int dir_fd, const char *path)
{
    char link[64] = "/";
    if (path[0] != '/' && dir_fd == AT_FDCWD)
        snprintf(link, sizeof(link), "/proc/%d/cwd", pid);
    else if (path[0] != '/')
        snprintf(link, sizeof(link), "/proc/%d/fd/%d", pid, dir_fd);
    return open(link, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool operand_resolve(struct operand *operand, pid_t pid, int dir_fd, uint64_t address)
{
    char *path = operand->path;
    if (!read_path(pid, address, path))
        return false;
    cleanup_fd int start_fd = open_start(pid, dir_fd, path);
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
        path[length - 1] = '\0';
    char *slash = strrchr(path, '/');
    operand->name = slash ? slash + 1 : path;
    if (!slash) {
        operand->parent_fd = TAKE_FD(start_fd);
        return operand->parent_fd >= 0;
    }
    *slash = '\0';
    /* To init, /proc/self would mean init. */
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
    operand->parent_fd = (int)syscall(SYS_openat2, start_fd, path[0] ? path : "/", &how, sizeof(how));
    return operand->parent_fd >= 0;
}

static bool is_overlay_directory(const struct operand *operand)
{
    struct stat status;
    struct statfs filesystem;
    return fstatat(operand->parent_fd, operand->name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode) &&
           fstatfs(operand->parent_fd, &filesystem) == 0 && filesystem.f_type == OVERLAYFS_SUPER_MAGIC;
}

static bool on_one_mount(int a_fd, int b_fd)
{
    struct statx a;
    struct statx b;
    return statx(a_fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &a) == 0 &&
           statx(b_fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &b) == 0 && a.stx_mnt_id == b.stx_mnt_id;
}

static bool caller_waits(const void *context)
{
    const struct call *call = context;
    return ioctl(call->sandbox->rename_fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->notification.id) == 0;
}

/* Names the masks of the tree that holds the directory, and where in that tree it is. */
static char *find_masks(const struct sandbox *sandbox, const struct operand *from, const struct mask_set **ret_masks)
{
    char link[64];
    char parent[PATH_MAX] = {0};
    snprintf(link, sizeof(link), "/proc/self/fd/%d", from->parent_fd);
    if (readlink(link, parent, sizeof(parent) - 1) < 0)
        return NULL;
    for (size_t i = 0; i < sandbox->view.tree_count; i++) {
        const struct view_tree *tree = &sandbox->view.trees[i];
        if (!path_is_within(parent, tree->path))
            continue;
        const char *rest = parent + strlen(tree->path);
        *ret_masks = &tree->masks;
        return rest[0] ? xasprintf("%s/%s", rest + 1, from->name) : xstrdup(from->name);
    }
    return NULL;
}

/* Returns the call's result, or LEAVE_TO_KERNEL. */
static int carry_out(const struct call *call)
{
    const struct seccomp_data *data = &call->notification.data;
    bool has_directories = data->nr == SYS_renameat2;
#ifdef SYS_renameat
    has_directories |= data->nr == SYS_renameat;
#endif
    unsigned flags = data->nr == SYS_renameat2 ? (unsigned)data->args[4] : 0;
    pid_t pid = (pid_t)call->notification.pid;

    CLEANUP(operand_free) struct operand from;
    CLEANUP(operand_free) struct operand to;
    from.parent_fd = to.parent_fd = -1;
    if (flags & ~RENAME_NOREPLACE ||
        !operand_resolve(&from, pid, has_directories ? (int)data->args[0] : AT_FDCWD,
                         data->args[has_directories ? 1 : 0]) ||
        !is_overlay_directory(&from) ||
        !operand_resolve(&to, pid, has_directories ? (int)data->args[2] : AT_FDCWD,
                         data->args[has_directories ? 3 : 1]) ||
        !on_one_mount(from.parent_fd, to.parent_fd) || !caller_waits(call))
        return LEAVE_TO_KERNEL;

    if (renameat2(from.parent_fd, from.name, to.parent_fd, to.name, flags) == 0)
        return 0;
    if (errno != EXDEV)
        return -errno;

    struct directory_move move = {
        .from_parent_fd = from.parent_fd,
        .from_name = from.name,
        .to_parent_fd = to.parent_fd,
        .to_name = to.name,
        .flags = flags,
        .wanted = caller_waits,
        .context = call,
    };
    cleanup_free char *path = find_masks(call->sandbox, &from, &move.masks);
    move.path = path;
    return directory_move(&move);
}

static void serve_one(const struct sandbox *sandbox)
{
    struct call call = {.sandbox = sandbox};
    if (ioctl(sandbox->rename_fd, SECCOMP_IOCTL_NOTIF_RECV, &call.notification) < 0)
        return;
    int r = carry_out(&call);
    struct seccomp_notif_resp response = {
        .id = call.notification.id,
        .error = MIN(r, 0),
        .flags = r == LEAVE_TO_KERNEL ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0,
    };
    (void)ioctl(sandbox->rename_fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

/* The listener hangs up when the last process under the filter has been reaped. */
static void *serve(void *argument)
{
    const struct sandbox *sandbox = argument;
    for (;;) {
        struct pollfd listener = {sandbox->rename_fd, POLLIN};
        if (poll(&listener, 1, -1) > 0 && listener.revents & (POLLHUP | POLLNVAL))
            return NULL;
        if (listener.revents & POLLIN)
            serve_one(sandbox);
    }
}

bool rename_service_start(struct rename_service *service, struct sandbox *sandbox)
{
    (void)ioctl(sandbox->rename_fd, NOTIFY_SET_FLAGS, NOTIFY_SYNC_WAKE_UP);
    service->running = pthread_create(&service->thread, NULL, serve, sandbox) == 0;
    if (!service->running)
        serve_one(sandbox);
    return service->running;
}

void rename_service_stop(struct rename_service *service)
{
    if (service->running)
        pthread_join(service->thread, NULL);
    service->running = false;
}
