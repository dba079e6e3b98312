/* Writes the staged side of changes into a directory of the caller's. Runs as the caller. */

#include <fcntl.h>
#include <string.h>

#include "backends/layers/changes/change_list.h"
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

static struct node exported_node(const struct change *change)
{
    struct node node = *change->after;
    node.mode &= ~(uint32_t)(S_ISUID | S_ISGID);
    return node;
}

static int export_one(const struct change *change, struct cursor *target, const char *path)
{
    int parent = cursor_ensure_parent(target, path, PARENT_MODE);
    if (parent < 0)
        return parent;

    struct node node = exported_node(change);
    cleanup_fd int content = node_has_content(&node) ? change_open_after(change) : -1;
    if (node_has_content(&node) && content < 0)
        return content;
    int r = node_copy(content, &node, parent, path_name(path), NULL);
    /* An earlier change may have needed this directory as a parent. */
    return r == -EEXIST && S_ISDIR(node.mode) ? 0 : r;
}

int change_list_export(const struct change_list *list, const char *directory, const char *forbidden,
                       const struct progress *progress, struct error *err)
{
    cleanup_fd int target_fd = open_target(directory, forbidden, err);
    if (target_fd < 0)
        return target_fd;

    cleanup_cursor struct cursor target = CURSOR_AT(target_fd);
    for (size_t i = 0; i < list->count; i++) {
        const struct change *change = &list->items[i];
        cleanup_free char *path = tree_shown_path(change->tree, change->new.path);
        int r = progress_step(progress, "exporting", i, list->count, err);
        if (r < 0)
            return r;
        if (node_exists(change->after) && (r = export_one(change, &target, path)) < 0)
            return error_set(err, r, "cannot write %s in %s", path, directory);
    }

    /* Children first, since a directory's own mode may shut us out. */
    for (size_t i = list->count; i-- > 0;) {
        cleanup_free char *path = tree_shown_path(list->items[i].tree, list->items[i].new.path);
        struct node node = exported_node(&list->items[i]);
        int r = S_ISDIR(node.mode) ? node_finish_directory(target_fd, path, &node) : 0;
        if (r < 0)
            return error_set(err, r, "cannot set the mode of %s in %s", path, directory);
    }
    return 0;
}
