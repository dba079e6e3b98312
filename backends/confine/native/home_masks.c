#include "backends/confine/native/home_masks.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backends/confine/file_copy.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

/* Beside the layer, in the directory that holds it. */
#define WHITEOUT "../whiteout"

int home_masks_begin(int layer_fd)
{
    return or_errno(mknodat(layer_fd, WHITEOUT, S_IFCHR | 0600, 0));
}

/* A link is cheaper than a new inode. ENOTDIR means that a directory above is concealed already. */
static int white_out(int layer_fd, const char *path)
{
    return linkat(layer_fd, WHITEOUT, layer_fd, path, 0) < 0 && errno != EEXIST && errno != ENOTDIR ? -errno : 0;
}

/* Repeats in the layer the directories of `path` that end in a '/'. A merged directory takes the owner of the layer's,
 * so one that the caller cannot list is concealed whole. */
static int mirror_directories(int layer_fd, int home_fd, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        cleanup_free char *directory = xmemdup(path, (size_t)(slash - path));
        struct stat real;
        if (fstatat(home_fd, directory, &real, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(real.st_mode) ||
            faccessat(home_fd, directory, R_OK | X_OK, AT_EACCESS) < 0)
            return white_out(layer_fd, directory);
        if (mkdirat(layer_fd, directory, (real.st_mode & ALLPERMS) | S_IRWXU) < 0 && errno != EEXIST)
            return errno == ENOTDIR ? 0 : -errno;
    }
    return 0;
}

static int conceal(int layer_fd, int home_fd, const char *path)
{
    int r = white_out(layer_fd, path);
    if (r == -ENOENT && (r = mirror_directories(layer_fd, home_fd, path)) == 0)
        r = white_out(layer_fd, path);
    return r;
}

static bool has_content(int layer_fd, const char *path, const char *content)
{
    struct stat status;
    cleanup_buffer struct buffer text = {0};
    return fstatat(layer_fd, path, &status, 0) == 0 && S_ISREG(status.st_mode) &&
           read_file_at(layer_fd, path, strlen(content), &text) == 0 && string_equal(buffer_string(&text), content);
}

/* It takes the place of a whiteout or an older copy in one step, so the host's file never shows. */
static int put_copy(int layer_fd, int home_fd, const char *path, const struct view_entry *entry)
{
    int r = conceal(layer_fd, home_fd, path);
    if (r < 0 || has_content(layer_fd, path, entry->content))
        return r;
    cleanup_free char *temporary = xasprintf("../copy-%" PRId64, monotonic_us());
    if (file_copy_write(entry, layer_fd, temporary) == 0 && renameat(layer_fd, temporary, layer_fd, path) < 0)
        unlinkat(layer_fd, temporary, 0);
    return 0;
}

int home_masks_render(int layer_fd, int home_fd, const struct view *view)
{
    const char *home = view_home(view)->path;
    const char *last_file = "";
    VIEW_EACH_BENEATH (entry, view, home) {
        const char *path = entry->path + strlen(home) + 1;
        int r = 0;
        if (file_copy_is_writable(view, entry)) {
            r = put_copy(layer_fd, home_fd, path, entry);
        } else if (entry->access == VIEW_ABSENT || entry->access == VIEW_HIDDEN || entry->access == VIEW_STAGED) {
            /* The real trees go too, or moving their mount points away would uncover them, masks and all. */
            r = conceal(layer_fd, home_fd, path);
        } else if (entry->access == VIEW_BORROWED && S_ISDIR(entry->type)) {
            /* It takes the name that the whiteout of a run with another PATH would. */
            cleanup_free char *directory = xasprintf("%s/", path);
            r = mirror_directories(layer_fd, home_fd, directory);
        } else if (entry->access == VIEW_BORROWED && path_parent_length(path) > 0 &&
                   strncmp(path, last_file, path_parent_length(path) + 1) != 0) {
            /* So do the directories above a file. */
            r = mirror_directories(layer_fd, home_fd, last_file = path);
        }
        if (r < 0)
            return r;
    }
    return 0;
}
