#include "backends/layers/record/scan.h"

#include <assert.h>
#include <fcntl.h>

#include "backends/layers/fs/parallel.h"
#include "backends/sys/fd.h"
#include "backends/sys/file.h"
#include "protocol/base/alloc.h"

struct overlay_walk {
    struct scan scan;
    struct strv opaque;
    bool marked_whiteouts; /* the directory at hand may hold whiteouts that are empty files with an attribute */
};

void scan_add(struct scan *scan, const char *path, struct sighting sighting)
{
    sighting.path = xstrdup(path);
    ARRAY_APPEND(scan, sighting);
}

void scan_sort(struct scan *scan)
{
    path_table_sort(scan->items, scan->count, sizeof(*scan->items));
}

struct sighting *scan_find(const struct scan *scan, const char *path)
{
    return path_table_find(scan->items, scan->count, sizeof(*scan->items), path);
}

void scan_scope_free(struct scan_scope *scope)
{
    strv_free(&scope->paths);
    strv_free(&scope->subtrees);
}

void scan_free(struct scan *scan)
{
    for (size_t i = 0; i < scan->count; i++)
        free(scan->items[i].path);
    free(scan->items);
    *scan = (struct scan){0};
}

static int enter_upper(void *context, int fd, const char *path)
{
    struct overlay_walk *walk = context;
    if (fd < 0)
        return fd;
    char mark = 0;
    (void)attribute_get(fd, OPAQUE_ATTRIBUTE, &mark, 1);
    walk->marked_whiteouts = mark == 'x';
    if (mark == 'y')
        strv_add(&walk->opaque, path);
    return 0;
}

static bool is_whiteout(const struct overlay_walk *walk, int dir_fd, const char *path, const struct stat *status)
{
    if (S_ISCHR(status->st_mode))
        return status->st_rdev == 0;
    if (!walk->marked_whiteouts || !S_ISREG(status->st_mode) || status->st_size > 0)
        return false;
    return attribute_exists_at(dir_fd, path_name(path), "user.overlay.whiteout");
}

static int visit_upper(void *context, int dir_fd, const char *path, const struct stat *status)
{
    struct overlay_walk *walk = context;
    struct sighting sighting = {.covers = !S_ISDIR(status->st_mode)};
    if (is_whiteout(walk, dir_fd, path, status))
        walk->scan.has_deletions = true;
    else
        sighting.node = node_from_stat(status);
    scan_add(&walk->scan, path, sighting);
    return 0;
}

static bool shorten_to_parent(char *path)
{
    size_t length = path_parent_length(path);
    path[length] = '\0';
    return length > 0;
}

static bool scan_covers(const struct scan *scan, const char *path)
{
    cleanup_free char *above = xstrdup(path);
    while (shorten_to_parent(above)) {
        const struct sighting *sighting = scan_find(scan, above);
        if (sighting && sighting->covers)
            return true;
    }
    return false;
}

struct expansion {
    const struct tree *tree;
    struct strv *deleted;
};

static int visit_deleted(void *context, int dir_fd, const char *path, const struct stat *status)
{
    (void)dir_fd, (void)status;
    const struct expansion *expansion = context;
    strv_add(expansion->deleted, path);
    return mask_set_find(&expansion->tree->masks, path) ? WALK_SKIP : 0;
}

/* Lists what a whiteout, an opaque directory or a file hides. This is done once, when it appears: whatever the host
 * puts there later was never deleted. */
static int expand(const struct tree *tree, struct cursor *origin, const struct sighting *sighting, struct strv *deleted)
{
    struct item last = tree_find(tree, 0, sighting->path);
    if (last.layer == tree->layers[0] && last.entry->flags & ENTRY_COVERS)
        return 0;

    if (last.entry && S_ISDIR(last.entry->staged.mode)) {
        struct tree_pass pass = tree_pass_from(tree, 1, tree->layer_count, sighting->path);
        for (struct item item; tree_pass_next(&pass, &item);)
            if (node_exists(&item.entry->staged))
                strv_add(deleted, item.path);
    }

    struct node host;
    if (cursor_stat(origin, sighting->path, &host) < 0 || !S_ISDIR(host.mode) ||
        (last.entry && last.entry->flags & ENTRY_COVERS) || mask_set_find(&tree->masks, sighting->path))
        return 0;
    struct expansion expansion = {tree, deleted};
    /* What the caller cannot list, a command could not have deleted; the check before an apply will meet it. */
    return walk_tree(&(struct walk){tree->origin_fd, false, visit_deleted, walk_past_closed, &expansion},
                     sighting->path);
}

/* Adds the paths that `scan` lacks. Its first `sighted` items are sorted. */
static void add_absent(struct scan *scan, size_t sighted, struct strv *paths, struct sighting model)
{
    strv_sort_unique(paths);
    STRV_EACH (path, paths)
        if (!scan_find(&(struct scan){.items = scan->items, .count = sighted}, path))
            scan_add(scan, path, model);
}

/* Whether the entry is of a host's file that was carried in where a frozen layer hides the host's own. The overlay sees
 * nothing beneath such a file, and so leaves no whiteout when a command deletes it. */
static bool is_mirror_over_deletion(const struct tree *tree, const char *path, const struct entry *entry,
                                    const struct entry *frozen)
{
    if ((entry->flags & (ENTRY_MIRROR | ENTRY_BORROWED)) != ENTRY_MIRROR || !node_exists(&entry->staged))
        return false;
    return frozen ? !node_exists(&frozen->staged) : tree_covers(tree, 1, path);
}

