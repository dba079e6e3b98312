/* The jobs before and after a run. */

#include <inttypes.h>

#include "backends/layers/changes/judge.h"
#include "backends/masks/lifting.h"
#include "backends/stage/ops/runs.h"
#include "backends/stage/source.h"
#include "backends/view/view_build.h"
#include "daemon/worker/stage/change_json.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

#define LIMIT_MASK_DENIALS 100

static char *hash_masks(struct mask_set *masks)
{
    cleanup_buffer struct buffer encoded = {0};
    pass_mask_set(PASS_WRITE(&encoded), masks);
    struct digest digest = digest_of(encoded.data, encoded.size);
    return xasprintf("%016" PRIx64 "%016" PRIx64, digest.high, digest.low);
}

/* The overlay was asked for, or the workspace is older than the drawback. */
static void warn_of_drawback(const struct job *job, struct stage *stage)
{
    const struct tree *source = &stage->trees[TREE_SOURCE];
    cleanup_free char *drawback = source_find_drawback(source->path, source->host_fd, job->state_dir);
    if (drawback)
        strv_take(&stage->warnings, xasprintf("%s; use --mode copy to write it", drawback));
}

static int begin(struct job *job, struct stage *stage, enum run_start start, const struct run_label *label,
                 const struct view_request *request, bool needs_staging, struct error *err)
{
    struct job_reply *reply = &job->reply;
    CLEANUP(staging_free) struct staging staging = {0};
    int r = stage_begin_run(stage, start, label, &staging, &reply->run.cursor, err);
    if (r < 0)
        return r;
    r = view_build(&(struct view_spec){&job->policy, job->stage.home, &staging, request}, &reply->run.view, err);
    if (r < 0) {
        stage_abandon_run(stage, reply->run.cursor);
        return r;
    }
    if (stage->ops->kind == STAGED_OVERLAY)
        warn_of_drawback(job, stage);
    strv_extend(&reply->warnings, &stage->warnings);
    if (needs_staging)
        pass_staging(PASS_WRITE(&reply->run.staging), &staging);

    struct mask_set *masks = &staging.trees[TREE_SOURCE].masks;
    reply->run.masks_hash = hash_masks(masks);
    for (size_t i = 0; i < masks->count; i++)
        masks->items[i].stamp = 0;
    reply->run.masked_paths_hash = hash_masks(masks);
    return 0;
}

int run_begin_job(struct job *job, struct error *err)
{
    int64_t abandoned = job->arguments->begin.abandoned;
    cleanup_stage struct stage stage = {0};
    int r = stage_open(&job->stage, &stage, err);
    if (r < 0)
        return r;
    if (abandoned)
        stage_abandon_run(&stage, abandoned);
    return begin(job, &stage, job->arguments->begin.start, &job->arguments->begin.label, &job->arguments->begin.view,
                 !abandoned, err);
}

/* Begins the run of a prebuilt sandbox, if the source that the client names is still its own. The server then
 * compares the masks and the view. */
int run_confirm_job(struct job *job, struct error *err)
{
    cleanup_free char *canonical = NULL;
    cleanup_free char *obstacle = NULL;
    int r = source_inspect(job->arguments->confirm.source, job->stage.home, job->state_dir, &canonical, &obstacle, err);
    if (r < 0)
        return r;
    if (obstacle || !string_equal(canonical, job->stage.source))
        return error_raise(err, ERROR_CONFLICT, "the host has changed since the sandbox was built");

    cleanup_stage struct stage stage = {0};
    r = stage_open(&job->stage, &stage, err);
    if (r < 0)
        return r;
    stage_forget_start(&stage);
    return begin(job, &stage, RUN_IS_ALONE, &(struct run_label){0}, &job->arguments->confirm.view, false, err);
}

static void set_denials(struct job *job, const struct tree *tree, const struct strv *masked)
{
    struct json_object *denials = json_set_array(job->result, "denials");
    for (size_t i = 0; i < MIN(masked->count, LIMIT_MASK_DENIALS); i++) {
        const char *path = masked->items[i];
        const struct mask *mask = mask_set_find(&tree->masks, path) ?: mask_set_find_beneath(&tree->masks, path);
        bool is_protected = mask ? mask->mode == MASK_READONLY : protection_covers(tree->protection, path, S_IFLNK);
        const char *reason = is_protected ? "the policy protects this path, so the write is held back from the source"
                                          : "the policy masks this path, so the write will never reach the source";
        cleanup_free char *absolute = path_join(job->stage.source, path);
        cleanup_free char *allow = path_is_within_any(absolute, &job->policy.hide)
                                       ? NULL
                                       : mask_lifting_options(&job->policy, mask ? mask->path : path,
                                                              mask ? mask->file_mode : S_IFLNK, !is_protected);
        struct json_object *denial = json_new_object();
        json_set_string(denial, "kind", "masked_write");
        json_set_string(denial, "target", path);
        json_set_string(denial, "reason", reason);
        json_set(denial, "allow", json_new_text(allow));
        json_append(denials, denial);
    }
}

/* An overlay copies up only the name that is written. */
static void warn_of_split_link(const struct change_list *changes, struct strv *warnings)
{
    for (const struct change *change = changes->items; change < changes->items + changes->count; change++) {
        if (change->op != CHANGE_MODIFIED || !(change->before->flags & NODE_LINKED) || !S_ISREG(change->after->mode) ||
            change->after->flags & NODE_LINKED || change_is_in_git(change) ||
            change->before != &change->new.entry->base)
            continue;
        cleanup_free char *shown = text_escaped(change->new.path);
        strv_take(
            warnings,
            xasprintf(
                "%s has other hard links on the host, which did not change with it; --mode copy keeps them one file",
                shown));
        return;
    }
}

int run_end_job(struct job *job, struct error *err)
{
    cleanup_stage struct stage stage = {0};
    cleanup_run_changes struct run_changes changes = {0};
    cleanup_sensitivity struct sensitivity sensitivity = {0};
    int r = stage_open(&job->stage, &stage, err);
    if (r == 0)
        r = stage_end_run(&stage, job->arguments->end.cursor, &job->arguments->end.label, job->arguments->end.is_last,
                          &changes, err);
    if (r == 0)
        r = change_list_judge(&changes.list, &stage.trees[TREE_SOURCE], job->stage.home, &job->policy.sensitive,
                              &sensitivity, err);
    if (r < 0)
        return r;

    struct json_object *listed = json_set_array(job->result, "changes");
    for (size_t i = 0; i < MIN(changes.list.count, LIMIT_RUN_CHANGES); i++)
        json_append(listed, change_to_json(&changes.list.items[i]));
    json_set_overview(job->result, &changes.list);
    if (changes.list.count > LIMIT_RUN_CHANGES)
        json_set_notable(job->result, &changes.list, LIMIT_RUN_CHANGES);
    job_set_pending(job, stage_is_pending(&stage));
    set_denials(job, &stage.trees[TREE_SOURCE], &changes.masked);
    if (stage.ops->kind == STAGED_OVERLAY)
        warn_of_split_link(&changes.list, &stage.warnings);
    if (change_list_find_too_deep(&changes.list))
        strv_take(&stage.warnings,
                  xasprintf("directories whose paths reach %d bytes are not looked into, and cannot be applied",
                            LIMIT_PATH_BYTES));
    json_set_strv(job->result, "warnings", &stage.warnings);
    return 0;
}
