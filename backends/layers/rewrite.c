#include "backends/layers/rewrite.h"

#include <assert.h>
#include <fcntl.h>

#include "backends/layers/database.h"
#include "backends/sys/beneath.h"
#include "backends/sys/file.h"
#include "protocol/base/alloc.h"

/* Even the unchanged files of a database stay as the workspace saw them, once it has changed one of the others. */
static bool completes_database(const struct tree *tree, const struct item *item, const struct dropped *dropped)
{
    cleanup_strv struct strv members = {0};
    if ((!database_has_companion_name(item->path) && !database_has_fitting_size(&item->entry->staged)) ||
        !database_find_unit(tree, item->path, &members) || !database_is_changed(tree, &members))
        return false;
    STRV_EACH (member, &members)
        if (dropped && paths_contain(&dropped->paths, member))
            return false;
    return true;
}

bool tree_keeps(const struct tree *tree, const struct item *item, const struct dropped *dropped)
{
    if (item->entry->flags & ENTRY_MASKED || (dropped && paths_contain(&dropped->paths, item->path)))
        return false;
    return entry_is_kept(item->entry) || completes_database(tree, item, dropped);
}

bool tree_keeps_any(const struct tree *tree, const char *directory, const struct dropped *dropped)
{
    struct tree_pass pass = tree_pass_from(tree, 0, tree->layer_count, directory);
    for (struct item item; tree_pass_next(&pass, &item);)
        if (tree_keeps(tree, &item, dropped))
            return true;
    return false;
}

/* A directory that is no longer a change stays for the sake of what it holds. */
static void keep_as_parent(struct entry *entry, bool applied)
{
    if (S_ISDIR(entry->staged.mode) && (applied || !S_ISDIR(entry->base.mode)))
        entry->base = entry->staged;
    *entry =
        (struct entry){.staged = entry->base, .base = entry->base, .since_ns = entry->since_ns, .saved_at = NOT_SAVED};
}

/* If the host later removes its directory of this name, overlayfs lists our whiteouts as files, unless ours has an
 * origin attribute. A directory that is new inherits its default ACL, as it did at first. */
static int make_directory(const struct tree *tree, const char *path, int parent, bool lies_over_hosts)
{
    if (mkdirat(parent, path_name(path), 0700) < 0)
        return -errno;
    cleanup_fd int fd = lies_over_hosts ? open_beneath(parent, path_name(path), O_RDONLY | O_DIRECTORY, 0) : -1;
    if (fd < 0)
        return 0;
    (void)attribute_set(fd, "user.overlay.origin", "");
    cleanup_fd int host_fd = open_beneath(tree->host_fd, path, O_HANDLE | O_DIRECTORY, 0);
    if (host_fd >= 0)
        (void)directory_mirror_defaults(host_fd, fd);
    return 0;
}

static int place(const struct tree *tree, const struct item *item, struct entry *entry, struct cursor *into)
{
    const struct node *staged = &entry->staged;
    entry->flags &= ~ENTRY_COVERS;
    if (tree->is_snapshot && !node_has_content(staged))
        return 0;
    int parent = tree->is_snapshot ? cursor_ensure_parent(into, item->path, 0700) : cursor_parent(into, item->path);
    if (parent < 0 && !node_exists(staged))
        return 0; /* deleted along with its directory */
    if (parent < 0)
        return parent;

    const char *name = path_name(item->path);
    if (S_ISDIR(staged->mode))
        return make_directory(tree, item->path, parent, !tree->is_snapshot && S_ISDIR(entry->base.mode));
    if (!tree->is_snapshot)
        entry->flags |= ENTRY_COVERS;
    if (!node_exists(staged))
        return mknodat(parent, name, S_IFCHR, 0) < 0 ? -errno : 0;
    return file_link(layer_files(item->layer), item->path, true, parent, name);
}

