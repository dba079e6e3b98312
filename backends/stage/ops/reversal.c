/* Undo and redo: an apply whose changes come from the record that the last one left. Runs as the caller. */
#include "backends/stage/ops/transaction.h"
#include "backends/stage/snapshot.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

static int plan_undo(const struct stage_spec *spec, const struct undo *undo, const struct tree *tree,
                     struct apply *apply, struct summary *summary, struct error *err)
{
    cleanup_strv struct strv paths = {0};
    tree_list_beneath(tree, tree->layer_count, "", &paths);

    cleanup_change_list struct change_list changes = {0};
    change_list_add_pending(&changes, tree);
    for (size_t i = 0; i < changes.count; i++)
        summary_count(summary, &changes.items[i]);

    const struct plan_order order = {&paths, apply->progress, .is_reversal = true};
    int r = plan_make(tree, &order, &apply->plans[apply->plan_count++], err);
    if (r < 0 || !undo->is_snapshot || faccessat(spec->store_fd, undo->workspace, F_OK, 0) < 0)
        return r;

    /* The host's list of reftables is of no use without them. */
    const struct plain_git_files host = plain_git_files(tree->host_fd, "");
    for (size_t i = 0, count = paths.count; i < count; i++) {
        cleanup_free char *directory = xmemdup(paths.items[i], path_parent_length(paths.items[i]));
        if (git_is_state(tree_git_path(tree, directory)) &&
            string_equal(path_name(paths.items[i]), path_name(REFTABLE_LIST_FILE)))
            host.files.list(&host.files, directory, &paths);
    }
    return snapshot_announce(spec->durable_fd, undo->workspace, tree->role, &paths, SNAPSHOT_FROM_HOST, err);
}

/* Opens the last record under the source's lock. The repair that comes with the lock may change which one that is. */
static int open_last_undo(const struct stage_spec *spec, enum reversal kind, struct undo *undo, struct error *err)
{
    for (;;) {
        int r = undo_open_last(spec->durable_fd, kind, spec->id, undo, err);
        if (r == 0)
            r = apply_lock(spec->durable_fd, undo->trees, undo->tree_count, spec->progress, err);
        if (r <= 0)
            return r;
        undo_close(undo);
    }
}

static bool overrules_conflicts(const struct apply *apply)
{
    struct conflict_list unlisted = {0};
    apply_list_conflicts(apply, false, 0, &unlisted);
    return unlisted.total > 0;
}

/* Returns 1, with the cause in `err`, if it changed nothing, and could go ahead with `is_final`. */
static int reverse(const struct stage_spec *spec, enum reversal kind, bool force, bool is_final, struct report *out,
                   struct error *err)
{
    cleanup_undo struct undo undo = UNDO_NONE;
    int r = open_last_undo(spec, kind, &undo, err);
    if (r < 0)
        return r;

    char *name = undo_new_name(kind == REVERSAL_UNDO ? REVERSAL_REDO : REVERSAL_UNDO);
    cleanup_apply struct apply apply = {spec->durable_fd, spec->progress, name,
                                        undo.workspace,   &undo,          .is_final = is_final};
    out->summary = (struct summary){0};
    for (size_t i = 0; r == 0 && i < undo.tree_count; i++)
        r = plan_undo(spec, &undo, &undo.trees[i], &apply, &out->summary, err);
    if (r == 0)
        r = refuse_conflicts(&apply, kind == REVERSAL_UNDO ? "undone" : "redone", force, out, err);
    if (r == 0)
        r = transaction_carry_out(&apply, out, err);
    /* An undo may be the very way to free the disk, so it needs no room for a redo, unless it overwrites newer edits.
     */
    return r < 0 && kind == REVERSAL_UNDO && apply.could_not_keep && !overrules_conflicts(&apply) ? 1 : r;
}

int transaction_reverse(const struct stage_spec *spec, enum reversal kind, bool force, struct report *out,
                        struct error *err)
{
    int r = reverse(spec, kind, force, false, out, err);
    if (r <= 0)
        return r;
    strv_take(
        &out->warnings,
        xasprintf("this undo cannot be taken back: a first try, which kept its data, ended with \"%s\"", err->message));
    return reverse(spec, kind, false, true, out, err);
}
