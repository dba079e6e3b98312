#include "backends/confine/native/home_masks.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/sys/beneath.h"
#include "backends/sys/listing.h"
#include "backends/view/visibility.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* Beside the layer, in the directory that holds it. */
#define WHITEOUT "../whiteout"
#define SPARED "../spared"

/* A link is cheaper than a new inode. */
static int white_out(int layer_fd, int dir_fd, const char *name)
{
    return linkat(layer_fd, WHITEOUT, dir_fd, name, 0) < 0 && errno != EEXIST ? -errno : 0;
}

int home_masks_add_stores(int layer_fd)
{
    if (mknodat(layer_fd, WHITEOUT, S_IFCHR | 0600, 0) < 0)
        return -errno;
    int r = 0;
    for (const char *const *store = home_credential_stores; r == 0 && *store; store++)
        if (!strchr(*store, '/'))
            r = white_out(layer_fd, layer_fd, *store);
    return r;
}

int home_masks_new(int parent_fd)
{
    if (mkdirat(parent_fd, "layer", 0700) < 0)
        return -errno;
    cleanup_fd int fd = open_beneath(parent_fd, "layer", O_PATH | O_DIRECTORY, 0);
    if (fd >= 0 && (mknodat(fd, WHITEOUT, S_IFCHR | 0600, 0) < 0 || mkdirat(fd, SPARED, 0700) < 0))
        return -errno;
    return TAKE_FD(fd);
}

int home_masks_add(int layer_fd, int home_fd, const char *path)
{
    cleanup_fd int dir_fd = open_beneath(layer_fd, "", O_PATH | O_DIRECTORY, 0);
    for (const char *name = path; dir_fd >= 0;) {
        size_t length = strcspn(name, "/");
        cleanup_free char *step = xmemdup(name, length);
        cleanup_free char *so_far = xmemdup(path, (size_t)(name - path) + length);
        struct stat real;
        /* The merged directory takes this one's owner, so one that the caller cannot list is concealed whole. */
        if (!name[length] || fstatat(home_fd, so_far, &real, AT_SYMLINK_NOFOLLOW) < 0 ||
            faccessat(home_fd, so_far, R_OK | X_OK, AT_EACCESS) < 0)
            return white_out(layer_fd, dir_fd, step);
        if (mkdirat(dir_fd, step, (real.st_mode & ALLPERMS) | S_IRWXU) < 0 && errno != EEXIST)
            return -errno;
        cleanup_fd int above = TAKE_FD(dir_fd);
        dir_fd = open_beneath(above, step, O_PATH | O_DIRECTORY, 0);
        name += length + 1;
    }
    return dir_fd == -ENOTDIR ? 0 : dir_fd;
}

int home_masks_spare(int layer_fd, const char *name)
{
    cleanup_free char *path = xasprintf(SPARED "/%s", name);
    return white_out(layer_fd, layer_fd, path);
}

int home_masks_add_entries(int layer_fd, const struct strv *names)
{
    cleanup_fd int spared_fd = openat(layer_fd, SPARED, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = spared_fd < 0 ? -errno : 0;
    STRV_EACH (name, names)
        if (r == 0 && name[0] != '.' && faccessat(spared_fd, name, F_OK, AT_EACCESS) < 0)
            r = white_out(layer_fd, layer_fd, name);
    return r;
}

int home_masks_update(int layer_fd, int home_fd)
{
    cleanup_strv struct strv names = {0};
    int r = directory_names(home_fd, ".", &names);
    if (r == 0)
        r = home_masks_add_entries(layer_fd, &names);
    for (const char *const *store = home_credential_stores; r == 0 && *store; store++) {
        if (!strchr(*store, '/') || !home_masks_may_exist(&names, *store))
            continue;
        cleanup_fd int fd = open_beneath(home_fd, *store, O_PATH | O_NOFOLLOW, 0);
        if (fd >= 0 && faccessat(layer_fd, *store, F_OK, AT_EACCESS) < 0)
            r = home_masks_add(layer_fd, home_fd, *store);
    }
    return r;
}

bool home_masks_may_exist(const struct strv *names, const char *path)
{
    size_t length = strcspn(path, "/");
    STRV_EACH (name, names)
        if (strncmp(name, path, length) == 0 && !name[length])
            return true;
    return false;
}
