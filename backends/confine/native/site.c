#include "backends/confine/native/site.h"

#include <fcntl.h>

#include "backends/confine/native/mounts.h"
#include "backends/confine/native/namespaces.h"
#include "backends/confine/private_files.h"
#include "backends/sys/beneath.h"
#include "backends/sys/privilege.h"
#include "protocol/base/text.h"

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

/* The host undoes a cover by replacing the file beneath. */
static void note_system_secrets(struct site *site)
{
    if (geteuid() == 0)
        premises_add(site->premises, PREMISE_STATE, "/etc");
    cleanup_strv struct strv secrets = {0};
    if (site->rootfs.base.covers_secrets)
        template_list_secrets(&secrets);
    STRV_EACH (path, &secrets)
        premises_add(site->premises, PREMISE_STATE, path);
    if (geteuid() == 0)
        premises_expire(site->premises, private_files_expiry_ms());
}

void site_note_premises(struct site *site)
{
    struct premises *premises = site->premises;
    if (!premises->wanted)
        return;
    const struct staging *staging = &site->sandbox->staging;
    for (size_t i = 0; i < staging->tree_count; i++)
        strv_add(&premises->overlaid, staging->trees[i].path);
    if (site->home)
        strv_add(&premises->overlaid, site->home);

    /* Unlike the plan's other paths, this one is resolved inside, where the links on the way would be remembered. */
    cleanup_free char *directory = sandbox_working_directory(site->sandbox);
    premises_add(premises, PREMISE_PLACE, directory);
    cleanup_free char *resolved = realpath(directory, NULL);
    premises->spoilt |= !string_equal(directory, resolved);
    note_system_secrets(site);
}

static int open_in_store(const struct site *site, const char *path, struct error *err)
{
    int fd = open_beneath(site->store_fd, path, O_PATH | O_DIRECTORY, 0);
    return fd < 0 ? error_set(err, fd, "cannot open the workspace's directory %s", path) : fd;
}

static int mount_and_pick(struct site *site, const int *lowers, size_t lower_count, int upper_fd, int work_fd,
                          enum shared_part context)
{
    cleanup_fd int place = rootfs_scratch_directory(&site->rootfs, 0700);
    cleanup_fd int fd = place < 0 ? place : mount_overlay(place, "merged", lowers, lower_count, upper_fd, work_fd);
    if (fd < 0)
        return fd;
    site->shared.fds[context] = fspick(fd, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);
    return site->shared.fds[context] < 0 ? -errno : TAKE_FD(fd);
}

int site_mount_overlay(struct site *site, const int *lowers, size_t lower_count, const char *upper, const char *work,
                       enum shared_part context, struct error *err)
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

int site_open_shared(struct site *site, enum shared_part part, const char *path, struct error *err)
{
    if (!site->sandbox->plan.joins && site->shared.fds[part] < 0)
        return open_in_store(site, path, err);
    if (site->shared.fds[part] < 0)
        return error_raise(err, ERROR_BUSY, "the workspace's live runs were started with another layout");
    return TAKE_FD(site->shared.fds[part]);
}