static int finish_directories(struct layer *layer)
{
    for (size_t i = layer->count; i-- > 0;) {
        const struct entry *entry = &layer->entries[i];
        int r = S_ISDIR(entry->staged.mode)
                    ? node_finish_directory(layer_files(layer), layer_path(layer, entry), &entry->staged)
                    : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

int tree_rewrite(const struct tree *tree, size_t first, size_t end, const struct dropped *dropped, struct layer *into,
                 struct error *err)
{
    assert(first <= end && end <= tree->layer_count);
    assert(into->count == 0);
    bool whole = first == 0 && end == tree->layer_count;
    cleanup_index_draft struct index_draft draft = {0};
    cleanup_cursor struct cursor cursor = CURSOR_AT(layer_files(into));
    if (!tree->is_snapshot)
        (void)directory_mirror_defaults(tree->host_fd, layer_files(into));
    struct tree_pass pass = tree_pass_from(tree, first, end, "");
    for (struct item item; tree_pass_next(&pass, &item);) {
        struct entry entry = *item.entry;
        if (whole && !tree_keeps(tree, &item, dropped)) {
            if (!(S_ISDIR(entry.staged.mode) || S_ISDIR(entry.base.mode)) || !tree_keeps_any(tree, item.path, dropped))
                continue;
            keep_as_parent(&entry, dropped->applied);
        }
        if (entry.flags & ENTRY_BORROWED)
            item.layer = tree_find(tree, 1, item.path).layer ?: item.layer;
        entry.flags &= ~(ENTRY_MIRROR | ENTRY_BORROWED);
        if (entry.saved_at != NOT_SAVED)
            entry.saved_at = layer_adopt_base(into, item.layer, &entry);
        int r = place(tree, &item, &entry, &cursor);
        if (r < 0)
            return error_set(err, r, "cannot move %s to a new layer", item.path);
        index_draft_add(&draft, item.path, &entry);
    }
    layer_adopt(into, &draft);
    int r = tree->is_snapshot ? 0 : finish_directories(into);
    return r < 0 ? error_set(err, r, "cannot finish a new layer") : layer_write(into, false, err);
}

static bool is_stale(const struct tree *tree, const struct item *item, struct cursor *host)
{
    if (item->entry->flags & ENTRY_MASKED)
        return item->entry->flags & ENTRY_MIRROR || !mask_set_find(&tree->masks, item->path);
    if (completes_database(tree, item, NULL))
        return false;
    if (item->entry->flags & ENTRY_MIRROR)
        return true;
    struct node now;
    const struct node *base = &item->entry->base;
    if (cursor_stat(host, item->path, &now) < 0)
        return false;
    return now.mode != base->mode || (node_has_content(base) && !node_same_file(base, &now)) ||
           !content_is_same(base, host->root_fd, item->path, &now, false);
}

static bool wants_dropping(const struct tree *tree, const struct item *item, enum idle_scope scope, struct cursor *host)
{
    const struct node *staged = &item->entry->staged;
    if (scope == IDLE_BURDENSOME)
        return (item->layer->idle_count > FREEZE_ENTRIES || S_ISDIR(staged->mode) || staged->flags & NODE_GIT_INDEX) &&
               !completes_database(tree, item, NULL);
    if (scope == IDLE_STALE_LIVE)
        return S_ISREG(staged->mode) && is_stale(tree, item, host) &&
               !file_has_writers(layer_files(item->layer), item->path);
    return is_stale(tree, item, host);
}

static bool remove_in_place(const struct tree *tree, const struct item *item, struct cursor *files)
{
    if (item->layer != tree->layers[0] || tree_find(tree, 1, item->path).entry || tree_covers(tree, 0, item->path))
        return false;
    int parent = cursor_parent(files, item->path);
    return parent >= 0 &&
           unlinkat(parent, path_name(item->path), S_ISDIR(item->entry->staged.mode) ? AT_REMOVEDIR : 0) == 0;
}

/* A directory that was made in a whiteout's place hides the host's, although it only stands for it. */
static bool has_covering_mirror(const struct layer *top)
{
    for (const struct entry *entry = top->entries; entry < top->entries + top->count; entry++)
        if (entry->flags & ENTRY_MIRROR && entry->flags & ENTRY_COVERS && S_ISDIR(entry->staged.mode))
            return true;
    return false;
}

int tree_drop_idle(struct tree *tree, enum idle_scope scope, struct error *err)
{
    assert(!tree->is_snapshot);
    struct layer *top = tree->layers[0];
    cleanup_cursor struct cursor host = CURSOR_AT(tree->host_fd);
    cleanup_cursor struct cursor files = CURSOR_AT(layer_files(top));
    cleanup_free bool *removed = NULL;
    size_t stuck = 0;
    layer_fold(top);

    /* Idle entries are listed from the last path to the first, so a directory comes after what it holds. */
    for (size_t i = 0; i < (scope == IDLE_STALE ? tree->layer_count : 1); i++) {
        struct layer *layer = tree->layers[i];
        for (size_t n = 0; n < layer->idle_count; n++) {
            struct item item = tree_find(tree, 0, layer_path(layer, &layer->entries[layer->idle[n]]));
            if (item.layer != layer || !wants_dropping(tree, &item, scope, &host))
                continue;
            if (!remove_in_place(tree, &item, &files)) {
                stuck++;
                continue;
            }
            removed = removed ? removed : xcalloc(top->count, sizeof(*removed));
            removed[layer->idle[n]] = true;
        }
    }

    int r = 0;
    if (removed) {
        cleanup_index_draft struct index_draft draft = {0};
        for (size_t i = 0; i < top->count; i++)
            if (!removed[i])
                index_draft_add(&draft, layer_path(top, &top->entries[i]), &top->entries[i]);
        layer_adopt(top, &draft);
        r = layer_write(top, false, err);
    }
    stuck += scope == IDLE_STALE && has_covering_mirror(top);
    return r < 0 ? r : stuck > (scope == IDLE_BURDENSOME ? FREEZE_ENTRIES : 0);
}
