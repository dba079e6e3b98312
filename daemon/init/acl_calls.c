#include "daemon/init/acl_calls.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <seccomp.h>
#include <sys/xattr.h>

#include "backends/sys/fd.h"
#include "backends/sys/file_access.h"
#include "daemon/init/owner_calls.h"
#include "protocol/base/text.h"

static int open_target(const struct held_call *held)
{
    char path[PATH_MAX];
    if (held->data.nr == SCMP_SYS(fsetxattr))
        return (int)held->data.args[0] < 0 ? -EBADF : held_call_open(held, (int)held->data.args[0], "", true);
    int r = held_call_read_string(held, held->data.args[0], path, sizeof(path));
    return r < 0 ? r : path[0] ? held_call_open(held, AT_FDCWD, path, held->data.nr == SCMP_SYS(setxattr)) : -ENOENT;
}

static long carry_out(const struct held_call *held)
{
    const __u64 *args = held->data.args;
    char name[XATTR_NAME_MAX + 1];
    if (args[3] > XATTR_SIZE_MAX || held_call_read_string(held, args[1], name, sizeof(name)) < 0 ||
        !string_starts_with(name, ACL_ATTRIBUTE_PREFIX))
        return REPLY_CONTINUE;

    cleanup_buffer struct buffer acl = {0};
    if (held_call_read(held, args[2], buffer_reserve(&acl, args[3]), args[3]) < 0)
        return REPLY_CONTINUE;
    buffer_commit(&acl, args[3]);
    cleanup_fd int fd = acl_drop_unknown_names(&acl) ? open_target(held) : -1;
    if (fd < 0 || !is_workspaces_own(held->sandbox, fd))
        return REPLY_CONTINUE;
    return or_errno(setxattr(fd_path(fd).text, name, acl.data, acl.size, (int)args[4]));
}

bool acl_calls_answer(const struct held_call *held, long *ret)
{
    int number = held->data.nr;
    if (number != SCMP_SYS(setxattr) && number != SCMP_SYS(lsetxattr) && number != SCMP_SYS(fsetxattr))
        return false;
    *ret = carry_out(held);
    return true;
}
