#include "backends/confine/path_calls.h"

#include <fcntl.h>

#define NONE (-1)

/* The numbers are places among the arguments. */
static const struct shape {
    int call;
    int dir_fd;
    int path;
    int open_flags;
    enum refusal_kind kind;
    bool follows_link;
    bool needs_trace; /* although it writes: it is seldom the first to be refused, and holding a call has a price */
} shapes[] = {
    {SCMP_SYS(open), NONE, 0, 1, REFUSED_READ, true},
    {SCMP_SYS(openat), 0, 1, 2, REFUSED_READ, true},
    {SCMP_SYS(creat), NONE, 0, NONE, REFUSED_WRITE, true},
    {SCMP_SYS(mkdir), NONE, 0, NONE, REFUSED_MKDIR},
    {SCMP_SYS(mkdirat), 0, 1, NONE, REFUSED_MKDIR},
    {SCMP_SYS(symlink), NONE, 1, NONE, REFUSED_WRITE, .needs_trace = true},
    {SCMP_SYS(symlinkat), 1, 2, NONE, REFUSED_WRITE, .needs_trace = true},
    {SCMP_SYS(rename), NONE, 1, NONE, REFUSED_WRITE},
    {SCMP_SYS(renameat), 2, 3, NONE, REFUSED_WRITE},
    {SCMP_SYS(renameat2), 2, 3, NONE, REFUSED_WRITE},
    {SCMP_SYS(unlink), NONE, 0, NONE, REFUSED_REMOVE, .needs_trace = true},
    {SCMP_SYS(unlinkat), 0, 1, NONE, REFUSED_REMOVE, .needs_trace = true},
    {SCMP_SYS(rmdir), NONE, 0, NONE, REFUSED_REMOVE, .needs_trace = true},
    {SCMP_SYS(truncate), NONE, 0, NONE, REFUSED_WRITE, true, .needs_trace = true},
    {SCMP_SYS(chmod), NONE, 0, NONE, REFUSED_WRITE, true, .needs_trace = true},
    {SCMP_SYS(fchmodat), 0, 1, NONE, REFUSED_WRITE, true, .needs_trace = true},
    {SCMP_SYS(openat2), 0, 1, NONE, REFUSED_READ, true},
    {SCMP_SYS(stat), NONE, 0, NONE, REFUSED_READ, true},
    {SCMP_SYS(lstat), NONE, 0, NONE, REFUSED_READ},
    {SCMP_SYS(newfstatat), 0, 1, NONE, REFUSED_READ, true},
    {SCMP_SYS(statx), 0, 1, NONE, REFUSED_READ, true},
    {SCMP_SYS(access), NONE, 0, NONE, REFUSED_READ, true},
    {SCMP_SYS(faccessat), 0, 1, NONE, REFUSED_READ, true},
    {SCMP_SYS(faccessat2), 0, 1, NONE, REFUSED_READ, true},
    {SCMP_SYS(readlink), NONE, 0, NONE, REFUSED_READ},
    {SCMP_SYS(readlinkat), 0, 1, NONE, REFUSED_READ},
    {SCMP_SYS(chdir), NONE, 0, NONE, REFUSED_READ, true},
    {SCMP_SYS(execve), NONE, 0, NONE, REFUSED_READ, true},
    {SCMP_SYS(execveat), 0, 1, NONE, REFUSED_READ, true},
};

/* A program that works relative to a descriptor, as `cp -r` does, has opened that directory by its name. */
static void hold_by_name(struct filter *filter, const struct shape *shape, unsigned open_flag)
{
    struct scmp_arg_cmp conditions[2];
    size_t count = 0;
    if (shape->dir_fd != NONE)
        conditions[count++] = ARG_IS((unsigned)shape->dir_fd, AT_FDCWD);
    if (open_flag)
        conditions[count++] = ARG_HAS((unsigned)shape->open_flags, open_flag, open_flag);
    filter_rule_array(filter, SCMP_ACT_NOTIFY, shape->call, conditions, count);
}

void path_calls_add_rules(struct filter *filter, bool is_traced)
{
    for (const struct shape *shape = shapes; shape < shapes + ARRAY_SIZE(shapes); shape++) {
        if (is_traced) {
            filter_rule(filter, SCMP_ACT_NOTIFY, shape->call);
        } else if (shape->open_flags != NONE) {
            hold_by_name(filter, shape, O_CREAT);
            hold_by_name(filter, shape, O_TRUNC);
        } else if (shape->kind != REFUSED_READ && !shape->needs_trace) {
            hold_by_name(filter, shape, 0);
        }
    }
}

bool path_call_decode(const struct seccomp_data *data, struct path_call *ret)
{
    for (const struct shape *shape = shapes; shape < shapes + ARRAY_SIZE(shapes); shape++) {
        if (shape->call != data->nr)
            continue;
        int flags = shape->open_flags == NONE ? 0 : (int)data->args[shape->open_flags];
        *ret = (struct path_call){
            .dir_fd = shape->dir_fd == NONE ? AT_FDCWD : (int)data->args[shape->dir_fd],
            .path = data->args[shape->path],
            .kind = flags & (O_ACCMODE | O_CREAT | O_TRUNC) ? REFUSED_WRITE : shape->kind,
            .follows_link = shape->follows_link && !(flags & O_NOFOLLOW),
        };
        return true;
    }
    return false;
}
