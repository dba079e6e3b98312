#include "daemon/init/owner_calls.h"

#include <fcntl.h>
#include <inttypes.h>
#include <seccomp.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "backends/sys/fd.h"
#include "backends/sys/file_access.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define LIMIT_MAP_BYTES 65536
#define ID_UNCHANGED UINT32_MAX

struct arguments {
    int dir_fd;
    bool has_path;
    uint64_t path;
    uid_t uid;
    gid_t gid;
    unsigned flags;
};

static bool decode(const struct seccomp_data *data, struct arguments *ret)
{
    int number = data->nr;
    const __u64 *args = data->args;
    if (number == SCMP_SYS(chown) || number == SCMP_SYS(lchown))
        *ret = (struct arguments){AT_FDCWD,       true,           args[0],
                                  (uid_t)args[1], (gid_t)args[2], number == SCMP_SYS(chown) ? 0 : AT_SYMLINK_NOFOLLOW};
    else if (number == SCMP_SYS(fchown))
        *ret = (struct arguments){(int)args[0], false, 0, (uid_t)args[1], (gid_t)args[2], AT_EMPTY_PATH};
    else if (number == SCMP_SYS(fchownat))
        *ret = (struct arguments){(int)args[0], true, args[1], (uid_t)args[2], (gid_t)args[3], (unsigned)args[4]};
    else
        return false;
    return true;
}

/* `kind` is "uid" or "gid". */
static bool is_mapped(pid_t pid, const char *kind, uint32_t id)
{
    cleanup_free char *path = xasprintf("/proc/%d/%s_map", pid, kind);
    cleanup_buffer struct buffer map = {0};
    if (read_file_at(AT_FDCWD, path, LIMIT_MAP_BYTES, &map) < 0)
        return true;
    for (char *cursor = map.data; cursor;) {
        uintmax_t first = strtoumax(cursor, &cursor, 10);
        (void)strtoumax(cursor, &cursor, 10);
        uintmax_t count = strtoumax(cursor, &cursor, 10);
        if (count == 0)
            break;
        if (id >= first && id - first < count)
            return true;
    }
    return false;
}

/* Gives EPERM where init cannot see what the process means: it is not dumpable, or the path leads through /proc. */
static int open_target(const struct held_call *held, const struct arguments *given)
{
    char path[PATH_MAX] = "";
    int r = given->has_path ? held_call_read_string(held, given->path, path, sizeof(path)) : 0;
    if (r < 0)
        return r == -EACCES ? -EPERM : r;
    if (!path[0] && !(given->flags & AT_EMPTY_PATH))
        return -ENOENT;
    if (!given->has_path && given->dir_fd < 0)
        return -EBADF;
    int fd = held_call_open(held, given->dir_fd, path, !(given->flags & AT_SYMLINK_NOFOLLOW));
    bool is_out_of_sight = !path[0] || string_starts_with(path, "/dev/") || string_starts_with(path, "/proc/");
    return is_out_of_sight && (fd == -EACCES || fd == -ELOOP) ? -EPERM : fd;
}

static bool is_callers_group(const struct credentials *caller, gid_t group)
{
    for (size_t i = 0; i < caller->group_count; i++)
        if (caller->groups[i] == group)
            return true;
    return false;
}

bool is_workspaces_own(const struct sandbox *sandbox, int fd)
{
    char path[PATH_MAX] = "";
    const struct view_entry *entry = readlink(fd_path(fd).text, path, sizeof(path) - 1) > 0 && path[0] == '/'
                                         ? view_find(&sandbox->plan.view, path)
                                         : NULL;
    if (entry && entry->access == VIEW_STAGED)
        return sandbox_tree_at(sandbox, entry->path)->kind != STAGED_DIRECT;
    return entry && (entry->access == VIEW_PRIVATE || entry->access == VIEW_BORROWED);
}

/* No process in here can give a file a group that is not mapped, so the file gets a note for the apply. One that takes
 * no attribute, such as a symbolic link, has no group that matters. */
static long note_group(int fd, const struct stat *status, gid_t group)
{
    if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode))
        return 0;
    const struct fd_path path = fd_path(fd);
    cleanup_free char *text = xasprintf("%u", group);
    bool is_lifted = !(status->st_mode & S_IWUSR) && chmod(path.text, (status->st_mode & ALLPERMS) | S_IWUSR) == 0;
    int r = setxattr(path.text, WANTED_GROUP_ATTRIBUTE, text, strlen(text), 0);
    if (is_lifted)
        (void)chmod(path.text, status->st_mode & ALLPERMS);
    return r < 0 ? -EPERM : 0;
}

static long carry_out(const struct held_call *held, const struct arguments *given)
{
    bool keeps_owner = given->uid == ID_UNCHANGED || given->uid == geteuid();
    bool knows_owner = keeps_owner || is_mapped(held->pid, "uid", given->uid);
    bool knows_group = given->gid == ID_UNCHANGED || given->gid == getegid() || is_mapped(held->pid, "gid", given->gid);
    if ((knows_owner && knows_group) || given->flags & ~(unsigned)(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
        return REPLY_CONTINUE;

    cleanup_fd int fd = open_target(held, given);
    struct stat status;
    if (fd < 0)
        return fd;
    if (!keeps_owner || fstat(fd, &status) < 0 || status.st_uid != geteuid())
        return -EPERM;
    /* A group that is not mapped shows as the overflow id, and an owner may always name the group that a file has. */
    if (status.st_gid == given->gid)
        return 0;
    return is_callers_group(&held->sandbox->plan.credentials, given->gid) && is_workspaces_own(held->sandbox, fd)
               ? note_group(fd, &status, given->gid)
               : -EPERM;
}

bool owner_calls_answer(const struct held_call *held, long *ret)
{
    struct arguments given;
    if (!decode(&held->data, &given))
        return false;
    *ret = carry_out(held, &given);
    return true;
}
