#include "backends/confine/native/site.h"

#include <fcntl.h>

#include "backends/confine/native/mounts.h"
#include "backends/confine/native/namespaces.h"
#include "backends/sys/beneath.h"
#include "backends/sys/privilege.h"

int site_raise(struct error *err)
{
    int r = geteuid() == 0 ? 0 : capabilities_switch(true);
    return r < 0 ? error_set(err, r, "cannot switch capabilities on") : 0;
}

int site_lower(struct error *err)
{
    int r = geteuid() == 0 ? 0 : capabilities_switch(false);
    return r < 0 ? error_set(err, r, "cannot switch capabilities off") : 0;
}

static int open_in_store(const struct site *site, const char *path, struct error *err)
{
    int fd = open_beneath(site->store_fd, path, O_PATH | O_DIRECTORY, 0);
    return fd < 0 ? error_set(err, fd, "cannot open the workspace's directory %s", path) : fd;
}

static int mount_and_pick(struct site *site, const int *lowers, size_t lower_count, int upper_fd, int work_fd,
                          enum session_part context)
{
    cleanup_fd int place = rootfs_scratch_directory(&site->rootfs, 0700);
    cleanup_fd int fd = place < 0 ? place : mount_overlay(place, "merged", lowers, lower_count, upper_fd, work_fd);
    if (fd < 0)
        return fd;
    site->session.fds[context] = fspick(fd, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);
    return site->session.fds[context] < 0 ? -errno : TAKE_FD(fd);
}

int site_mount_overlay(struct site *site, const int *lowers, size_t lower_count, const char *upper, const char *work,
                       enum session_part context, struct error *err)
{
    const char *obstacle = namespaces_overlay_obstacle(geteuid());
    if (obstacle)
        return error_raise(err, ERROR_UNAVAILABLE, "%s", obstacle);
    cleanup_fd int upper_fd = open_in_store(site, upper, err);
    cleanup_fd int work_fd = upper_fd < 0 ? upper_fd : open_in_store(site, work, err);
    int r = work_fd < 0 ? work_fd : site_raise(err);
    if (r < 0)
        return r;
    cleanup_fd int fd = mount_and_pick(site, lowers, lower_count, upper_fd, work_fd, context);
    if (fd < 0)
        error_set(err, fd, "cannot mount an overlay");
    r = site_lower(err);
    return r < 0 ? r : TAKE_FD(fd);
}

int site_open_shared(struct site *site, enum session_part part, const char *path, struct error *err)
{
    if (!site->sandbox->plan.joins)
        return open_in_store(site, path, err);
    if (site->session.fds[part] < 0)
        return error_raise(err, ERROR_BUSY, "the workspace's live runs were started with another layout");
    return TAKE_FD(site->session.fds[part]);
}
