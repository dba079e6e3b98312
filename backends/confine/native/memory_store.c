#include "backends/confine/native/memory_store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>

#include "backends/confine/memory_files.h"
#include "backends/confine/mount_calls.h"
#include "backends/confine/native/namespaces.h"
#include "protocol/base/alloc.h"

char *memory_store_path(const char *state_dir)
{
    return xasprintf("%s/layers", state_dir);
}

int memory_store_create(const char *state_dir, const struct credentials *owner, int64_t bytes, struct fd_list *out,
                        struct error *err)
{
    int r = namespaces_gain_mount_right(owner, err);
    if (r == 0)
        r = mount_namespace_new(err);
    if (r < 0)
        return r;
    cleanup_free char *path = memory_store_path(state_dir);
    cleanup_free char *options =
        xasprintf("mode=0700,uid=%u,size=%" PRId64 ",nr_inodes=%" PRId64, owner->uid, bytes, tmpfs_inodes_for(bytes));
    if (mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0)
        return error_set(err, -errno, "cannot make a store in memory");

    cleanup_fd int root_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cleanup_fd int namespace_fd = root_fd < 0 ? -1 : open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (namespace_fd < 0)
        return error_set(err, -errno, "cannot open the store in memory");
    fd_list_add(out, TAKE_FD(root_fd));
    fd_list_add(out, TAKE_FD(namespace_fd));
    return 0;
}

int memory_store_enter(int namespace_fd, struct error *err)
{
    return setns(namespace_fd, CLONE_NEWNS) < 0 ? error_set(err, -errno, "cannot enter the store in memory") : 0;
}