/* `recorded` has the paths of the top layer's entries in the scope of the scan. */
static int add_deletions(const struct tree *tree, const struct strv *recorded, struct scan *scan)
{
    cleanup_strv struct strv deleted = {0};
    cleanup_strv struct strv vanished = {0};
    cleanup_cursor struct cursor origin = CURSOR_AT(tree->origin_fd);
    for (size_t i = 0; i < scan->count; i++) {
        int r = scan->items[i].covers ? expand(tree, &origin, &scan->items[i], &deleted) : 0;
        if (r < 0)
            return r;
    }
    STRV_EACH (path, recorded) {
        if (scan_find(scan, path))
            continue;
        const struct entry *entry = layer_find(tree->layers[0], path);
        const struct entry *frozen = tree_find(tree, 1, path).entry;
        if (scan_covers(scan, path) || is_mirror_over_deletion(tree, path, entry, frozen))
            strv_add(&deleted, path);
        else if (!(entry->flags & ENTRY_MIRROR && frozen))
            strv_add(&vanished, path);
    }

    size_t sighted = scan->count;
    add_absent(scan, sighted, &deleted, (struct sighting){0});
    add_absent(scan, sighted, &vanished, (struct sighting){.vanished = true});
    scan->has_deletions |= deleted.count > 0;
    if (scan->count > sighted)
        scan_sort(scan);
    return 0;
}

/* Empties `part`. */
static void scan_absorb(struct scan *scan, struct scan *part)
{
    for (size_t i = 0; i < part->count; i++)
        ARRAY_APPEND(scan, part->items[i]);
    scan->has_deletions |= part->has_deletions;
    part->count = 0;
    scan_free(part);
}

static int sight_one(struct overlay_walk *walk, int files_fd, const char *path)
{
    cleanup_fd int fd = open_owned(files_fd, path, O_HANDLE | O_NOFOLLOW);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return means_absent(fd) ? 0 : error_negative(fd < 0 ? fd : -errno);

    /* Only tools that write layers offline make whiteouts of empty files, and a command cannot. */
    walk->marked_whiteouts = false;
    (void)visit_upper(walk, -1, path, &status);
    cleanup_fd int directory = S_ISDIR(status.st_mode) ? open_owned(files_fd, path, O_RDONLY | O_DIRECTORY) : -1;
    return directory < 0 ? 0 : enter_upper(walk, directory, path);
}

static bool lies_in_subtree(const struct scan_scope *scope, const char *path)
{
    cleanup_free char *parent = xmemdup(path, path_parent_length(path));
    return paths_cover(&scope->subtrees, parent);
}

/* A write copies the directories above it up, and one of those may hide the path, so they are looked at too. */
static void list_single_paths(const struct scan_scope *scope, struct strv *out)
{
    const struct strv *lists[] = {&scope->paths, &scope->subtrees};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        STRV_EACH (path, lists[i]) {
            if (lies_in_subtree(scope, path))
                continue;
            cleanup_free char *step = xstrdup(path);
            do
                strv_add(out, step);
            while (shorten_to_parent(step));
        }
    }
    strv_sort_unique(out);
}

static int sight_scope(const struct tree *tree, const struct scan_scope *scope, struct overlay_walk *walk,
                       struct strv *out_recorded)
{
    int files_fd = layer_files(tree->layers[0]);
    cleanup_strv struct strv singles = {0};
    list_single_paths(scope, &singles);
    STRV_EACH (path, &singles) {
        int r = sight_one(walk, files_fd, path);
        if (r == 0 && paths_contain(&scope->subtrees, path) && strlen(path) < LIMIT_PATH_BYTES) {
            r = walk_tree(&(struct walk){files_fd, true, visit_upper, enter_upper, walk}, path);
            tree_list_beneath(tree, 1, path, out_recorded);
        }
        if (r < 0)
            return r;
        if (layer_find(tree->layers[0], path))
            strv_add(out_recorded, path);
    }
    return 0;
}

int scan_overlay(struct tree *tree, const struct scan_scope *scope, struct scan *ret, struct error *err)
{
    assert(!tree->is_snapshot);
    struct overlay_walk walks[LIMIT_PARALLEL] = {0};
    cleanup_strv struct strv recorded = {0};
    ret->files_fd = layer_files(tree->layers[0]);
    int r = MIN(ret->files_fd, 0);
    if (r == 0 && scope) {
        r = sight_scope(tree, scope, walks, &recorded);
    } else if (r == 0) {
        r = walk_tree_together(&(struct walk){ret->files_fd, true, visit_upper, enter_upper, walks}, sizeof(walks[0]));
        tree_list_beneath(tree, 1, "", &recorded);
    }

    cleanup_strv struct strv opaque = {0};
    for (size_t i = 0; i < ARRAY_SIZE(walks); i++) {
        scan_absorb(ret, &walks[i].scan);
        strv_extend(&opaque, &walks[i].opaque);
        strv_free(&walks[i].opaque);
    }
    scan_sort(ret);
    STRV_EACH (path, &opaque) {
        struct sighting *sighting = scan_find(ret, path);
        if (sighting)
            sighting->covers = true;
    }
    if (r == 0)
        r = add_deletions(tree, &recorded, ret);
    return r < 0 ? error_set(err, r, "cannot read the layer over %s", tree->path) : 0;
}

int scan_paths(int working_fd, const struct strv *paths, struct scan *ret, struct error *err)
{
    ret->files_fd = working_fd;
    STRV_EACH (path, paths) {
        struct sighting sighting = {0};
        int r = owned_stat(working_fd, path, &sighting.node);
        if (r < 0)
            return error_set(err, r, "cannot examine %s in the workspace", path);
        if (path[0])
            scan_add(ret, path, sighting);
    }
    return 0;
}
