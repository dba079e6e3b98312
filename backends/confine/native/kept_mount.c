#include "backends/confine/native/kept_mount.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "backends/confine/native/memory_store.h"
#include "backends/confine/native/mounts.h"
#include "backends/confine/native/namespaces.h"
#include "backends/confine/native/template.h"
#include "backends/sys/privilege.h"

static void close_all_but_trees(struct session *session)
{
    for (size_t i = SESSION_MOUNT_NAMESPACE + 1; i < SESSION_PART_COUNT; i++) {
        bool is_mount = i >= SESSION_TREES && i < SESSION_HOME_CONTEXT;
        bool is_context = i >= SESSION_TREE_CONTEXTS && i < SESSION_HOME_LOWER;
        if (!is_mount && !is_context && i != SESSION_SOURCE_MASKS)
            fd_close(&session->fds[i]);
    }
}

/* Only a mount that is attached can be cloned. */
static int park_trees(struct session *session)
{
    cleanup_fd int shelf_fd = mount_new("tmpfs", (const char *const[]){"mode", "0700", NULL}, MOUNT_WRITABLE);
    int r = shelf_fd < 0 ? shelf_fd : mount_attach(shelf_fd, AT_FDCWD, TEMPLATE_PATH);
    for (size_t i = 0; r == 0 && i < LIMIT_VIEW_TREES && session->fds[SESSION_TREES + i] >= 0; i++) {
        const char name[] = {(char)('0' + i), '\0'};
        r = mkdirat(shelf_fd, name, 0700) < 0 ? -errno : mount_attach(session->fds[SESSION_TREES + i], shelf_fd, name);
    }
    fd_close(&session->fds[SESSION_MOUNT_NAMESPACE]);
    session->fds[SESSION_MOUNT_NAMESPACE] = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    return r == 0 && session->fds[SESSION_MOUNT_NAMESPACE] < 0 ? -errno : r;
}

int kept_mount_take(struct session *session, int memory_store_fd, const struct credentials *caller, struct error *err)
{
    close_all_but_trees(session);
    /* The next sandbox finds a store in memory through this namespace. */
    int r = memory_store_fd < 0 ? 0 : namespaces_enter_owner(memory_store_fd, err);
    if (r == 0 && memory_store_fd >= 0)
        r = memory_store_enter(memory_store_fd, err);
    if (r == 0)
        r = namespaces_enter_owner(session->fds[SESSION_MOUNT_NAMESPACE], err);
    if (r == 0 && (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0))
        r = error_set(err, -errno, "cannot make a mount namespace");
    if (r == 0)
        r = session_clone_mounts(session, err);
    if (r == 0)
        r = privilege_drop_bounding_set(err);
    if (r == 0)
        r = privilege_assume(caller, err);
    if (r < 0)
        return r;
    r = capabilities_switch(true);
    if (r == 0)
        r = park_trees(session);
    return r < 0 ? error_set(err, r, "cannot keep the workspace's mount") : 0;
}
