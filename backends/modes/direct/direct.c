/* Mode direct: commands write the source itself, and a walk before and after each run tells what changed.
 *
 * The old content is gone by the end of a run, so telling a rewrite of the same bytes from a change takes digests made
 * before it. They are kept from run to run, so only what has been touched is read again. Runs as the caller. */
#include <inttypes.h>

#include "backends/git/paths.h"
#include "backends/layers/fs/files.h"
#include "backends/modes/copy/manifest.h"
#include "backends/modes/mode.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LATEST_FILE "latest"
#define RUN_PREFIX "run-"
/* Past these, a file that is touched counts as modified. */
#define LIMIT_DIGEST_FILE_BYTES (64L * 1024 * 1024)
#define LIMIT_DIGEST_RUN_BYTES (1024L * 1024 * 1024)

static void add_digest(int root_fd, struct sighting *entry, int64_t *budget)
{
    if (entry->node.size > MIN(*budget, LIMIT_DIGEST_FILE_BYTES))
        return;
    *budget -= entry->node.size;
    if (S_ISREG(entry->node.mode) && git_is_index(git_inner_path(entry->path)))
        entry->node.flags |= NODE_GIT_INDEX;
    /* A file that cannot be read is judged by its times. */
    (void)node_digest_at(root_fd, entry->path, &entry->node, false);
}

static int survey(const struct mode_tree *tree, const struct scan *known, struct scan *now, struct error *err)
{
    int r = manifest_take(tree->host_fd, false, now, err);
    int64_t budget = LIMIT_DIGEST_RUN_BYTES;
    for (size_t i = 0; r >= 0 && i < now->count; i++) {
        struct sighting *entry = &now->items[i];
        const struct sighting *earlier = scan_find(known, entry->path);
        if (earlier && earlier->node.flags & NODE_DIGEST && node_untouched(&earlier->node, &entry->node))
            entry->node = earlier->node;
        else if (node_has_content(&entry->node))
            add_digest(tree->host_fd, entry, &budget);
    }
    return r;
}

static void forget_runs(const struct mode_tree *tree)
{
    cleanup_strv struct strv names = {0};
    (void)directory_list(tree->dir_fd, "", &names);
    STRV_EACH (name, &names)
        if (string_starts_with(name, RUN_PREFIX))
            unlinkat(tree->dir_fd, name, 0);
}

static int begin(const struct mode_tree *tree, const struct mode_run *run, struct error *err)
{
    if (run->alone)
        forget_runs(tree);
    cleanup_scan struct scan known = {0};
    cleanup_scan struct scan now = {0};
    /* It only saves time, so it may be missing or damaged. */
    if (manifest_load(tree->dir_fd, LATEST_FILE, &known, NULL) < 0)
        scan_free(&known);
    int r = survey(tree, &known, &now, err);
    if (r >= 0)
        r = manifest_save(&now, tree->dir_fd, LATEST_FILE, err);
    if (r < 0)
        return r;

    cleanup_free char *name = xasprintf(RUN_PREFIX "%" PRId64, run->cursor);
    unlinkat(tree->dir_fd, name, 0);
    return linkat(tree->dir_fd, LATEST_FILE, tree->dir_fd, name, 0) < 0
               ? error_set(err, -errno, "cannot note the run's start")
               : 0;
}

static bool is_unchanged(const struct manifest_pair *pair)
{
    const struct node *before = pair->before;
    const struct node *after = pair->after;
    if (manifest_pair_untouched(pair))
        return true;
    if (before->flags & after->flags & NODE_DIGEST)
        return before->mode == after->mode && node_same_digest(before, after);
    return node_same_version(before, after);
}

static int report(const struct mode_tree *tree, const struct mode_run *run, struct index_draft *out, struct error *err)
{
    cleanup_free char *name = xasprintf(RUN_PREFIX "%" PRId64, run->cursor);
    cleanup_scan struct scan before = {0};
    cleanup_scan struct scan after = {0};
    int r = manifest_load(tree->dir_fd, name, &before, err);
    if (r >= 0)
        r = survey(tree, &before, &after, err);
    if (r < 0)
        return r;
    unlinkat(tree->dir_fd, name, 0);

    for (struct manifest_pair pair = MANIFEST_PAIR(&before, &after); manifest_pair_next(&pair);)
        if (!is_unchanged(&pair))
            index_draft_add(out, pair.path, &(struct entry){.staged = *pair.after, .base = *pair.before, .stamp = 1});
    return 0;
}

const struct stage_mode_ops direct_mode = {.kind = STAGED_DIRECT, .begin = begin, .report = report};
