#include "daemon/init/rename_calls.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "backends/sys/fd.h"
#include "daemon/init/directory_move.h"
#include "daemon/init/link_origin.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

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

static bool operand_resolve(struct operand *operand, const struct held_call *held, int dir_fd, uint64_t address)
{
    char *path = operand->path;
    if (held_call_read_string(held, address, path, sizeof(operand->path)) < 0 || !path[0])
        return false;
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
        path[length - 1] = '\0';
    char *slash = strrchr(path, '/');
    operand->name = slash ? slash + 1 : path;
    if (slash)
        *slash = '\0';
    operand->parent_fd = held_call_open(held, dir_fd, slash == path ? "/" : slash ? path : "", true);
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

static int rename_directory(const struct held_call *held, const struct operand *from, const struct operand *to,
                            unsigned flags)
{
    if (renameat2(from->parent_fd, from->name, to->parent_fd, to->name, flags) == 0)
        return 0;
    if (errno != EXDEV)
        return -errno;
    const struct place old = {from->parent_fd, from->name};
    const struct place new = {to->parent_fd, to->name};
    if (!(flags & RENAME_EXCHANGE))
        return directory_move(held, old, new, flags);
    int r = is_overlay_directory(from) ? directory_lift(held, old) : 0;
    if (r == 0 && is_overlay_directory(to))
        r = directory_lift(held, new);
    return r < 0 ? r : or_errno(renameat2(from->parent_fd, from->name, to->parent_fd, to->name, flags));
}

static bool is_among_git_objects(const struct operand *operand)
{
    return operand->name != operand->path && strstr(operand->path, "/objects");
}

/* Any directory may be called "objects"; git's lies beside a HEAD. */
static bool is_git_object(const struct operand *operand)
{
    static const char *const heads[] = {"../../HEAD", "../../../HEAD", "../HEAD"};
    for (size_t i = 0; is_among_git_objects(operand) && i < ARRAY_SIZE(heads); i++)
        if (faccessat(operand->parent_fd, heads[i], F_OK, 0) == 0)
            return true;
    return false;
}

/* A local clone dies if a link has another inode number than the file had, but copies if it cannot link. */
static long link_git_object(const struct operand *from, const struct operand *to)
{
    struct stat before;
    struct stat after;
    if (fstatat(from->parent_fd, from->name, &before, AT_SYMLINK_NOFOLLOW) < 0 ||
        linkat(from->parent_fd, from->name, to->parent_fd, to->name, 0) < 0)
        return REPLY_CONTINUE;
    if (fstatat(to->parent_fd, to->name, &after, AT_SYMLINK_NOFOLLOW) < 0 ||
        (before.st_ino == after.st_ino && before.st_dev == after.st_dev))
        return 0;
    return unlinkat(to->parent_fd, to->name, 0) < 0 ? 0 : -EXDEV;
}

/* linkat(2) can be asked to follow a symbolic link, and then it is the target that gets a name. */
static bool operand_follow(struct operand *operand, const struct held_call *held, int dir_fd, uint64_t address)
{
    char *path = operand->path;
    cleanup_fd int fd = held_call_read_string(held, address, path, sizeof(operand->path)) < 0
                            ? -1
                            : held_call_open(held, dir_fd, path, true);
    ssize_t length = fd < 0 ? -1 : readlink(fd_path(fd).text, path, sizeof(operand->path) - 1);
    path[MAX(length, 0)] = '\0';
    char *slash = strrchr(path, '/');
    if (!slash)
        return false;
    *slash = '\0';
    operand->name = slash + 1;
    operand->parent_fd = held_call_open(held, AT_FDCWD, path[0] ? path : "/", true);
    return operand->parent_fd >= 0;
}

static long prepare_link(const struct held_call *held, struct arguments given)
{
    CLEANUP(operand_free) struct operand from = {.parent_fd = -1};
    CLEANUP(operand_free) struct operand to = {.parent_fd = -1};
    bool is_found = given.flags & (AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)
                        ? operand_follow(&from, held, given.from_fd, given.from)
                        : operand_resolve(&from, held, given.from_fd, given.from);
    /* git links its new objects from names that begin with "tmp_", and those are in the upper layer already. */
    if (!is_found || (is_among_git_objects(&from) && string_starts_with(from.name, "tmp_")) || !is_on_overlay(&from) ||
        !operand_resolve(&to, held, given.to_fd, given.to) || !on_one_mount(from.parent_fd, to.parent_fd) ||
        is_overlay_directory(&from) || faccessat(to.parent_fd, to.name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return REPLY_CONTINUE;
    if (!given.flags && is_git_object(&from))
        return link_git_object(&from, &to);
    link_origin_prepare((struct place){from.parent_fd, from.name});
    return REPLY_CONTINUE;
}

static bool decode(const struct seccomp_data *data, struct arguments *ret)
{
    int number = data->nr;
    const __u64 *args = data->args;
    if (number == SCMP_SYS(rename) || number == SCMP_SYS(link))
        *ret = (struct arguments){number == SCMP_SYS(link), AT_FDCWD, args[0], AT_FDCWD, args[1]};
    else if (number == SCMP_SYS(renameat) || number == SCMP_SYS(renameat2) || number == SCMP_SYS(linkat))
        *ret = (struct arguments){number == SCMP_SYS(linkat),
                                  (int)args[0],
                                  args[1],
                                  (int)args[2],
                                  args[3],
                                  number == SCMP_SYS(renameat) ? 0 : (unsigned)args[4]};
    else
        return false;
    return true;
}

static long carry_out_rename(const struct held_call *held, struct arguments given)
{
    CLEANUP(operand_free) struct operand from = {.parent_fd = -1};
    CLEANUP(operand_free) struct operand to = {.parent_fd = -1};
    if (given.flags & ~(unsigned)(RENAME_NOREPLACE | RENAME_EXCHANGE) ||
        !operand_resolve(&from, held, given.from_fd, given.from))
        return REPLY_CONTINUE;

    bool is_ours = given.flags & RENAME_EXCHANGE || is_overlay_directory(&from);
    if (!is_ours || !operand_resolve(&to, held, given.to_fd, given.to) || !on_one_mount(from.parent_fd, to.parent_fd) ||
        !is_on_overlay(&to))
        return REPLY_CONTINUE;
    return rename_directory(held, &from, &to, given.flags);
}

bool rename_calls_answer(const struct held_call *held, long *ret)
{
    struct arguments given;
    if (!decode(&held->data, &given))
        return false;
    *ret = given.is_link ? prepare_link(held, given) : carry_out_rename(held, given);
    return true;
}
