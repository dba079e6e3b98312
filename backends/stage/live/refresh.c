/* Shows a live workspace what the host has changed in one tree. Mostly it is enough that the overlay forgets the names
 * it has cached. What is still wrong after that is held by a process or hidden by a copy, and is carried in; so is what
 * a watcher has to hear of. Runs as the caller. */
#include <dirent.h>
#include <fcntl.h>

#include "backends/layers/database.h"
#include "backends/stage/live/keeper_parts.h"
#include "backends/stage/live/versions.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_DEFERRAL_WARNINGS 5

struct refresh {
    struct showing showing;
    struct kept_tree *kept;
    struct tree *tree;
    struct strv directories; /* sorted: to be compared with all that lies beneath them */
    struct strv replaced;    /* those of them that are no longer the directory which the mount knew */
};

static void refresh_free(struct refresh *refresh)
{
    strv_free(&refresh->directories);
    strv_free(&refresh->replaced);
}

/* Unlike readdir(3), this tells a directory that has been removed from an empty one. */
static int list_names(int root_fd, const char *path, struct strv *out)
{
    cleanup_fd int fd = open_beneath(root_fd, path, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fd == -ENOENT ? -ENOTDIR : fd;
    _Alignas(struct dirent64) char listing[32768];
    for (ssize_t size; (size = getdents64(fd, listing, sizeof(listing))) != 0;) {
        if (size < 0)
            return -errno;
        for (const char *at = listing; at < listing + size; at += ((const struct dirent64 *)at)->d_reclen) {
            const char *name = ((const struct dirent64 *)at)->d_name;
            if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
                strv_take(out, path_join(path, name));
        }
    }
    return 0;
}

/* Whether the workspace made the directory before the host did. Such a one keeps its inode in the mount only while it
 * is pinned. */
static bool is_workspaces_own(const struct refresh *refresh, const char *path)
{
    const struct entry *entry = tree_find(refresh->tree, 0, path).entry;
    cleanup_strv struct strv names = {0};
    return entry && S_ISDIR(entry->staged.mode) && S_ISDIR(node_at(refresh->tree->host_fd, path).mode) &&
           (!S_ISDIR(entry->base.mode) || entry->base.inode == entry->staged.inode) &&
           list_names(refresh->kept->view.fd, path, &names) != -ENOENT;
}

static void find_directories(struct refresh *refresh, const struct host_changes *changes)
{
    for (const struct host_change *change = changes->items; change < changes->items + changes->count; change++) {
        if (!(change->flags & NOTE_CHANGED_BENEATH))
            continue;
        strv_add(&refresh->directories, change->path);
        if (change->flags & NOTE_RENAMED && !is_workspaces_own(refresh, change->path))
            strv_add(&refresh->replaced, change->path);
    }
}

/* A database and its logs are carried together. */
static void add_database_members(const struct refresh *refresh, struct host_changes *changes)
{
    for (size_t i = 0, count = changes->count; i < count; i++) {
        const char *path = changes->items[i].path;
        const struct entry *entry = tree_find(refresh->tree, 0, path).entry;
        cleanup_strv struct strv members = {0};
        if ((database_has_companion_name(path) || (entry && database_has_fitting_size(&entry->staged))) &&
            database_find_unit(refresh->tree, path, &members))
            STRV_EACH (member, &members)
                host_changes_add(changes, member, 0);
    }
}

/* What is no longer masked has to appear, and git's indexes need other marks. */
static void add_unmasked(struct refresh *refresh, struct host_changes *changes)
{
    struct mask_set *before = &refresh->kept->masks;
    const struct mask_set *now = &refresh->tree->masks;
    if (mask_set_same_paths(before, now))
        return;
    for (const struct mask *mask = before->items; mask < before->items + before->count; mask++)
        if (mask->mode != MASK_READONLY && !mask_set_conceals(now, mask->path))
            host_changes_add(changes, mask->path, S_ISDIR(mask->file_mode) ? NOTE_CHANGED_BENEATH : 0);
    STRV_EACH (path, &now->git_indexes)
        host_changes_add(changes, path, NOTE_MODE);
    mask_set_free(before);
    *before = mask_set_copy(now);
}

static void defer(struct refresh *refresh, const struct host_change *change, int cause)
{
    struct kept_tree *kept = refresh->kept;
    host_changes_add(&kept->deferred, change->path, change->flags);
    kept->retries_soon |= cause == -EAGAIN || cause == -ESTALE;
    kept->is_behind = true;
    if (cause == -EREMOTE)
        strv_add(&kept->unlistable, change->path);
    if (cause == -EAGAIN || kept->warnings.count == LIMIT_DEFERRAL_WARNINGS)
        return;
    const char *why = cause == -ETXTBSY  ? "a process in the workspace has it, or its database, open for writing"
                      : cause == -EDQUOT ? "the room for the host's files in a live workspace is used up; "
                                           "'sbxctl stop' frees it"
                      : cause == -EBUSY  ? "a live sandbox protects or conceals it"
                      : cause == -ENOENT ? "a process in the workspace holds its directory"
                                         : strerror(-cause);
    strv_take(&kept->warnings,
              xasprintf("the workspace does not show the host's change to %s yet: %s", change->path, why));
}

static void note_outcome(struct refresh *refresh, const struct host_change *change, const struct node *host, int result)
{
    struct keeper *keeper = refresh->showing.keeper;
    struct notes *notes = &refresh->kept->notes;
    pthread_mutex_lock(&keeper->events_lock);
    if (result > 0) {
        versions_note_shown(notes, change->path, host);
        keeper->last_shown_us = boottime_us();
    }
    struct note *note = result < 0 ? notes_get(notes, change->path) : notes_find(notes, change->path);
    if (note && result < 0)
        note->flags |= NOTE_BEHIND;
    else if (note && !(note->flags & NOTES_OF_THE_HOST))
        note->flags &= ~(NOTE_BEHIND | NOTE_WRITTEN_FIRST);
    pthread_mutex_unlock(&keeper->events_lock);
    if (result < 0)
        defer(refresh, change, result);
}

/* The host's files are looked at before the masks are taken, and a file is carried only if it is still the same. So
 * none that has just become a secret gets in. Removals go first, from the deepest up. */
static int show_all(struct refresh *refresh, const struct host_changes *changes, struct error *err)
{
    cleanup_free struct node *hosts = xcalloc(changes->count + 1, sizeof(*hosts));
    cleanup_cursor struct cursor host = CURSOR_AT(refresh->tree->host_fd);
    for (size_t i = 0; i < changes->count; i++)
        (void)cursor_stat(&host, changes->items[i].path, &hosts[i]);
    int r = changes->count > 0 ? stage_load_masks(refresh->showing.carrier.stage, NULL, err) : 0;
    if (r < 0)
        return r;

    for (size_t step = 0; step < 2 * changes->count; step++) {
        bool removes = step < changes->count;
        size_t i = removes ? changes->count - 1 - step : step - changes->count;
        if (removes == !node_exists(&hosts[i]))
            note_outcome(refresh, &changes->items[i], &hosts[i],
                         show_path(&refresh->showing, &changes->items[i], &hosts[i]));
    }
    return 0;
}

/* The watchers of a directory that is gone can only be reached while it is still pinned. */
static int tell_watchers_of_replaced(struct refresh *refresh, const struct host_changes *changes, struct error *err)
{
    cleanup_host_changes struct host_changes urgent = {0};
    for (const struct host_change *change = changes->items; change < changes->items + changes->count; change++)
        if (!(change->flags & NOTE_CHANGED_BENEATH) && paths_cover(&refresh->replaced, change->path) &&
            pins_concern(&refresh->kept->pins, change->path))
            host_changes_add(&urgent, change->path, change->flags);
    return show_all(refresh, &urgent, err);
}

static bool needs_forgetting(const struct refresh *refresh, const struct host_changes *changes)
{
    if (refresh->directories.count > 0)
        return true;
    for (const struct host_change *change = changes->items; change < changes->items + changes->count; change++) {
        struct node host = node_at(refresh->tree->host_fd, change->path);
        /* The overlay checks permissions against a mode of its own, which stat does not show. */
        if (change->flags & NOTE_MODE || show_is_stale(&refresh->showing, change->path, &host))
            return true;
    }
    return false;
}

static bool has_work_beneath(const struct tree *tree, const char *path)
{
    struct tree_pass pass = tree_pass_from(tree, 0, tree->layer_count, path);
    for (struct item item; tree_pass_next(&pass, &item);)
        if (entry_is_change(item.entry))
            return true;
    return false;
}

/* Adds the names that the host or the mount has in the directory. */
static void list_both_sides(struct refresh *refresh, const char *path, struct strv *out)
{
    const struct entry *entry = tree_find(refresh->tree, 0, path).entry;
    if (mask_set_conceals(&refresh->tree->masks, path) || strlen(path) >= LIMIT_PATH_BYTES ||
        (entry && entry_is_change(entry) && !S_ISDIR(entry->staged.mode)))
        return;
    bool host_has_it = list_names(refresh->tree->host_fd, path, out) == 0;
    if (list_names(refresh->kept->view.fd, path, out) != -ENOENT)
        return;
    host_changes_add(&refresh->kept->deferred, path, NOTE_CHANGED_BENEATH | NOTE_RENAMED);
    if (host_has_it || has_work_beneath(refresh->tree, path))
        strv_add(&refresh->kept->unlistable, path);
}

static void add_beneath(struct refresh *refresh, const char *directory, struct host_changes *changes)
{
    cleanup_strv struct strv paths = {0};
    list_both_sides(refresh, directory, &paths);
    strv_sort_unique(&paths);
    for (size_t i = 0; i < paths.count; i++) {
        cleanup_strv struct strv inner = {0};
        if (show_must_not_look(refresh->tree, paths.items[i]))
            continue;
        if (S_ISDIR(node_at(refresh->tree->host_fd, paths.items[i]).mode) ||
            S_ISDIR(node_at(refresh->kept->view.fd, paths.items[i]).mode))
            list_both_sides(refresh, paths.items[i], &inner);
        strv_sort_unique(&inner);
        strv_extend(&paths, &inner);
    }

    /* What the host has deleted is in no listing, even while a copy or a holder keeps its name alive. */
    tree_list_beneath(refresh->tree, refresh->tree->layer_count, directory, &paths);
    const struct census *census = refresh->showing.census;
    cleanup_free char *absolute = path_join(refresh->tree->path, directory);
    for (const struct resident *one = census->residents; one < census->residents + census->count; one++)
        STRV_EACH (held, &one->held)
            if (path_is_within(held, absolute) && !string_equal(held, absolute))
                strv_add(&paths, held + strlen(refresh->tree->path) + 1);
    for (size_t i = 0; i < refresh->kept->pins.count; i++)
        if (!directory[0] || path_is_within(refresh->kept->pins.items[i].path, directory))
            strv_add(&paths, refresh->kept->pins.items[i].path);
    STRV_EACH (path, &paths)
        host_changes_add(changes, path, 0);
}

static bool is_outermost(const struct strv *directories, const char *path)
{
    cleanup_free char *parent = xmemdup(path, path_parent_length(path));
    return !path[0] || !paths_cover(directories, parent);
}

static void watch_directories(struct refresh *refresh, const struct watch_root *root)
{
    struct keeper *keeper = refresh->showing.keeper;
    STRV_EACH (path, &refresh->directories)
        if (is_outermost(&refresh->directories, path))
            keeper->lacks_watches |= !watches_add(&keeper->watches, root, path, 0, NULL);
}

/* Commands may have written there while it was not watched. */
static void watch_view_again(struct refresh *refresh)
{
    struct keeper *keeper = refresh->showing.keeper;
    watch_directories(refresh, &refresh->kept->view);
    STRV_EACH (path, &refresh->directories)
        if (is_outermost(&refresh->directories, path))
            strv_add(&refresh->kept->unwatched, path);

    HOLD(&keeper->events_lock);
    STRV_EACH (path, &refresh->directories) {
        struct note *note = notes_find(&refresh->kept->notes, path);
        if (!note || !(note->flags & NOTE_BEHIND_BENEATH))
            continue;
        if (paths_contain(&refresh->replaced, path))
            keeper->last_shown_us = note->shown_beneath_us = boottime_us();
        note->flags &= note->flags & NOTES_OF_THE_HOST ? ~0U : ~(unsigned)NOTE_BEHIND_BENEATH;
    }
}

/* Whether the mount took the directory for the layer's alone, although the host has one now. */
static bool is_unmerged(const struct refresh *refresh, const char *path)
{
    const struct entry *entry = layer_find(refresh->tree->layers[0], path);
    cleanup_fd int fd = open_beneath(refresh->kept->view.fd, path, O_PATH | O_DIRECTORY, 0);
    struct stat shown;
    return entry && !(entry->flags & ENTRY_COVERS) && !tree_covers(refresh->tree, 0, path) && fd >= 0 &&
           fstat(fd, &shown) == 0 && shown.st_nlink > 1 && S_ISDIR(node_at(refresh->tree->host_fd, path).mode);
}

/* A held directory that the host has moved away goes on showing the moved one, which nobody watches. One that is
 * unmerged gets another inode, without a watch, once it is let go. */
static void defer_held_directories(struct refresh *refresh)
{
    STRV_EACH (path, &refresh->replaced) {
        cleanup_free char *absolute = path_join(refresh->tree->path, path);
        if (census_find_holder(refresh->showing.census, absolute, NULL) ||
            census_has_mount_within(refresh->showing.census, absolute))
            host_changes_add(&refresh->kept->deferred, path, NOTE_CHANGED_BENEATH | NOTE_RENAMED);
    }
    STRV_EACH (path, &refresh->directories)
        if (is_unmerged(refresh, path))
            host_changes_add(&refresh->kept->deferred, path, NOTE_CHANGED_BENEATH);
}

static int refresh_in_order(struct refresh *refresh, struct host_changes *changes, struct error *err)
{
    struct keeper *keeper = refresh->showing.keeper;
    struct kept_tree *kept = refresh->kept;
    find_directories(refresh, changes);
    int r = tell_watchers_of_replaced(refresh, changes, err);
    if (r < 0)
        return r;

    pins_release(&kept->pins, &refresh->replaced);
    watches_remove(&keeper->watches, &kept->host, &refresh->replaced);
    watch_directories(refresh, &kept->host);
    watches_remove(&keeper->watches, &kept->view, &refresh->directories);
    cleanup_strv struct strv hidden = {0};
    screen_new_directories(&refresh->showing, &refresh->replaced, &hidden);
    if (needs_forgetting(refresh, changes) && (r = mount_helper_forget_names(keeper->setup->helper_fd)) < 0)
        return error_set(err, r, "cannot refresh the workspace's view of %s", refresh->tree->path);
    screen_lift_held(&refresh->showing, &hidden);
    watch_directories(refresh, &kept->view);

    STRV_EACH (path, &refresh->directories)
        if (is_outermost(&refresh->directories, path))
            add_beneath(refresh, path, changes);
    host_changes_sort(changes);
    r = show_all(refresh, changes, err);
    watch_view_again(refresh);
    defer_held_directories(refresh);
    return r;
}

int refresh_tree(struct keeper *keeper, struct stage *stage, size_t index, struct host_changes *changes,
                 const struct census *census, bool overrules, struct error *err)
{
    struct kept_tree *kept = &keeper->trees[index];
    CLEANUP(refresh_free)
    struct refresh refresh = {
        .showing = {keeper, kept, carrier_start(stage, index, kept->view.fd, &census->mount_points), census},
        .kept = kept,
        .tree = &stage->trees[index],
    };
    refresh.showing.carrier.overrules = overrules;
    add_unmasked(&refresh, changes);
    add_database_members(&refresh, changes);
    host_changes_sort(changes);

    int r = refresh_in_order(&refresh, changes, err);
    if (r < 0)
        host_changes_move(&kept->deferred, changes);
    host_changes_free(changes);
    return carrier_finish(&refresh.showing.carrier, r, err);
}
