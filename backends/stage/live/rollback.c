/* Takes a live workspace back to a checkpoint, through its mount. Runs as the caller. */
#include "backends/stage/live/keeper_parts.h"
#include "backends/stage/loose.h"
#include "protocol/base/alloc.h"

struct rollback {
    struct keeper *keeper;
    struct kept_tree *kept;
    struct carrier carrier;
    const struct tree *target;
};

/* The changes of `tree` for which `other` has nothing; with `or_different`, also those that it has in another form. */
static void list_lacking(const struct tree *tree, const struct tree *other, bool or_different, struct strv *out)
{
    TREE_EACH (item, tree) {
        struct item counterpart = tree_find(other, 0, item.path);
        bool is_lacking = !counterpart.entry || !tree_keeps(other, &counterpart, NULL);
        bool is_work = or_different ? tree_keeps(tree, &item, NULL) : entry_is_kept(item.entry);
        if (is_work && (is_lacking || (or_different && !entry_same_work(item.entry, counterpart.entry))))
            strv_add(out, item.path);
    }
}

static struct entry adopt_entry(const struct rollback *rollback, const struct item *wanted)
{
    struct entry entry = *wanted->entry;
    entry.flags &= ~ENTRY_COVERS;
    if (entry.saved_at != NOT_SAVED)
        entry.saved_at = layer_adopt_base(rollback->carrier.tree->layers[0], wanted->layer, wanted->entry);
    return entry;
}

/* Clears the way for the checkpoint's version, which is all that a deletion needs. */
static int remove_present(struct rollback *rollback, const char *path)
{
    struct item present = tree_find(rollback->carrier.tree, 0, path);
    if (present.entry && entry_is_change(present.entry))
        keeper_note_replaced(rollback->keeper, rollback->carrier.tree, &present);

    struct item wanted = tree_find(rollback->target, 0, path);
    struct node shown = node_at(rollback->kept->view.fd, path);
    if (node_exists(&wanted.entry->staged)) {
        bool changes_kind = node_exists(&shown) && S_ISDIR(shown.mode) != S_ISDIR(wanted.entry->staged.mode);
        return changes_kind ? carry_removal(&rollback->carrier, path, NULL) : 0;
    }
    struct entry entry = adopt_entry(rollback, &wanted);
    if (node_exists(&shown))
        return carry_removal(&rollback->carrier, path, &entry);
    entry.flags |= present.entry ? present.entry->flags & ENTRY_COVERS : 0;
    carry_entry(&rollback->carrier, path, &entry);
    return 0;
}

/* The host may have removed them since the checkpoint. */
static int make_parents(struct rollback *rollback, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        cleanup_free char *parent = xmemdup(path, (size_t)(slash - path));
        struct node shown = node_at(rollback->kept->view.fd, parent);
        if (S_ISDIR(shown.mode))
            continue;
        const struct entry *saved = tree_find(rollback->target, 0, parent).entry;
        struct node node = saved && S_ISDIR(saved->staged.mode) ? saved->staged : (struct node){.mode = S_IFDIR | 0755};
        int r = node_exists(&shown) ? carry_removal(&rollback->carrier, parent, NULL) : 0;
        if (r == 0)
            r = carry_directory(&rollback->carrier, parent, &(struct entry){node, node, .saved_at = NOT_SAVED});
        if (r < 0)
            return r;
    }
    return 0;
}

static int put_back(struct rollback *rollback, const char *path)
{
    struct item wanted = tree_find(rollback->target, 0, path);
    const struct node *staged = &wanted.entry->staged;
    int r = node_exists(staged) ? make_parents(rollback, path) : 0;
    if (r < 0 || !node_exists(staged) || S_ISSOCK(staged->mode))
        return r;
    const struct entry entry = adopt_entry(rollback, &wanted);
    if (S_ISDIR(staged->mode))
        return carry_directory(&rollback->carrier, path, &entry);

    cleanup_fd int fd = node_has_content(staged) ? node_open(layer_files(wanted.layer), path, staged, true) : -1;
    if (node_has_content(staged) && fd < 0)
        return fd;
    const struct cargo cargo = {*staged, fd, .entry = entry, .is_announced = pins_concern(&rollback->kept->pins, path)};
    return carry_file(&rollback->carrier, path, &cargo);
}

/* Removals go first, from the deepest up. */
static int restore(struct rollback *rollback, const struct strv *paths, struct error *err)
{
    for (size_t step = 0; step < 2 * paths->count; step++) {
        bool removes = step < paths->count;
        const char *path = paths->items[removes ? paths->count - 1 - step : step - paths->count];
        if (mask_set_find(&rollback->carrier.tree->masks, path))
            continue;
        int r = removes ? remove_present(rollback, path) : put_back(rollback, path);
        if (r < 0) {
            error_set(err, r, "the rollback is half done: cannot restore %s", path);
            return error_hint(err, "roll back again, after 'sbxctl stop' if a process is in the way");
        }
        host_changes_add(&rollback->kept->deferred, path, 0);
    }
    return 0;
}

static int roll_back_tree(struct keeper *keeper, struct stage *stage, size_t index, const struct tree *target,
                          struct error *err)
{
    cleanup_strv struct strv newer = {0};
    list_lacking(&stage->trees[index], target, false, &newer);
    int r = keeper_revert_paths(keeper, stage, index, &newer, err);
    if (r < 0)
        return r;

    cleanup_strv struct strv different = {0};
    cleanup_census struct census census = {0};
    list_lacking(target, &stage->trees[index], true, &different);
    keeper_survey(keeper, &census);
    struct kept_tree *kept = &keeper->trees[index];
    struct rollback rollback = {keeper, kept, carrier_start(stage, index, kept->view.fd, &census.mount_points), target};
    rollback.carrier.overrules = true;
    return carrier_finish(&rollback.carrier, restore(&rollback, &different, err), err);
}

int keeper_roll_back(struct keeper *keeper, struct stage *stage, const struct checkpoint *checkpoint, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < keeper->tree_count; i++) {
        CLEANUP(tree_close_layers) struct tree target = {0};
        r = loose_open_tree(stage, i, &checkpoint->layers[i], &target, err);
        if (r == 0)
            r = roll_back_tree(keeper, stage, i, &target, err);
    }
    return r;
}
