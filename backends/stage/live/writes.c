/* Records what commands have written, at the cost of what they wrote. Runs as the caller. */
#include <fcntl.h>
#include <sys/xattr.h>

#include "backends/stage/live/keeper_parts.h"
#include "backends/stage/live/versions.h"
#include "backends/stage/run_log.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"

/* One tree's part of the work. */
struct round {
    struct scan_scope written;
    struct strv closed;
    struct strv unwatched; /* sorted: directories in which commands may have written without an event */
    struct scan scan;
    struct exposures exposures;
};

static void round_free(struct round *round)
{
    scan_scope_free(&round->written);
    strv_free(&round->closed);
    strv_free(&round->unwatched);
    scan_free(&round->scan);
    exposures_free(&round->exposures);
}

static bool is_missing(int root_fd, const char *path)
{
    struct node node;
    return stat_beneath(root_fd, path, &node) == 0 && !node_exists(&node);
}

/* Makes the directory opaque, since the overlay would list a whiteout in it as a file. The entry is marked first, so
 * that only what the layer has had counts as deleted.
 */
static void make_opaque(struct kept_tree *kept, struct tree *tree, const char *directory)
{
    const struct entry *recorded = layer_find(tree->layers[0], directory);
    cleanup_fd int fd = open_owned(layer_files(tree->layers[0]), directory, O_RDONLY | O_DIRECTORY);
    if (!recorded || recorded->flags & ENTRY_COVERS || fd < 0)
        return;
    struct entry entry = *recorded;
    entry.flags |= ENTRY_COVERS;
    layer_amend_one(tree->layers[0], directory, &entry);
    if (layer_write(tree->layers[0], false, NULL) == 0 && fsetxattr(fd, OPAQUE_ATTRIBUTE, "y", 1, 0) == 0)
        host_changes_add(&kept->deferred, directory, NOTE_CHANGED_BENEATH);
}

/* While the overlay caches a directory that was made in the workspace and then applied, it does not merge it with the
 * host's, so a deletion in it leaves no whiteout. Adds the marks, and returns whether there were any. */
static bool mark_deletions(struct keeper *keeper, struct kept_tree *kept, struct tree *tree, const struct scan *scan)
{
    bool marked = false;
    bool has_new_whiteout = false;
    int files_fd = layer_files(tree->layers[0]);
    for (const struct sighting *item = scan->items; item < scan->items + scan->count; item++) {
        const char *path = item->path;
        const struct entry *entry = item->vanished ? layer_find(tree->layers[0], path) : NULL;
        if (!entry || !node_exists(&entry->base) || !node_exists(&entry->staged) || is_missing(tree->host_fd, path) ||
            !is_missing(kept->view.fd, path))
            continue;
        const char *name;
        cleanup_free char *directory = xmemdup(path, path_parent_length(path));
        cleanup_fd int parent = open_parent_beneath(files_fd, path, &name);
        cleanup_fd int shown = open_beneath(kept->view.fd, directory, O_PATH | O_DIRECTORY, 0);
        struct stat status;
        if (parent < 0 || shown < 0 || fstat(shown, &status) < 0)
            continue;
        /* The overlay reports a link count of 1 for a directory that it has merged. */
        if (status.st_nlink > 1)
            make_opaque(kept, tree, directory);
        else
            has_new_whiteout |= mknodat(parent, name, S_IFCHR, 0) == 0;
        marked = true;
    }
    if (has_new_whiteout)
        (void)keeper_forget_names(keeper);
    return marked;
}

/* A write through one name of a file changes its others too, and no event names those. */
static bool has_linked_file(const struct scan *scan)
{
    for (size_t i = 0; i < scan->count; i++)
        if (scan->items[i].node.flags & NODE_LINKED)
            return true;
    return false;
}

