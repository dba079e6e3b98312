/* The process that holds a workspace's overlays in a mount namespace of their own, where they outlast every sandbox. It
 * does for their keeper the two things that take a capability in their user namespace (protocol/wire/mount_requests.h),
 * and opens no file in them. It begins with the launcher's credentials, and serves as the caller. */

#include <fcntl.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "backends/confine/mount_calls.h"
#include "backends/confine/native/census.h"
#include "backends/confine/native/namespaces.h"
#include "backends/confine/native/shared_mounts.h"
#include "backends/confine/native/template.h"
#include "backends/sys/privilege.h"
#include "daemon/launcher/launcher.h"

struct helper {
    struct shared_mounts shared;
    struct census_district district;
};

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
    cleanup_fd int place_fd = mount_tmpfs(AT_FDCWD, TEMPLATE_PATH);
    int r = MIN(place_fd, 0);
    for (size_t i = 0; r == 0 && i < LIMIT_STAGED_TREES && shared->fds[SHARED_TREES + i] >= 0; i++) {
        const char name[] = {(char)('0' + i), '\0'};
        r = mkdirat(place_fd, name, 0700) < 0 ? -errno : mount_attach(shared->fds[SHARED_TREES + i], place_fd, name);
    }
    fd_close(&shared->fds[SHARED_MOUNT_NAMESPACE]);
    shared->fds[SHARED_MOUNT_NAMESPACE] = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    return r == 0 && shared->fds[SHARED_MOUNT_NAMESPACE] < 0 ? -errno : r;
}

/* `shared` is a live session's, or an earlier helper's. `memory_store_fd` may be -1. */
static int take_mounts(struct shared_mounts *shared, int memory_store_fd, const struct credentials *caller,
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
    if (r == 0)
        r = mount_namespace_new(err);
    if (r == 0)
        r = shared_mounts_clone(shared, err);
    if (r == 0)
        r = namespaces_become_caller(caller, err);
    if (r == 0)
        r = capabilities_switch(true, err);
    if (r < 0)
        return r;
    r = park_trees(shared);
    return r < 0 ? error_set(err, r, "cannot keep the workspace's mount") : 0;
}

/* The answer only borrows the descriptors. */
static int open_trees(struct helper *helper, struct record *record, struct fd_list *out)
{
    struct strv *paths = &helper->district.paths;
    strv_free(paths);
    record_get_strv(record, paths);
    int r = record_end(record) < 0 || paths->count == 0 || paths->count > LIMIT_STAGED_TREES ? -EINVAL : 0;
    for (size_t i = 0; r == 0 && i < paths->count; i++) {
        struct stat status = {0};
        r = paths->items[i][0] != '/' ? -EINVAL : fstat(helper->shared.fds[SHARED_TREES + i], &status) < 0 ? -errno : 0;
        helper->district.devices[i] = status.st_dev;
        fd_list_add(out, helper->shared.fds[SHARED_TREES + i]);
    }
    if (r < 0)
        strv_free(paths);
    return r;
}

static int forget_names(const struct helper *helper)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < LIMIT_STAGED_TREES; i++)
        r = shared_mounts_forget_names(&helper->shared, SHARED_TREE_CONTEXTS + i);
    return r;
}

static int take_census(const struct helper *helper, struct record *record, struct buffer *out)
{
    bool with_details = record_get_range(record, 0, 1);
    if (record_end(record) < 0 || helper->district.paths.count == 0)
        return -EINVAL;
    cleanup_census struct census census = {0};
    census_take(&helper->district, with_details, &census);
    pass_census(PASS_WRITE(out), &census);
    return 0;
}

static int answer(struct helper *helper, int socket_fd, const struct message *request)
{
    struct record record = message_record(request);
    cleanup_buffer struct buffer payload = {0};
    struct fd_list fds = {0};
    int r = request->type == MOUNT_OPEN_TREES     ? open_trees(helper, &record, &fds)
            : request->type == MOUNT_FORGET_NAMES ? forget_names(helper)
            : request->type == MOUNT_TAKE_CENSUS  ? take_census(helper, &record, &payload)
                                                  : -EINVAL;
    if (r == 0)
        return message_send(socket_fd, request->type, &payload, &fds);
    record_put_int(&payload, r);
    return message_send(socket_fd, MOUNT_FAILED, &payload, NULL);
}

/* Packs a copy of `shared`, so the helper keeps its descriptors. Only the first and the last are new. */
static int announce(struct shared_mounts shared, int socket_fd)
{
    cleanup_fd int pidfd = pidfd_open(getpid(), 0);
    struct fd_list fds = {{pidfd}, 1};
    int r = pidfd < 0 ? -errno : shared_mounts_pack(&shared, &fds);
    if (r < 0)
        return r;
    r = message_send(socket_fd, LAUNCH_DONE, NULL, &fds);
    close(fds.fds[fds.count - 1]);
    return r;
}

int become_mount_helper(struct helper_request *request, struct error *err)
{
    (void)prctl(PR_SET_NAME, "sandboxd-mount");
    bool has_memory_store = request->number;
    int memory_store_fd = has_memory_store ? request->fds.fds[1] : -1;
    struct fd_list packed = {0};
    for (size_t i = 1 + has_memory_store; i < request->fds.count; i++)
        fd_list_add(&packed, request->fds.fds[i]);

    struct helper helper = {.shared = SHARED_MOUNTS_NONE, .district.ancestor = getppid()};
    int r = shared_mounts_unpack(&packed, &helper.shared, err);
    fd_list_close(&packed);
    if (r == 0)
        r = take_mounts(&helper.shared, memory_store_fd, &request->caller, err);
    fd_close(&memory_store_fd);
    if (r < 0)
        return r;
    r = announce(helper.shared, request->socket_fd);
    if (r < 0)
        return error_set(err, r, "cannot hand over the workspace's mount");
    struct message message = {0};
    while (r >= 0 && message_await(request->socket_fd, request->launcher->lifeline_fd, &message))
        r = answer(&helper, request->socket_fd, &message);
    return 0;
}
