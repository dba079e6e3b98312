#include "backends/confine/native/kept_mount.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "backends/confine/mount_calls.h"
#include "backends/confine/native/memory_store.h"
#include "backends/confine/native/namespaces.h"
#include "backends/confine/native/template.h"
#include "backends/sys/privilege.h"

static void close_all_but_trees(struct shared_mounts *shared)
{
    for (size_t i = SHARED_MOUNT_NAMESPACE + 1; i < SHARED_PART_COUNT; i++) {
        bool is_mount = i >= SHARED_TREES && i < SHARED_HOME_CONTEXT;
        bool is_context = i >= SHARED_TREE_CONTEXTS && i < SHARED_HOME_LOWER;
        if (!is_mount && !is_context && i != SHARED_SOURCE_MASKS)
            fd_close(&shared->fds[i]);
    }
}

/* Only a mount that is attached can be cloned. */
static int park_trees(struct shared_mounts *shared)
{
    cleanup_fd int layer_dirs_fd = mount_new("tmpfs", (const char *const[]){"mode", "0700", NULL}, MOUNT_WRITABLE);
    int r = layer_dirs_fd < 0 ? layer_dirs_fd : mount_attach(layer_dirs_fd, AT_FDCWD, TEMPLATE_PATH);
    for (size_t i = 0; r == 0 && i < LIMIT_STAGED_TREES && shared->fds[SHARED_TREES + i] >= 0; i++) {
        const char name[] = {(char)('0' + i), '\0'};
        r = mkdirat(layer_dirs_fd, name, 0700) < 0 ? -errno
                                                   : mount_attach(shared->fds[SHARED_TREES + i], layer_dirs_fd, name);
    }
    fd_close(&shared->fds[SHARED_MOUNT_NAMESPACE]);
    shared->fds[SHARED_MOUNT_NAMESPACE] = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    return r == 0 && shared->fds[SHARED_MOUNT_NAMESPACE] < 0 ? -errno : r;
}

int kept_mount_take(struct shared_mounts *shared, int memory_store_fd, const struct credentials *caller,
                    struct error *err)
{
    close_all_but_trees(shared);
    /* The next sandbox finds a store in memory through this namespace. */
    int r = memory_store_fd < 0 ? 0 : namespaces_enter_owner(memory_store_fd, err);
    if (r == 0 && memory_store_fd >= 0)
        r = memory_store_enter(memory_store_fd, err);
    if (r == 0)
        r = namespaces_enter_owner(shared->fds[SHARED_MOUNT_NAMESPACE], err);
    if (r == 0 && namespaces_hold_root_rights(caller))
        r = error_raise(err, ERROR_PERMISSION_DENIED, "a mount cannot be kept outside a user namespace");
    if (r == 0 && (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0))
        r = error_set(err, -errno, "cannot make a mount namespace");
    if (r == 0)
        r = shared_mounts_clone(shared, err);
    if (r == 0)
        r = namespaces_become_caller(caller, err);
    if (r < 0)
        return r;
    r = capabilities_switch(true);
    if (r == 0)
        r = park_trees(shared);
    return r < 0 ? error_set(err, r, "cannot keep the workspace's mount") : 0;
}