static int scan_round(struct keeper *keeper, struct stage *stage, size_t index, bool whole,
                      const struct host_changes *changes, struct round *round, struct error *err)
{
    struct kept_tree *kept = &keeper->trees[index];
    struct tree *tree = &stage->trees[index];
    STRV_EACH (path, &round->written.subtrees)
        keeper->lacks_watches |= !watches_add(&keeper->watches, &kept->view, path, 0, NULL);

    cleanup_scan_scope struct scan_scope scope = {0};
    strv_extend(&scope.paths, &round->written.paths);
    strv_extend(&scope.subtrees, &round->written.subtrees);
    strv_extend(&scope.subtrees, &round->unwatched);
    whole |= strv_contains(&round->unwatched, "");
    for (size_t i = 0; changes && i < changes->count; i++) {
        whole |= !changes->items[i].path[0];
        strv_add(changes->items[i].flags & NOTE_CHANGED_BENEATH ? &scope.subtrees : &scope.paths,
                 changes->items[i].path);
    }
    strv_sort_unique(&scope.paths);
    strv_sort_unique(&scope.subtrees);

    int r = scan_overlay(tree, whole ? NULL : &scope, &round->scan, err);
    bool widens = r == 0 && !whole && has_linked_file(&round->scan);
    if (r == 0 && (mark_deletions(keeper, kept, tree, &round->scan) || widens)) {
        scan_free(&round->scan);
        r = scan_overlay(tree, whole || widens ? NULL : &scope, &round->scan, err);
    }
    STRV_EACH (path, &round->closed) {
        struct sighting *sighting = scan_find(&round->scan, path);
        if (sighting)
            sighting->distrusted = true;
    }
    return r;
}

static bool any_has_bearing(const struct notes *notes, const struct scan *scan)
{
    for (size_t i = 0; i < scan->count; i++)
        if (versions_have_bearing(notes, scan->items[i].path))
            return true;
    return false;
}

static struct writers find_writers(struct keeper *keeper)
{
    cleanup_census struct census census = {0};
    struct writers writers = {0};
    if (keeper->suspects.taken_us > 0 && mount_helper_take_census(keeper->setup->helper_fd, false, &census) == 0)
        writers.began_us = suspects_oldest_writer(&keeper->suspects, &census);
    writers.may_be_unnoticed = keeper->lacks_watches || writers.began_us < keeper->unnoticed_us;
    return writers;
}

static void describe_exposures(struct notes *notes, const struct writers *writers, struct round *round)
{
    struct exposures *exposures = &round->exposures;
    for (const struct sighting *item = round->scan.items; item < round->scan.items + round->scan.count; item++) {
        if (!versions_have_bearing(notes, item->path))
            continue;
        struct exposure *exposure = ARRAY_APPEND(exposures, (struct exposure){0});
        versions_describe(notes, item->path, writers, exposure);
        const struct note *note = notes_find(notes, item->path);
        exposure->was_only_copied_up = !writers->may_be_unnoticed && !(note && note->flags & NOTES_OF_WRITES) &&
                                       !paths_contain(&round->written.paths, item->path) &&
                                       !paths_cover(&round->written.subtrees, item->path) &&
                                       !paths_cover(&round->unwatched, item->path);
    }
}

static void remember_verdicts(struct keeper *keeper, struct kept_tree *kept, const struct writers *writers,
                              const struct round *round)
{
    HOLD(&keeper->events_lock);
    for (size_t i = 0; i < round->exposures.count; i++) {
        const struct exposure *exposure = &round->exposures.items[i];
        struct note *note = notes_get(&kept->notes, exposure->path);
        if (note && exposure->is_in_doubt != exposure->was_in_doubt)
            note->doubted_us = exposure->is_in_doubt ? MAX(writers->began_us, 1) : 0;
    }
}

/* A write can make room for the host's version: it may end a conflict, undo the workspace's change, or make a directory
 * anew, which hides whatever the host's has. */
