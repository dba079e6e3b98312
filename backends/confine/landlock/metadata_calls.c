/* Landlock lets a command change the mode, owner, times and attributes of any file that it owns, and before ABI 3
 * truncate it. The broker makes these calls itself, for files that the command may write. */
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/fsverity.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#include "backends/confine/landlock/broker.h"
#include "backends/sys/fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

/* Newer than libseccomp 2.5, and the same on every architecture. */
#define NR_FCHMODAT2 452
#define NR_SETXATTRAT 463
#define NR_REMOVEXATTRAT 466
#define NR_FILE_SETATTR 469

#define NO_FLAGS 0

/* `values` are the arguments after those that name the file. */
typedef int change_function(const struct held_call *held, int fd, const __u64 *values);

static int change_mode(const struct held_call *held, int fd, const __u64 *values)
{
    (void)held;
    return or_errno(chmod(fd_path(fd).text, (mode_t)values[0]));
}

static int change_owner(const struct held_call *held, int fd, const __u64 *values)
{
    (void)held;
    return or_errno(fchownat(fd, "", (uid_t)values[0], (gid_t)values[1], AT_EMPTY_PATH));
}

static int change_size(const struct held_call *held, int fd, const __u64 *values)
{
    (void)held;
    return or_errno(truncate(fd_path(fd).text, (off_t)values[0]));
}

static int set_times(int fd, const struct timespec *times)
{
    return or_errno(utimensat(AT_FDCWD, fd_path(fd).text, times, 0));
}

static int change_times_ns(const struct held_call *held, int fd, const __u64 *values)
{
    struct timespec times[2];
    int r = values[0] ? held_call_read(held, values[0], times, sizeof(times)) : 0;
    return r < 0 ? r : set_times(fd, values[0] ? times : NULL);
}

static int change_times_us(const struct held_call *held, int fd, const __u64 *values)
{
    struct timeval given[2] = {0};
    int r = values[0] ? held_call_read(held, values[0], given, sizeof(given)) : 0;
    if (r < 0 || !values[0])
        return r < 0 ? r : set_times(fd, NULL);
    struct timespec times[2];
    for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
        times[i].tv_sec = given[i].tv_sec;
        if (__builtin_mul_overflow(given[i].tv_usec, NS_PER_US, &times[i].tv_nsec))
            return -EINVAL;
    }
    return set_times(fd, times);
}

static int change_times_s(const struct held_call *held, int fd, const __u64 *values)
{
    struct utimbuf given = {0};
    int r = values[0] ? held_call_read(held, values[0], &given, sizeof(given)) : 0;
    const struct timespec times[] = {{.tv_sec = given.actime}, {.tv_sec = given.modtime}};
    return r < 0 ? r : set_times(fd, values[0] ? times : NULL);
}

static int set_attribute(const struct held_call *held, int fd, const __u64 *values)
{
    size_t size = values[2];
    if (size > XATTR_SIZE_MAX)
        return -E2BIG;
    char name[XATTR_NAME_MAX + 1];
    cleanup_free char *value = xmalloc(size + 1);
    int r = held_call_read_string(held, values[0], name, sizeof(name));
    if (r >= 0)
        r = held_call_read(held, values[1], value, size);
    return r < 0 ? r : or_errno(setxattr(fd_path(fd).text, name, value, size, (int)values[3]));
}

static int remove_attribute(const struct held_call *held, int fd, const __u64 *values)
{
    char name[XATTR_NAME_MAX + 1];
    int r = held_call_read_string(held, values[0], name, sizeof(name));
    return r < 0 ? r : or_errno(removexattr(fd_path(fd).text, name));
}

enum naming {
    BY_PATH,
    BY_LINK, /* a path whose last link is not followed */
    BY_FD,
    BY_AT,
    BY_AT_OR_FD, /* a null path means the descriptor */
};

