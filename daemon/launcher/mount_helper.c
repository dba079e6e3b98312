/* LAUNCH_MOUNT_HELPER: starts the process that holds a workspace's mounts, and does for their keeper the two things
 * that take a capability in their user namespace (protocol/wire/mount_requests.h). It opens no file in them. */

#include <fcntl.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "backends/confine/native/census.h"
#include "backends/confine/native/kept_mount.h"
#include "daemon/launcher/launcher.h"

struct helper {
    struct shared_mounts shared;
    struct census_district district;
};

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
    census_encode(&census, out);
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

static void serve(struct helper *helper, int socket_fd, int lifeline_fd)
{
    struct pollfd fds[] = {{socket_fd, POLLIN}, {lifeline_fd, POLLIN}};
    while (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) > 0 && !fds[1].revents) {
        cleanup_message struct message request = {0};
        if (message_receive(socket_fd, &request) <= 0 || answer(helper, socket_fd, &request) < 0)
            return;
    }
}

static int announce(const struct helper *helper, int socket_fd)
{
    CLEANUP(shared_mounts_close) struct shared_mounts copy;
    CLEANUP(fd_list_close) struct fd_list fds = {{pidfd_open(getpid(), 0)}, 1};
    int r = fds.fds[0] < 0 ? -errno : 0;
    for (size_t i = 0; i < SHARED_PART_COUNT; i++) {
        copy.fds[i] = helper->shared.fds[i] < 0 ? -1 : fcntl(helper->shared.fds[i], F_DUPFD_CLOEXEC, 0);
        r = helper->shared.fds[i] >= 0 && copy.fds[i] < 0 ? -errno : r;
    }
    if (r == 0)
        r = shared_mounts_pack(&copy, &fds);
    return r < 0 ? r : message_send(socket_fd, LAUNCH_DONE, NULL, &fds);
}

static _Noreturn void become_helper(const struct launcher *launcher, struct message *request,
                                    const struct credentials *caller, bool has_memory_store)
{
    struct fd_list keep = request->fds;
    fd_list_add(&keep, launcher->lifeline_fd);
    launcher_leave(&keep);
    (void)prctl(PR_SET_NAME, "sandboxd-mount");

    int socket_fd = request->fds.fds[0];
    int memory_store_fd = has_memory_store ? request->fds.fds[1] : -1;
    struct fd_list packed = {0};
    for (size_t i = 1 + has_memory_store; i < request->fds.count; i++)
        fd_list_add(&packed, request->fds.fds[i]);

    struct helper helper = {.district.ancestor = getppid()};
    struct error err = {0};
    shared_mounts_init(&helper.shared);
    int r = shared_mounts_unpack(&packed, &helper.shared, &err);
    fd_list_close(&packed);
    if (r == 0)
        r = kept_mount_take(&helper.shared, memory_store_fd, caller, &err);
    fd_close(&memory_store_fd);
    if (r == 0 && (r = announce(&helper, socket_fd)) < 0)
        error_set(&err, r, "cannot hand over the workspace's mount");
    if (r < 0)
        failure_send(socket_fd, &err);
    else
        serve(&helper, socket_fd, launcher->lifeline_fd);
    _exit(EXIT_SUCCESS);
}

int launch_mount_helper(struct launcher *launcher, struct message *request, struct error *err)
{
    struct record record = message_record(request);
    CLEANUP(credentials_free) struct credentials caller = {0};
    credentials_decode(&record, &caller);
    bool has_memory_store = record_get_range(&record, 0, 1);
    if (record_end(&record) < 0)
        return error_raise(err, ERROR_INTERNAL, "the launcher got a malformed request");

    pid_t pid = fork();
    if (pid < 0)
        return error_set(err, -errno, "cannot start the process that holds the workspace's mount");
    if (pid == 0)
        become_helper(launcher, request, &caller, has_memory_store);
    children_add(&launcher->children, pid, 0);
    return 0;
}