static void check_against_host(struct kept_tree *kept, const struct tree *tree, const struct round *round)
{
    cleanup_cursor struct cursor cursor = CURSOR_AT(tree->host_fd);
    for (const struct sighting *item = round->scan.items; item < round->scan.items + round->scan.count; item++) {
        const struct entry *entry = layer_find(tree->layers[0], item->path);
        struct node host;
        if (cursor_stat(&cursor, item->path, &host) < 0)
            continue;
        /* In an opaque directory a removal leaves no whiteout, and the host's file of that name stays hidden. */
        if (!entry) {
            if (node_exists(&host))
                host_changes_add(&kept->deferred, item->path, S_ISDIR(host.mode) ? NOTE_CHANGED_BENEATH : 0);
            continue;
        }
        bool hides_directory = S_ISDIR(entry->staged.mode) && S_ISDIR(host.mode) && entry->flags & ENTRY_COVERS;
        bool has_moved_on = S_ISDIR(host.mode) ? host.mode != entry->base.mode
                                               : host.mode != entry->base.mode || host.size != entry->base.size ||
                                                     host.mtime_ns != entry->base.mtime_ns;
        if (hides_directory ? paths_contain(&round->written.subtrees, item->path) : has_moved_on)
            host_changes_add(&kept->deferred, item->path, hides_directory ? NOTE_CHANGED_BENEATH : 0);
    }
}

static int record_round(struct keeper *keeper, struct stage *stage, size_t index, struct round *round,
                        struct error *err)
{
    struct kept_tree *kept = &keeper->trees[index];
    struct record_options options = run_log_record_options(stage, index, true);

    /* Events tell of all that the host did until now, and the files' times of what it does from here on: none of
     * those can be earlier than the coarse clock. */
    pthread_mutex_lock(&keeper->events_lock);
    int64_t noted_until_ns = MAX(clock_ns(CLOCK_REALTIME_COARSE) - 1, keeper->last_begin_ns);
    keeper_take_events(keeper);
    bool has_bearing = any_has_bearing(&kept->notes, &round->scan);
    pthread_mutex_unlock(&keeper->events_lock);

    bool is_unsure = keeper->lacks_watches || keeper->unnoticed_us > 0;
    struct writers writers = has_bearing || is_unsure ? find_writers(keeper) : (struct writers){0};
    pthread_mutex_lock(&keeper->events_lock);
    if (has_bearing)
        describe_exposures(&kept->notes, &writers, round);
    pthread_mutex_unlock(&keeper->events_lock);

    int64_t writers_began_ns = realtime_ns() - (boottime_us() - writers.began_us) * 1000;
    options.may_miss_moves = writers.may_be_unnoticed;
    options.unseen_after_ns = writers.may_be_unnoticed ? MAX(writers_began_ns, options.since_ns) : noted_until_ns;
    options.exposures = &round->exposures;
    int r = run_log_record(stage, index, &round->scan, &options, err);
    for (size_t i = 0; r > 0 && !kept->checkout_is_due && i < round->scan.count; i++)
        kept->checkout_is_due = git_is_state(tree_git_path(&stage->trees[index], round->scan.items[i].path));
    remember_verdicts(keeper, kept, &writers, round);
    check_against_host(kept, &stage->trees[index], round);
    return r > 0 ? run_log_note_write(stage, err) : r;
}

int writes_record(struct keeper *keeper, struct stage *stage, bool whole, struct host_changes *changes,
                  struct error *err)
{
    int r = 0;
    whole = (whole && !keeper->knows_layers) || stage->run_log.live == RUN_LOG_UNRECORDED;
    bool scans_all = whole;
    stage->run_log.live = true;
    for (size_t i = 0; r == 0 && i < keeper->tree_count; i++) {
        struct kept_tree *kept = &keeper->trees[i];
        CLEANUP(round_free) struct round round = {.unwatched = kept->unwatched};
        kept->unwatched = (struct strv){0};
        strv_sort_unique(&round.unwatched);
        pthread_mutex_lock(&keeper->events_lock);
        keeper_take_events(keeper);
        notes_take_writes(&kept->notes, &round.written, &round.closed);
        if (changes)
            notes_take_changes(&kept->notes, &changes[i]);
        pthread_mutex_unlock(&keeper->events_lock);

        whole |= kept->must_rescan_layer || keeper->lacks_watches;
        kept->must_rescan_layer = false;
        r = scan_round(keeper, stage, i, whole, changes ? &changes[i] : NULL, &round, err);
        if (r == 0 && round.scan.count > 0)
            r = record_round(keeper, stage, i, &round, err);
        kept->must_rescan_layer |= r < 0;
    }
    keeper->knows_layers |= scans_all && r == 0 && keeper->is_vacant;
    return r;
}
