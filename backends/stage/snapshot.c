#include "backends/stage/snapshot.h"

#include <assert.h>
#include <fcntl.h>

#include "backends/stage/history.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#define NOTES_DIR "stale"
#define LIMIT_NOTE_BYTES (1024L * 1024 * 1024)

int snapshot_record(struct stage *stage, size_t index, const struct record_options *options, struct error *err)
{
    assert(stage->trees[index].is_snapshot);
    struct tree *tree = &stage->trees[index];
    struct mode_tree mode_tree = stage_mode_tree(stage, index);
    cleanup_fd int working_fd = open_beneath(mode_tree.dir_fd, MODE_TREE, O_HANDLE | O_DIRECTORY, 0);
    if (working_fd < 0)
        return error_set(err, working_fd, "cannot open the workspace's copy of %s", tree->path);

    cleanup_strv struct strv paths = {0};
    cleanup_scan struct scan scan = {0};
    int r = stage->ops->scan(&mode_tree, &paths, err);
    if (r < 0 || paths.count == 0)
        return r;
    strv_sort_unique(&paths);
    r = scan_paths(working_fd, &paths, &scan, err);
    int changed = r < 0 ? r : history_record_scan(stage, index, &scan, options, err);
    r = changed > 0 ? layer_write(tree->layers[0], false, err) : changed;
    if (r == 0)
        r = stage->ops->mark(&mode_tree, &scan, false, err);
    return r < 0 ? r : changed;
}

/* A note is a row of items: the tree's digit, the letter of the source, the path, and a NUL. */
int snapshot_announce(int durable_fd, const char *id, size_t tree, const struct strv *paths,
                      enum snapshot_source source, struct error *err)
{
    cleanup_fd int dir_fd = directory_ensure(durable_fd, NOTES_DIR);
    cleanup_buffer struct buffer note = {0};
    int r = dir_fd < 0 ? dir_fd : read_file_at(dir_fd, id, LIMIT_NOTE_BYTES, &note);
    STRV_EACH (path, paths)
        buffer_printf(&note, "%zu%c%s%c", tree, (char)source, path, '\0');
    if (r == 0 || r == -ENOENT)
        r = file_replace(dir_fd, id, &note, false);
    return r < 0 ? error_set(err, r, "cannot write to the state directory") : 0;
}

void snapshot_forget(int durable_fd, const char *id)
{
    cleanup_free char *name = path_join(NOTES_DIR, id);
    unlinkat(durable_fd, name, 0);
}

/* Makes `path` under `root_fd` what `node` describes, whatever the modes of the directories on the way. */
static int put(int root_fd, const char *path, const struct node *node, int from_root_fd, bool owned)
{
    cleanup_free char *directory = xmemdup(path, path_parent_length(path));
    if (node_exists(node))
        (void)parents_ensure(root_fd, path, 0755);
    cleanup_fd int parent = open_owned(root_fd, directory, O_HANDLE | O_DIRECTORY);
    struct node above = {0};
    if (parent < 0 || node_stat(parent, "", &above) < 0 || !S_ISDIR(above.mode))
        return 0;
    cleanup_fd int from = node_has_content(node) ? node_open(from_root_fd, path, node, owned) : -1;

    bool lifted = (above.mode & S_IRWXU) != S_IRWXU && fd_chmod(parent, above.mode | S_IRWXU) == 0;
    const char *name = path_name(path);
    struct node present;
    int r = node_stat(parent, name, &present);
    if (r == 0 && !(S_ISDIR(present.mode) && S_ISDIR(node->mode))) {
        r = tree_remove(parent, name);
        /* What the caller cannot read is left out, as it is when the copy is made. */
        if (r == 0 && node_exists(node) && (from >= 0 || !node_has_content(node)))
            r = node_copy(from, node, parent, name, NULL);
    }
    if (r == 0 && S_ISDIR(node->mode) && fchmodat(parent, name, node->mode & 07777, 0) < 0)
        r = -errno;
    if (lifted)
        (void)fd_chmod(parent, above.mode);
    return r;
}

