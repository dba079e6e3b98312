/* Writes one side of changes into a directory of the caller's. Runs as the caller. */

#include <fcntl.h>
#include <string.h>

#include "backends/layers/changes/diff.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define PARENT_MODE 0755

/* Looks at the deepest part of the path that exists. */
static bool would_lie_in(const char *directory, const char *forbidden)
{
    cleanup_free char *existing = xstrdup(directory);
    cleanup_free char *canonical = NULL;
    while (!(canonical = realpath(existing, NULL)) && path_parent_length(existing) > 0)
        existing[path_parent_length(existing)] = '\0';
    return canonical && path_is_within(canonical, forbidden);
}

static int open_target(const char *directory, const char *forbidden, struct error *err)
{
    if (directory[0] != '/')
        return error_raise(err, ERROR_INVALID_PATH, "the directory to export to must be absolute, not %s", directory);
    if (would_lie_in(directory, forbidden))
        return error_raise(err, ERROR_INVALID_PATH, "%s lies in the daemon's state directory", directory);
    int r = make_directories(directory, strlen(directory), PARENT_MODE, NULL);
    if (r < 0)
        return error_set(err, r, "cannot make %s", directory);

    cleanup_fd int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cleanup_strv struct strv names = {0};
    r = fd < 0 ? -errno : directory_list(fd, "", &names);
    if (r < 0)
        return error_set(err, r, "cannot export to %s", directory);
    if (names.count > 0) {
        error_raise(err, ERROR_CONFLICT, "nothing was exported: %s is not empty", directory);
        return error_hint(err, "name a new or an empty directory");
    }
    return TAKE_FD(fd);
}

/* One side of a change. */
struct exported {
    char *path;
    struct node node;
};

static void exported_free(struct exported *exported)
{
    free(exported->path);
}

#define cleanup_exported CLEANUP(exported_free)

static struct exported side_of(const struct change *change, bool is_before)
{
    struct exported side = {tree_shown_path(change->tree, is_before ? change->old.path : change->new.path),
                            is_before ? *change->before : *change->after};
    side.node.mode &= ~(uint32_t)(S_ISUID | S_ISGID);
    return side;
}

/* Only a staged file can be copied without being read whole. */
static int export_one(const struct change *change, bool is_before, const struct exported *side, struct cursor *target)
{
    const char *name = path_name(side->path);
    int parent = cursor_ensure_parent(target, side->path, PARENT_MODE);
    if (parent < 0)
        return parent;
    if (node_has_content(&side->node) && !is_before && !change->tree->contents) {
        cleanup_fd int fd = node_open(layer_files(change->new.layer), change->new.path, change->after, true);
        cleanup_file_access struct file_access access = {0};
        int r = fd < 0 ? fd : S_ISREG(side->node.mode) ? file_access_read_untrusted(fd, &access) : 0;
        return r < 0 ? r : node_copy_as(fd, &side->node, &access, parent, name, NULL);
    }
    cleanup_buffer struct buffer content = {0};
    int r = node_has_content(&side->node) ? change_read(change, is_before, LIMIT_DIFF_FILE_BYTES, &content) : 0;
    if (r == 0)
        r = node_write(&content, &side->node, parent, name, NULL);
    /* An earlier change may have needed this directory as a parent. */
    return r == -EEXIST && S_ISDIR(side->node.mode) ? 0 : r;
}

int change_list_export(const struct change_list *list, bool is_before, const char *directory, const char *forbidden,
                       const struct progress *progress, struct error *err)
{
    cleanup_fd int target_fd = open_target(directory, forbidden, err);
    if (target_fd < 0)
        return target_fd;

    cleanup_cursor struct cursor target = CURSOR_AT(target_fd);
    for (size_t i = 0; i < list->count; i++) {
        cleanup_exported struct exported side = side_of(&list->items[i], is_before);
        int r = progress_step(progress, "exporting", i, list->count, err);
        if (r < 0)
            return r;
        if (node_exists(&side.node) && (r = export_one(&list->items[i], is_before, &side, &target)) < 0)
            return error_set(err, r, "cannot write %s in %s", side.path, directory);
    }

    /* Children first, since a directory's own mode may shut us out. */
    for (size_t i = list->count; i-- > 0;) {
        cleanup_exported struct exported side = side_of(&list->items[i], is_before);
        int r = S_ISDIR(side.node.mode) ? node_finish_directory(target_fd, side.path, &side.node) : 0;
        if (r < 0)
            return error_set(err, r, "cannot set the mode of %s in %s", side.path, directory);
    }
    return 0;
}
