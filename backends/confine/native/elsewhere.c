/* The directories that a view borrows outside the home, such as a cache on another disk. Each is an overlay of its own,
 * whose writes stay in the workspace. The first sandbox of a session mounts them, and the others find them by key. */

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "backends/confine/file_copy.h"
#include "backends/confine/native/build.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/test_hook.h"

/* An earlier session's overlay has left a mark there, on which overlayfs will not mount. */
static void make_work_directory(int store_fd, const char *path)
{
    static const char *const marks[] = {"work", "work/incompat", "work/incompat/volatile"};
    if (mkdirat(store_fd, path, 0700) == 0)
        return;
    cleanup_fd int fd = open_beneath(store_fd, path, O_PATH | O_DIRECTORY, 0);
    for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
        (void)!fchmodat(fd, marks[i], S_IRWXU, 0);
    unlinkat(fd, "work/incompat/volatile/dirty", 0);
    for (size_t i = ARRAY_SIZE(marks); i-- > 0;)
        unlinkat(fd, marks[i], AT_REMOVEDIR);
}

static int mount_in_slot(struct native_build *build, const char *path, int host_fd, size_t slot)
{
    const struct staging *staging = &build->sandbox->staging;
    cleanup_free char *uppers = xasprintf("%s.elsewhere", staging->home_upper);
    cleanup_free char *upper = xasprintf("%s/%016" PRIx64, uppers, name_hash(0, path));
    cleanup_free char *work = xasprintf("%s.%zu", staging->home_work, slot);
    struct stat status;
    if (test_hook("NO_HOME_OVERLAY") || faccessat(host_fd, ".", R_OK | X_OK, AT_EACCESS) < 0 ||
        fstat(host_fd, &status) < 0)
        return -EACCES;
    mkdirat(build->store_fd, uppers, 0700);
    mkdirat(build->store_fd, upper, (status.st_mode & ACCESSPERMS) | S_IRWXU);
    make_work_directory(build->store_fd, work);
    return build_mount_overlay(build, &host_fd, 1, upper, work, NULL, &(struct error){0});
}

int elsewhere_open(struct native_build *build, const char *path, int host_fd, int **ret_share_fd)
{
    struct stat status;
    if (fstat(host_fd, &status) < 0)
        return -errno;
    bool joins = build->sandbox->plan.joins;
    uint64_t key = name_hash(status.st_ino ^ (uint64_t)status.st_dev << 32, path) | 1;
    uint64_t *keys = build->shared.elsewhere_keys;
    size_t slot = 0;
    while (slot < LIMIT_BORROWED_ELSEWHERE && keys[slot] != (joins ? key : 0))
        slot++;
    if (slot == LIMIT_BORROWED_ELSEWHERE)
        return -ENOENT;

    *ret_share_fd = &build->shared.fds[SHARED_ELSEWHERE + slot];
    if (joins)
        return TAKE_FD(**ret_share_fd);
    int fd = mount_in_slot(build, path, host_fd, slot);
    keys[slot] = fd < 0 ? 0 : key;
    return fd;
}