static const struct metadata_call {
    int number;
    enum naming naming;
    change_function *change;
    int flags_index; /* of the AT_ flags, or NO_FLAGS */
} calls[] = {
    {SCMP_SYS(chmod), BY_PATH, change_mode, NO_FLAGS},
    {SCMP_SYS(fchmod), BY_FD, change_mode, NO_FLAGS},
    {SCMP_SYS(fchmodat), BY_AT, change_mode, NO_FLAGS},
    {NR_FCHMODAT2, BY_AT, change_mode, 3},
    {SCMP_SYS(chown), BY_PATH, change_owner, NO_FLAGS},
    {SCMP_SYS(lchown), BY_LINK, change_owner, NO_FLAGS},
    {SCMP_SYS(fchown), BY_FD, change_owner, NO_FLAGS},
    {SCMP_SYS(fchownat), BY_AT, change_owner, 4},
    {SCMP_SYS(utime), BY_PATH, change_times_s, NO_FLAGS},
    {SCMP_SYS(utimes), BY_PATH, change_times_us, NO_FLAGS},
    {SCMP_SYS(futimesat), BY_AT_OR_FD, change_times_us, NO_FLAGS},
    {SCMP_SYS(utimensat), BY_AT_OR_FD, change_times_ns, 3},
    {SCMP_SYS(setxattr), BY_PATH, set_attribute, NO_FLAGS},
    {SCMP_SYS(lsetxattr), BY_LINK, set_attribute, NO_FLAGS},
    {SCMP_SYS(fsetxattr), BY_FD, set_attribute, NO_FLAGS},
    {SCMP_SYS(removexattr), BY_PATH, remove_attribute, NO_FLAGS},
    {SCMP_SYS(lremovexattr), BY_LINK, remove_attribute, NO_FLAGS},
    {SCMP_SYS(fremovexattr), BY_FD, remove_attribute, NO_FLAGS},
    {SCMP_SYS(truncate), BY_PATH, change_size, NO_FLAGS},
};

static long make_call(const struct held_call *held, const struct metadata_call *call)
{
    const __u64 *args = held->data.args;
    bool at = call->naming == BY_AT || call->naming == BY_AT_OR_FD;
    int dir_fd = at || call->naming == BY_FD ? (int)args[0] : AT_FDCWD;
    int flags = call->flags_index == NO_FLAGS ? 0 : (int)args[call->flags_index];
    uint64_t address = args[at ? 1 : 0];

    char path[PATH_MAX] = "";
    if (call->naming == BY_FD || (call->naming == BY_AT_OR_FD && !address)) {
        if (dir_fd < 0)
            return -EBADF;
    } else {
        int r = held_call_read_string(held, address, path, sizeof(path));
        if (r < 0)
            return r;
        if (!path[0] && !(flags & AT_EMPTY_PATH))
            return -ENOENT;
    }
    bool follow = call->naming != BY_LINK && !(flags & AT_SYMLINK_NOFOLLOW);
    cleanup_fd int fd = broker_open_writable(held, dir_fd, path, follow);
    return fd < 0 ? fd : call->change(held, fd, args + (at ? 2 : 1));
}

bool metadata_calls_answer(const struct held_call *held, long *ret)
{
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        if (calls[i].number == held->data.nr) {
            *ret = make_call(held, &calls[i]);
            return true;
        }
    }
    return false;
}

/* Opening with O_TRUNC empties a file even when it is not opened for writing. */
static void refuse_truncating_opens(struct filter *filter, const struct plan *plan)
{
    static const int without_write[] = {O_RDONLY, O_ACCMODE};
    for (size_t i = 0; i < ARRAY_SIZE(without_write); i++) {
        filter_rule(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(open),
                    ARG_HAS(1, O_ACCMODE | O_TRUNC, without_write[i] | O_TRUNC));
        filter_rule(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(openat),
                    ARG_HAS(2, O_ACCMODE | O_TRUNC, without_write[i] | O_TRUNC));
    }
    /* Its flags are in memory, out of the filter's sight. */
    if (plan->kind != PLAN_FILE_CALL)
        filter_rule(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(openat2));
}

void metadata_calls_add_rules(struct filter *filter, const struct plan *plan, int abi)
{
    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        /* A file call is our own code, on files it has opened for writing, in a process that the broker cannot read. */
        bool trusted = plan->kind == PLAN_FILE_CALL && calls[i].naming == BY_FD;
        bool covered = calls[i].change == change_size && abi >= LANDLOCK_ABI_TRUNCATE;
        if (!trusted && !covered)
            filter_rule(filter, SCMP_ACT_NOTIFY, calls[i].number);
    }
    if (abi < LANDLOCK_ABI_TRUNCATE)
        refuse_truncating_opens(filter, plan);

    static const int unbrokered[] = {NR_SETXATTRAT, NR_REMOVEXATTRAT, NR_FILE_SETATTR};
    for (size_t i = 0; i < ARRAY_SIZE(unbrokered); i++)
        filter_rule(filter, SCMP_ACT_ERRNO(ENOSYS), unbrokered[i]);
    /* These change a file through a descriptor that is open only for reading. */
    static const unsigned long ioctls[] = {FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR, FS_IOC_SETVERSION, FS_IOC_ENABLE_VERITY,
                                           FS_IOC_SET_ENCRYPTION_POLICY};
    for (size_t i = 0; i < ARRAY_SIZE(ioctls); i++)
        filter_rule(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(ioctl), ARG_IS(1, ioctls[i]));
}
