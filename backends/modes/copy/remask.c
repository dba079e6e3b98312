#include "backends/modes/copy/remask.h"

#include <fcntl.h>

#include "backends/git/index_quiet.h"
#include "backends/layers/fs/files.h"
#include "backends/modes/copy/working_copy.h"
#include "backends/sys/fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/wire/message.h"

#define MASKS_FILE "masks"
#define MASKS_VERSION 1

struct remasking {
    const struct mode_tree *tree;
    int origin_fd;
    int tree_fd;
    struct strv edited;
};

int remask_remember(const struct mode_tree *tree, struct error *err)
{
    cleanup_buffer struct buffer content = {0};
    record_put_int(&content, MASKS_VERSION);
    pass_mask_set(PASS_WRITE(&content), (struct mask_set *)tree->masks);
    int r = file_replace(tree->dir_fd, MASKS_FILE, &content, false);
    return r < 0 ? error_set(err, r, "cannot write the workspace's masks") : 0;
}

int remask_recall(const struct mode_tree *tree, struct mask_set *out, struct error *err)
{
    cleanup_buffer struct buffer content = {0};
    int r = read_file_at(tree->dir_fd, MASKS_FILE, MESSAGE_MAX_BYTES, &content);
    if (r < 0)
        return error_set(err, r, "cannot read the workspace's masks");
    struct record record = {.data = buffer_string(&content), .size = content.size};
    if (record_get_int(&record) > MASKS_VERSION)
        return error_raise(err, ERROR_UNAVAILABLE, "this workspace was made by a newer version of sandboxd");
    pass_mask_set(PASS_READ(&record), out);
    return record_end(&record) < 0 ? error_raise(err, ERROR_IO, "the workspace's list of masks is damaged") : 0;
}

static struct node look(int root_fd, const char *path)
{
    struct node node = {0};
    (void)owned_stat(root_fd, path, &node);
    return node;
}

static int note_entry(void *context, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd;
    (void)status;
    strv_add(context, path);
    return 0;
}

static int note_subtree(struct remasking *work, const char *path, struct error *err)
{
    strv_add(&work->edited, path);
    struct walk walk = {.root_fd = work->tree_fd, .owned = true, .visit = note_entry, .context = &work->edited};
    int r = walk_tree(&walk, path);
    return r < 0 ? error_set(err, r, "cannot walk %s in the workspace", path) : 0;
}

/* Removes `path` from `root_fd`, then copies it from `from_fd` if that has it. A missing directory is no failure. */
static int replace(int root_fd, const char *path, int from_fd, const struct mask_set *masks, struct error *err)
{
    cleanup_free char *directory = xmemdup(path, path_parent_length(path));
    cleanup_fd int parent = open_owned(root_fd, directory, O_HANDLE | O_DIRECTORY);
    if (means_absent(parent))
        return 0;
    struct node before = {0};
    int r = parent < 0 ? parent : node_stat(parent, "", &before);
    if (r >= 0)
        r = fd_chmod(parent, before.mode | S_IRWXU);
    if (r >= 0)
        r = tree_remove(parent, path_name(path));
    if (r < 0)
        return error_set(err, r, "cannot mask %s in the workspace", path);

    if (look(from_fd, path).mode)
        r = tree_copy(from_fd, root_fd, &(struct tree_copy_options){.masks = masks, .only = path}, err);
    (void)fd_chmod(parent, before.mode);
    return r;
}

/* Takes `path` anew from the host, under the current masks. The origin goes last, so a crash leaves work to redo. */
static int refresh(struct remasking *work, const char *path, struct error *err)
{
    const struct mode_tree *tree = work->tree;
    int r = note_subtree(work, path, err);
    if (r >= 0)
        r = replace(work->tree_fd, path, tree->host_fd, tree->masks, err);
    if (r >= 0)
        r = note_subtree(work, path, err);
    return r < 0 ? r : replace(work->origin_fd, path, work->tree_fd, NULL, err);
}

/* Whether `masks` conceals the path of `mask` in the same way. */
static bool is_in(const struct mask *mask, const struct mask_set *masks)
{
    const struct mask *other = mask_set_find(masks, mask->path);
    return other && other->mode == mask->mode && string_equal(other->path, mask->path);
}

/* What the origin lacks did not come from the host: if the tree has it, it is a command's own. */
static int conceal_new(struct remasking *work, const struct mask_set *before, struct error *err)
{
    const struct mask_set *now = work->tree->masks;
    for (size_t i = 0; i < now->count; i++) {
        const struct mask *mask = &now->items[i];
        if (mask->mode == MASK_READONLY || is_in(mask, before) || !look(work->origin_fd, mask->path).mode)
            continue;
        int r = refresh(work, mask->path, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int reveal_old(struct remasking *work, const struct mask_set *before, struct error *err)
{
    for (size_t i = 0; i < before->count; i++) {
        const struct mask *mask = &before->items[i];
        const struct mask *current = mask_set_find(work->tree->masks, mask->path);
        if (mask->mode == MASK_READONLY || (current && current->mode != MASK_READONLY))
            continue;
        struct node stand_in = look(work->origin_fd, mask->path);
        struct node seen = look(work->tree_fd, mask->path);
        bool written = seen.mode != stand_in.mode || seen.size != stand_in.size || seen.mtime_ns != stand_in.mtime_ns;
        int r = written ? 0 : refresh(work, mask->path, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int mark_edited(struct remasking *work, struct error *err)
{
    cleanup_scan struct scan scan = {0};
    strv_sort_unique(&work->edited);
    int r = scan_paths(work->tree_fd, &work->edited, &scan, err);
    return r < 0 ? r : working_copy_mark(work->tree, &scan, true, err);
}

static int follow_masks(const struct mode_tree *tree, bool reveal, struct error *err)
{
    cleanup_mask_set struct mask_set before = {0};
    int r = remask_recall(tree, &before, err);
    if (r < 0 || mask_set_same_paths(&before, tree->masks))
        return r;

    cleanup_fd int origin_fd = working_copy_open(tree, MODE_ORIGIN, err);
    cleanup_fd int tree_fd = origin_fd < 0 ? origin_fd : working_copy_open(tree, MODE_TREE, err);
    if (tree_fd < 0)
        return tree_fd;

    struct remasking work = {.tree = tree, .origin_fd = origin_fd, .tree_fd = tree_fd};
    r = conceal_new(&work, &before, err);
    if (r >= 0 && reveal)
        r = reveal_old(&work, &before, err);
    /* Even after a failure: what was removed must not be taken for a command's deletion. */
    int marked = mark_edited(&work, r < 0 ? NULL : err);
    strv_free(&work.edited);
    if (r < 0 || marked < 0)
        return r < 0 ? r : marked;
    return remask_remember(tree, err);
}

int remask(const struct mode_tree *tree, const struct mode_run *run, bool reveal, struct error *err)
{
    int r = follow_masks(tree, reveal, err);
    if (r < 0 || !run->alone || tree->masks->git_indexes.count == 0)
        return r;
    cleanup_fd int tree_fd = working_copy_open(tree, MODE_TREE, err);
    return tree_fd < 0 ? tree_fd : git_quiet_mark(tree->masks, tree_fd, tree_fd, err);
}
