/* Builds the overlay layer that conceals a set of masks, and the stand-ins that other modes use. Runs as the caller.
 *
 * Placeholders and marked git indexes are made by parsing files of the source. An init can still raise capabilities at
 * this point, so it does that work in a child without any. */

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/git/index_quiet.h"
#include "backends/masks/placeholder.h"
#include "backends/sys/beneath.h"
#include "backends/sys/file.h"
#include "backends/sys/file_access.h"
#include "backends/sys/privilege.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/wire/mask_set.h"

struct layer {
    const struct mask_set *set;
    int source_fd;
    int root_fd;
    char *parent; /* of the last mask; masks are sorted, so most share it */
    int parent_fd;
    struct strv directories; /* all that were made, each after its parent */
};

static int write_placeholder(const struct mask *mask, int source_fd, int fd)
{
    cleanup_buffer struct buffer content = {0};
    cleanup_fd int real = S_ISREG(mask->file_mode) ? open_beneath(source_fd, mask->path, O_RDONLY, 0) : -1;
    if (real >= 0 && read_all(real, LIMIT_PLACEHOLDER_BYTES, &content) < 0)
        buffer_free(&content);

    cleanup_buffer struct buffer text = {0};
    placeholder_render(buffer_string(&content), content.size, &text);
    return write_all(fd, text.data, text.size);
}

static int create_stand_in(const struct mask *mask, int source_fd, int dir_fd, const char *name)
{
    if (S_ISDIR(mask->file_mode))
        return mkdirat(dir_fd, name, (mask->file_mode & 0777) | S_IRWXU) < 0 ? -errno : 0;

    mode_t mode = S_ISREG(mask->file_mode) ? mask->file_mode & 0777 : 0644;
    cleanup_fd int fd = open_beneath(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL, mode);
    if (fd < 0)
        return fd;
    return mask->mode == MASK_PLACEHOLDER ? write_placeholder(mask, source_fd, fd) : 0;
}

struct stand_in {
    const struct mask *mask;
    int source_fd;
    int dir_fd;
    const char *name;
};

static int make_stand_in(const void *context, struct error *err)
{
    const struct stand_in *wanted = context;
    int r = create_stand_in(wanted->mask, wanted->source_fd, wanted->dir_fd, wanted->name);
    return r < 0 ? error_set(err, r, "cannot create the stand-in for %s", wanted->mask->path) : 0;
}

int mask_stand_in_create(const struct mask *mask, int source_fd, int dir_fd, const char *name, struct error *err)
{
    struct stand_in wanted = {mask, source_fd, dir_fd, name};
    return mask->mode == MASK_PLACEHOLDER ? privilege_call_without(make_stand_in, &wanted, err)
                                          : make_stand_in(&wanted, err);
}

/* Makes the directory of `path` the layer's current one, creating what is missing. */
static int layer_enter(struct layer *layer, const char *path)
{
    size_t size = path_parent_length(path);
    if (layer->parent && strlen(layer->parent) == size && memcmp(layer->parent, path, size) == 0)
        return 0;
    free(layer->parent);
    layer->parent = xmemdup(path, size);
    fd_close(&layer->parent_fd);
    layer->parent_fd = open_beneath(layer->root_fd, "", O_HANDLE | O_DIRECTORY, 0);

    for (size_t at = 0; at < size && layer->parent_fd >= 0;) {
        size_t end = at + strcspn(path + at, "/");
        cleanup_free char *name = xmemdup(path + at, end - at);
        cleanup_fd int above = TAKE_FD(layer->parent_fd);
        if (mkdirat(above, name, S_IRWXU) == 0)
            strv_take(&layer->directories, xmemdup(path, end));
        else if (errno != EEXIST)
            return -errno;
        layer->parent_fd = open_beneath(above, name, O_HANDLE | O_DIRECTORY, 0);
        at = end + 1;
    }
    return MIN(layer->parent_fd, 0);
}

static int make_opaque(int dir_fd, const char *name)
{
    cleanup_fd int fd = open_beneath(dir_fd, name, O_RDONLY | O_DIRECTORY, 0);
    return fd < 0 ? fd : attribute_set(fd, "user.overlay.opaque", "y");
}

static int layer_add(struct layer *layer, const struct mask *mask)
{
    const char *name = path_name(mask->path);
    int r = layer_enter(layer, mask->path);
    if (r < 0)
        return r;
    if (mask->mode == MASK_HIDE)
        return mknodat(layer->parent_fd, name, S_IFCHR, 0) < 0 ? -errno : 0;

    r = create_stand_in(mask, layer->source_fd, layer->parent_fd, name);
    return r == 0 && S_ISDIR(mask->file_mode) ? make_opaque(layer->parent_fd, name) : r;
}

/* A merged directory shows the attributes of its highest layer, and a copy-up keeps them. */
static int layer_mirror_directory(const struct layer *layer, const char *path)
{
    struct stat real;
    cleanup_fd int real_fd = open_beneath(layer->source_fd, path, O_HANDLE | O_DIRECTORY, 0);
    if (real_fd < 0 || fstat(real_fd, &real) < 0)
        return 0; /* gone since it was indexed: the next set will not have it */

    cleanup_fd int fd = open_beneath(layer->root_fd, path, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fd;
    (void)directory_mirror_defaults(real_fd, fd);
    const struct timespec times[] = {real.st_atim, real.st_mtim};
    return fchmod(fd, real.st_mode & 07777) < 0 || futimens(fd, times) < 0 ? -errno : 0;
}

static int layer_add_git_indexes(struct layer *layer, const struct mask_set *set, struct error *err)
{
    STRV_EACH (path, &set->git_indexes) {
        int r = mask_set_conceals(set, path) ? 0 : layer_enter(layer, path);
        if (r < 0)
            return error_set(err, r, "cannot make room for %s among the masks", path);
    }
    return git_quiet_mark(set, layer->source_fd, layer->root_fd, err);
}

static void layer_free(struct layer *layer)
{
    free(layer->parent);
    fd_close(&layer->parent_fd);
    strv_free(&layer->directories);
}

static int fill_layer(const void *empty, struct error *err)
{
    CLEANUP(layer_free) struct layer layer = *(const struct layer *)empty;
    const struct mask_set *set = layer.set;
    for (size_t i = 0; i < set->count; i++) {
        int r = set->items[i].mode == MASK_READONLY ? 0 : layer_add(&layer, &set->items[i]);
        if (r < 0)
            return error_set(err, r, "cannot mask %s", set->items[i].path);
    }
    int r = layer_add_git_indexes(&layer, set, err);
    if (r < 0)
        return r;
    /* Children first, as a mirrored mode may shut us out. */
    for (size_t i = layer.directories.count; i-- > 0;) {
        r = layer_mirror_directory(&layer, layer.directories.items[i]);
        if (r < 0)
            return error_set(err, r, "cannot mirror the directory %s", layer.directories.items[i]);
    }
    return 0;
}

int mask_layer_build(const struct mask_set *set, int source_fd, int layer_fd, struct error *err)
{
    bool parses = set->git_indexes.count > 0;
    for (size_t i = 0; i < set->count; i++)
        parses |= set->items[i].mode == MASK_PLACEHOLDER;
    struct layer empty = {.set = set, .source_fd = source_fd, .root_fd = layer_fd, .parent_fd = -1};
    return parses ? privilege_call_without(fill_layer, &empty, err) : fill_layer(&empty, err);
}
