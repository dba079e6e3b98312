/* Takes applied and discarded changes out of a live workspace. Runs as the caller. */
#include "backends/stage/live/keeper_parts.h"
#include "backends/stage/live/versions.h"
#include "protocol/base/alloc.h"

/* The rest are looked at along with later events. */
#define LIMIT_VERSIONS_AT_ONCE 256

static void turn_into_mirrors(struct tree *tree, const struct strv *paths)
{
    cleanup_index_draft struct index_draft draft = {0};
    STRV_EACH (path, paths) {
        struct item item = tree_find(tree, 0, path);
        if (!item.entry)
            continue;
        struct node staged = item.entry->staged;
        (void)node_digest_at(layer_files(item.layer), path, &staged, true);
        uint32_t flags =
            item.layer == tree->layers[0] ? item.entry->flags & (ENTRY_COVERS | ENTRY_BORROWED) : ENTRY_BORROWED;
        flags |= ENTRY_MIRROR | (item.entry->flags & ENTRY_MASKED);
        index_draft_add(&draft, path, &(struct entry){staged, staged, 0, realtime_ns(), NOT_SAVED, .flags = flags});
    }
    layer_amend(tree->layers[0], &draft);
}

int keeper_propose_applied(struct stage *beside, const struct dropped *dropped, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < beside->tree_count; i++) {
        turn_into_mirrors(&beside->trees[i], &dropped[i].paths);
        r = layer_write_proposal(beside->trees[i].layers[0], err);
    }
    return r;
}

static void forget_doubt(struct notes *notes, const char *path)
{
    struct note *note = notes_find(notes, path);
    if (note)
        note->doubted_us = 0;
}

int keeper_note_applied(struct keeper *keeper, struct stage *stage, const struct dropped *dropped, struct error *err)
{
    pthread_mutex_lock(&keeper->events_lock);
    keeper_take_events(keeper);
    for (size_t i = 0; i < keeper->tree_count; i++) {
        STRV_EACH (path, &dropped[i].paths) {
            versions_note_applied(&keeper->trees[i].notes, path);
            forget_doubt(&keeper->trees[i].notes, path);
            /* What went to a branch is not in the source, which may have a directory there that must return. */
            host_changes_add(
                &keeper->trees[i].deferred, path,
                !dropped[i].applied && S_ISDIR(node_at(stage->trees[i].host_fd, path).mode) ? NOTE_CHANGED_BENEATH : 0);
        }
    }
    pthread_mutex_unlock(&keeper->events_lock);
    int r = keeper_catch_up(keeper, stage, KEEPER_BY_ITSELF, err);

    /* Any live process may have read these files while they were the workspace's. */
    HOLD(&keeper->events_lock);
    for (size_t i = 0; i < keeper->tree_count; i++) {
        STRV_EACH (path, &dropped[i].paths)
            if (!tree_git_path(&stage->trees[i], path))
                (void)notes_add_event(&keeper->trees[i].notes, path, NOTE_OPENED);
        (void)versions_look_at_opened(&keeper->trees[i].notes, LIMIT_VERSIONS_AT_ONCE);
    }
    return r;
}

void keeper_note_replaced(struct keeper *keeper, const struct tree *tree, const struct item *item)
{
    const struct entry *entry = item->entry;
    cleanup_buffer struct buffer text = {0};
    struct node host = node_at(tree->host_fd, item->path);
    bool is_current =
        !(entry->flags & ENTRY_BASE_UNKNOWN) && content_is_same(&entry->base, tree->host_fd, item->path, &host, false);
    bool has_text = !is_current && layer_read_base(item->layer, entry, &text) == 0;

    struct notes *notes = &keeper->trees[tree->role].notes;
    HOLD(&keeper->events_lock);
    forget_doubt(notes, item->path);
    if (!is_current && S_ISREG(entry->staged.mode)) {
        versions_note_rebased(notes, item->path, &entry->base, has_text ? &text : NULL);
        keeper->last_shown_us = boottime_us();
    }
}

int keeper_revert_paths(struct keeper *keeper, struct stage *stage, size_t index, const struct strv *paths,
                        struct error *err)
{
    struct tree *tree = &stage->trees[index];
    cleanup_host_changes struct host_changes changes = {0};
    STRV_EACH (path, paths) {
        struct item item = tree_find(tree, 0, path);
        if (!item.entry)
            continue;
        keeper_note_replaced(keeper, tree, &item);
        keeper->trees[index].checkout_is_due |= tree_git_path(tree, path) != NULL;
        bool returns_as_directory = S_ISDIR(item.entry->base.mode) && !S_ISDIR(item.entry->staged.mode);
        host_changes_add(&changes, path, returns_as_directory ? NOTE_CHANGED_BENEATH : 0);
        /* A directory that the host has removed was only there for this. */
        for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
            cleanup_free char *above = xmemdup(path, (size_t)(slash - path));
            host_changes_add(&changes, above, 0);
        }
    }
    if (changes.count == 0)
        return 0;

    turn_into_mirrors(tree, paths);
    int r = layer_write(tree->layers[0], false, err);
    cleanup_census struct census census = {0};
    keeper_survey(keeper, &census);
    return r < 0 ? r : refresh_tree(keeper, stage, index, &changes, &census, true, err);
}

int keeper_discard(struct keeper *keeper, struct stage *stage, const struct dropped *dropped, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < keeper->tree_count; i++)
        r = keeper_revert_paths(keeper, stage, i, &dropped[i].paths, err);
    return r;
}
