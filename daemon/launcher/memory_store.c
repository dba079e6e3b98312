/* A store in memory: a tmpfs in a mount namespace of its own, which lives as long as a descriptor of it. An init enters
 * that namespace before it makes its own, and so finds the tmpfs at MEMORY_STORE_NAME. Runs with the launcher's
 * credentials. */

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>

#include "backends/confine/memory_files.h"
#include "backends/confine/mount_calls.h"
#include "backends/confine/native/namespaces.h"
#include "backends/confine/native/native.h"
#include "daemon/launcher/launcher.h"
#include "protocol/base/alloc.h"

int make_memory_store(struct helper_request *request, struct error *err)
{
    int r = namespaces_gain_mount_right(&request->caller, err);
    if (r == 0)
        r = mount_namespace_new(err);
    if (r < 0)
        return r;
    cleanup_free char *path = xasprintf("%s/" MEMORY_STORE_NAME, request->launcher->state_dir);
    cleanup_free char *options = xasprintf("mode=0700,uid=%u,size=%" PRId64 ",nr_inodes=%" PRId64, request->caller.uid,
                                           request->number, tmpfs_inodes_for(request->number));
    if (mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0)
        return error_set(err, -errno, "cannot make a store in memory");

    cleanup_fd int root_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cleanup_fd int namespace_fd = root_fd < 0 ? -1 : open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (namespace_fd < 0)
        return error_set(err, -errno, "cannot open the store in memory");
    (void)message_send(request->socket_fd, LAUNCH_DONE, NULL, &(struct fd_list){{root_fd, namespace_fd}, 2});
    return 0;
}

int memory_store_enter(int namespace_fd, struct error *err)
{
    return setns(namespace_fd, CLONE_NEWNS) < 0 ? error_set(err, -errno, "cannot enter the store in memory") : 0;
}
