#include "backends/confine/native/shared_mounts.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/confine/mount_calls.h"
#include "backends/confine/native/home_masks.h"
#include "backends/sys/fd.h"
#include "backends/sys/privilege.h"

struct index {
    uint64_t present; /* a bit for each part */
    uint64_t elsewhere_keys[LIMIT_BORROWED_ELSEWHERE];
};

/* The parts that exist, in order, and then a file with their index. */
int shared_mounts_pack(struct shared_mounts *shared, struct fd_list *out)
{
    struct index index = {0};
    for (size_t i = 0; i < SHARED_PART_COUNT; i++) {
        if (shared->fds[i] < 0)
            continue;
        index.present |= UINT64_C(1) << i;
        fd_list_add(out, TAKE_FD(shared->fds[i]));
    }
    for (size_t i = 0; i < LIMIT_BORROWED_ELSEWHERE; i++)
        if (index.present >> (SHARED_ELSEWHERE + i) & 1)
            index.elsewhere_keys[i] = shared->elsewhere_keys[i];
    int index_fd = memory_file_new("sandboxd-shared-mounts", &index, sizeof(index));
    if (index_fd >= 0)
        fd_list_add(out, index_fd);
    return MIN(index_fd, 0);
}

int shared_mounts_unpack(struct fd_list *packed, struct shared_mounts *shared, struct error *err)
{
    struct index index = {0};
    if (packed->count == 0 || pread(packed->fds[packed->count - 1], &index, sizeof(index), 0) != sizeof(index) ||
        (size_t)__builtin_popcountll(index.present) != packed->count - 1)
        return error_raise(err, ERROR_INTERNAL, "the workspace's live session is not one of backend native");
    memcpy(shared->elsewhere_keys, index.elsewhere_keys, sizeof(index.elsewhere_keys));
    size_t next = 0;
    for (size_t i = 0; i < SHARED_PART_COUNT; i++) {
        if (index.present >> i & 1) {
            shared->fds[i] = TAKE_FD(packed->fds[next]);
            next++;
        }
    }
    return 0;
}

int shared_mounts_clone(struct shared_mounts *shared, struct error *err)
{
    cleanup_fd int own_fd = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    if (own_fd < 0 || setns(shared->fds[SHARED_MOUNT_NAMESPACE], CLONE_NEWNS) < 0)
        return error_set(err, -errno, "cannot enter the workspace's live session");
    for (size_t i = SHARED_TMP; i < SHARED_HOME_CONTEXT; i++) {
        cleanup_fd int original = TAKE_FD(shared->fds[i]);
        if (original < 0)
            continue;
        shared->fds[i] = mount_clone(original, "", false, MOUNT_WRITABLE);
        if (shared->fds[i] < 0) {
            error_set(err, shared->fds[i], "cannot share the mounts of the workspace's live session");
            return error_hint(err, "end the workspace's other runs and shells, and try again");
        }
    }
    return setns(own_fd, CLONE_NEWNS) < 0 ? error_set(err, -errno, "cannot leave the workspace's live session") : 0;
}

bool shared_mounts_has_home(const struct shared_mounts *shared, const struct view *view)
{
    const struct view_entry *home = view_home(view);
    struct stat wanted;
    struct stat lower;
    return home && home->reason == REASON_HOME && lstat(home->path, &wanted) == 0 &&
           fstat(shared->fds[SHARED_HOME_LOWER], &lower) == 0 && wanted.st_dev == lower.st_dev &&
           wanted.st_ino == lower.st_ino;
}

int shared_mounts_forget_names(const struct shared_mounts *shared, enum shared_part context)
{
    int fd = shared->fds[context];
    return fd >= 0 && fsconfig(fd, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) < 0 ? -errno : 0;
}

int shared_mounts_refresh_home(const struct shared_mounts *shared, const struct view *view, struct error *err)
{
    int r = 0;
    if (shared_mounts_has_home(shared, view))
        r = home_masks_render(shared->fds[SHARED_HOME_MASKS], shared->fds[SHARED_HOME_LOWER], view);
    if (r < 0)
        return error_set(err, r, "cannot conceal the new entries of the home directory");
    r = capabilities_switch(true, err);
    if (r < 0)
        return r;
    int forgotten = shared_mounts_forget_names(shared, SHARED_HOME_CONTEXT);
    r = capabilities_switch(false, err);
    return forgotten < 0 ? error_set(err, forgotten, "cannot refresh the workspace's home directory") : r;
}

void shared_mounts_close(struct shared_mounts *shared)
{
    for (size_t i = 0; i < SHARED_PART_COUNT; i++)
        fd_close(&shared->fds[i]);
}