static int refresh_origin(const struct tree *tree, const struct strv *paths, int from_fd)
{
    cleanup_cursor struct cursor from = CURSOR_AT(from_fd);
    STRV_EACH (path, paths) {
        const struct entry *entry = tree_find(tree, 0, path).entry;
        struct node node;
        if ((entry && entry_is_change(entry)) || mask_set_find(&tree->masks, path) ||
            cursor_stat(&from, path, &node) < 0)
            continue;
        int r = put(tree->origin_fd, path, &node, from_fd, from_fd != tree->host_fd);
        if (r < 0)
            return r;
    }
    return 0;
}

static int refresh_working_copy(const struct tree *tree, int working_fd, const struct strv *paths)
{
    STRV_EACH (path, paths) {
        struct item item = tree_find(tree, 0, path);
        struct node node = item.entry ? item.entry->staged : (struct node){0};
        int r = item.entry ? 0 : owned_stat(tree->origin_fd, path, &node);
        if (r == 0)
            r = put(working_fd, path, &node, item.entry ? layer_files(item.layer) : tree->origin_fd, true);
        if (r < 0)
            return r;
    }
    return 0;
}

/* A directory that goes from the copy takes along what is still pending beneath it, which must then be put back. */
static void add_pending_beneath(const struct tree *tree, const struct strv *directories, struct strv *paths)
{
    STRV_EACH (directory, directories)
        tree_list_beneath(tree, tree->layer_count, directory, paths);
    strv_sort_unique(paths);
}

static int catch_up_tree(struct stage *stage, size_t index, const struct buffer *note, struct error *err)
{
    cleanup_strv struct strv paths = {0};
    cleanup_strv struct strv from_host = {0};
    cleanup_strv struct strv from_copy = {0};
    for (const char *item = note->data; item < note->data + note->size; item += strlen(item) + 1) {
        if (item[0] != (char)('0' + index) || !item[1] || !item[2])
            continue;
        strv_add(&paths, item + 2);
        if (item[1] != SNAPSHOT_FROM_LAYERS)
            strv_add(item[1] == SNAPSHOT_FROM_HOST ? &from_host : &from_copy, item + 2);
    }
    strv_sort_unique(&paths);
    strv_sort_unique(&from_host);
    strv_sort_unique(&from_copy);

    const struct tree *tree = &stage->trees[index];
    add_pending_beneath(tree, &from_host, &paths);
    struct mode_tree mode_tree = stage_mode_tree(stage, index);
    cleanup_fd int working_fd = open_beneath(mode_tree.dir_fd, MODE_TREE, O_HANDLE | O_DIRECTORY, 0);
    int r = MIN(working_fd, 0);
    if (r == 0)
        r = refresh_origin(tree, &from_copy, working_fd);
    if (r == 0 && tree->host_fd >= 0)
        r = refresh_origin(tree, &from_host, tree->host_fd);
    if (r == 0)
        r = refresh_working_copy(tree, working_fd, &paths);
    if (r < 0)
        return error_set(err, r, "cannot update the workspace's copy of %s", tree->path);
    cleanup_scan struct scan scan = {0};
    r = scan_paths(working_fd, &paths, &scan, err);
    return r < 0 ? r : stage->ops->mark(&mode_tree, &scan, true, err);
}

int snapshot_catch_up(struct stage *stage, struct error *err)
{
    if (stage->ops->kind != STAGED_DIRECTORY)
        return 0;
    cleanup_free char *name = path_join(NOTES_DIR, stage->spec.id);
    cleanup_buffer struct buffer note = {0};
    int r = read_file_at(stage->spec.durable_fd, name, LIMIT_NOTE_BYTES, &note);
    if (r < 0)
        return r == -ENOENT ? 0 : error_set(err, r, "cannot read from the state directory");

    r = stage_load_masks(stage, NULL, err);
    for (size_t i = 0; r == 0 && note.size > 0 && i < stage->tree_count; i++)
        r = catch_up_tree(stage, i, &note, err);
    if (r == 0)
        snapshot_forget(stage->spec.durable_fd, stage->spec.id);
    return r;
}
