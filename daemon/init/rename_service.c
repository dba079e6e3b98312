#include "daemon/init/rename_service.h"

#include <fcntl.h>
#include <inttypes.h>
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

#include "daemon/init/directory_move.h"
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

struct arguments {
    bool is_link;
    int from_fd;
    uint64_t from;
    int to_fd;
    uint64_t to;
    unsigned flags;
};

/* One of the two names in a call. Once it is resolved, `path` ends before `name`. */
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

static bool is_on_overlay(const struct operand *operand)
{
    struct statfs filesystem;
    return fstatfs(operand->parent_fd, &filesystem) == 0 && filesystem.f_type == OVERLAYFS_SUPER_MAGIC;
}

static bool is_overlay_directory(const struct operand *operand)
{
    struct stat status;
    return fstatat(operand->parent_fd, operand->name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode) &&
           is_on_overlay(operand);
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
    for (size_t i = 0; i < sandbox->staging.tree_count; i++) {
        const struct staged_tree *tree = &sandbox->staging.trees[i];
        if (!path_is_within(parent, tree->path))
            continue;
        const char *rest = parent + strlen(tree->path);
        *ret_masks = &tree->masks;
        return rest[0] ? xasprintf("%s/%s", rest + 1, from->name) : xstrdup(from->name);
    }
    return NULL;
}

static int move_by_twin(const struct call *call, const struct operand *from, int to_parent_fd, const char *to_name,
                        unsigned flags)
{
    struct directory_move move = {
        .from_parent_fd = from->parent_fd,
        .from_name = from->name,
        .to_parent_fd = to_parent_fd,
        .to_name = to_name,
        .flags = flags,
        .wanted = caller_waits,
        .context = call,
    };
    cleanup_free char *path = find_masks(call->sandbox, from, &move.masks);
    move.path = path;
    return directory_move(&move);
}

/* Leaves the directory where it is, but wholly in the upper layer, where the overlay can exchange it. */
static int lift(const struct call *call, const struct operand *operand)
{
    if (!is_overlay_directory(operand))
        return 0;
    const struct mask_set *masks = NULL;
    cleanup_free char *path = find_masks(call->sandbox, operand, &masks);
    if (path && mask_set_find_beneath(masks, path))
        return -EXDEV;
    cleanup_free char *aside = xasprintf(".sandboxd-exchange-%" PRIx64, (uint64_t)call->notification.id);
    int r = move_by_twin(call, operand, operand->parent_fd, aside, RENAME_NOREPLACE);
    if (r == 0 && renameat(operand->parent_fd, aside, operand->parent_fd, operand->name) < 0)
        return -errno;
    return r;
}

static int rename_directory(const struct call *call, const struct operand *from, const struct operand *to,
                            unsigned flags)
{
    if (renameat2(from->parent_fd, from->name, to->parent_fd, to->name, flags) == 0)
        return 0;
    if (errno != EXDEV)
        return -errno;
    if (!(flags & RENAME_EXCHANGE))
        return move_by_twin(call, from, to->parent_fd, to->name, flags);

    int r = lift(call, from);
    if (r == 0)
        r = lift(call, to);
    if (r == 0 && renameat2(from->parent_fd, from->name, to->parent_fd, to->name, flags) < 0)
        return -errno;
    return r;
}

/* git links its new objects from names that begin with "tmp_", and those are in the upper layer already. */
static bool is_git_object(const struct operand *operand)
{
    return operand->name != operand->path && strstr(operand->path, "/objects") &&
           !string_starts_with(operand->name, "tmp_") && is_on_overlay(operand);
}

/* A local clone dies if a link has another inode number than the file had, but copies if it cannot link. */
static int link_git_object(const struct operand *from, const struct operand *to)
{
    struct stat before;
    struct stat after;
    if (fstatat(from->parent_fd, from->name, &before, AT_SYMLINK_NOFOLLOW) < 0 ||
        linkat(from->parent_fd, from->name, to->parent_fd, to->name, 0) < 0)
        return LEAVE_TO_KERNEL;
    if (fstatat(to->parent_fd, to->name, &after, AT_SYMLINK_NOFOLLOW) < 0 ||
        (before.st_ino == after.st_ino && before.st_dev == after.st_dev))
        return 0;
    return unlinkat(to->parent_fd, to->name, 0) < 0 ? 0 : -EXDEV;
}

/* Newer architectures have only the calls that take directories. */
static struct arguments decode(const struct seccomp_data *data)
{
#ifdef SYS_rename
    if (data->nr == SYS_rename || data->nr == SYS_link)
        return (struct arguments){data->nr == SYS_link, AT_FDCWD, data->args[0], AT_FDCWD, data->args[1], 0};
#endif
    bool has_flags = data->nr == SYS_renameat2 || data->nr == SYS_linkat;
    return (struct arguments){
        .is_link = data->nr == SYS_linkat,
        .from_fd = (int)data->args[0],
        .from = data->args[1],
        .to_fd = (int)data->args[2],
        .to = data->args[3],
        .flags = has_flags ? (unsigned)data->args[4] : 0,
    };
}

/* Returns the call's result, or LEAVE_TO_KERNEL. */
static int carry_out(const struct call *call)
{
    struct arguments given = decode(&call->notification.data);
    pid_t pid = (pid_t)call->notification.pid;
    CLEANUP(operand_free) struct operand from = {.parent_fd = -1};
    CLEANUP(operand_free) struct operand to = {.parent_fd = -1};
    unsigned known_flags = given.is_link ? 0 : RENAME_NOREPLACE | RENAME_EXCHANGE;
    if (given.flags & ~known_flags || !operand_resolve(&from, pid, given.from_fd, given.from))
        return LEAVE_TO_KERNEL;

    bool is_ours = given.is_link ? is_git_object(&from) : given.flags & RENAME_EXCHANGE || is_overlay_directory(&from);
    if (!is_ours || !operand_resolve(&to, pid, given.to_fd, given.to) || !on_one_mount(from.parent_fd, to.parent_fd) ||
        !is_on_overlay(&to) || !caller_waits(call))
        return LEAVE_TO_KERNEL;
    return given.is_link ? link_git_object(&from, &to) : rename_directory(call, &from, &to, given.flags);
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
