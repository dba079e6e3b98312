/* The jobs before and after a run. */

#include <inttypes.h>

#include "backends/layers/sensitive.h"
#include "backends/stage/run_log.h"
#include "backends/stage/source.h"
#include "backends/sys/premises.h"
#include "daemon/worker/stage/job_stage.h"
#include "daemon/worker/stage/jobs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

#define LIMIT_MASK_DENIALS 100

static void set_staging(struct json_object *result, const struct staging *staging)
{
    cleanup_buffer struct buffer encoded = {0};
    cleanup_buffer struct buffer text = {0};
    staging_encode(staging, &encoded);
    base64_encode(&text, encoded.data, encoded.size);
    json_set_string(result, "view", text.data);
}

static void set_hash(struct json_object *result, const char *key, const struct mask_set *masks)
{
    cleanup_buffer struct buffer encoded = {0};
    mask_set_encode(masks, &encoded);
    struct digest digest = digest_of(encoded.data, encoded.size);
    cleanup_free char *hash = xasprintf("%016" PRIx64 "%016" PRIx64, digest.high, digest.low);
    json_set_string(result, key, hash);
}

/* The second leaves out what a keeper can bring up to date under a live sandbox. Uses the masks up. */
static void set_mask_hashes(struct json_object *result, struct mask_set *masks)
{
    set_hash(result, "masks_hash", masks);
    for (size_t i = 0; i < masks->count; i++)
        masks->items[i].stamp = 0;
    set_hash(result, "masked_paths_hash", masks);
}

static int begin(struct job *job, struct stage *stage, enum run_start start, bool needs_staging, struct error *err)
{
    CLEANUP(staging_free) struct staging staging = {0};
    int64_t cursor = 0;
    int r = run_log_begin_run(stage, start, &staging, &cursor, err);
    if (r < 0)
        return r;

    cleanup_free char *text = xasprintf("%" PRId64, cursor);
    json_set_string(job->result, "cursor", text);
    json_set_strv(job->result, "warnings", &stage->warnings);
    if (needs_staging)
        set_staging(job->result, &staging);
    set_mask_hashes(job->result, &staging.trees[0].masks);
    return 0;
}

/* A run in a sandbox that exists `abandons` that one's last beginning, and needs no view. */
int run_begin_job(struct job *job, struct error *err)
{
    static const char *const starts[] = {"joins", "alone", "leads", "mounts", NULL};
    int start = RUN_JOINS;
    const char *abandoned = NULL;
    cleanup_job_stage struct job_stage opened = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_CHOICE("start", &start, starts),
                          FIELD_STRING("abandons", &abandoned));
    if (r == 0)
        r = job_stage_open(job, &opened, err);
    if (r == 0 && abandoned)
        run_log_abandon_run(&opened.stage, strtoll(abandoned, NULL, 10));
    return r < 0 ? r : begin(job, &opened.stage, (enum run_start)start, !abandoned, err);
}

/* Begins the run of a prebuilt sandbox, whose premises are attached, if `source` would still give the same sandbox. */
int run_confirm_job(struct job *job, struct error *err)
{
    cleanup_free char *source = NULL;
    cleanup_free char *canonical = NULL;
    cleanup_free char *obstacle = NULL;
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_PATH("source", &source, .required = true));
    if (r == 0)
        r = source_inspect(source, job->home, job->state_dir, &canonical, &obstacle, err);
    if (r < 0)
        return r;
    if (obstacle || !string_equal(canonical, job->workspace.source) ||
        !premises_hold(job->attachment, job->attachment_size))
        return error_raise(err, ERROR_CONFLICT, "the host has changed since the standby was built");

    cleanup_job_stage struct job_stage opened = {0};
    r = job_stage_open(job, &opened, err);
    if (r < 0)
        return r;
    run_log_forget_start(&opened.stage);
    return begin(job, &opened.stage, RUN_IS_ALONE, false, err);
}

static void set_denials(struct json_object *result, const struct tree *tree, const struct strv *masked)
{
    struct json_object *denials = json_set_array(result, "denials");
    for (size_t i = 0; i < MIN(masked->count, LIMIT_MASK_DENIALS); i++) {
        const char *path = masked->items[i];
        const struct mask *mask = mask_set_find(&tree->masks, path) ?: mask_set_find_beneath(&tree->masks, path);
        cleanup_free char *allow = xasprintf("add \"/%s\" to the policy's unmask", mask ? mask->path : path);
        struct json_object *denial = json_new_object();
        json_set_string(denial, "kind", "masked_write");
        json_set_string(denial, "target", path);
        json_set_string(denial, "reason", "the policy masks this path, so the write will never reach the source");
        json_set(denial, "allow", json_new_text(allow));
        json_append(denials, denial);
    }
}

static void warn_of_depth(const struct change_list *list, struct strv *warnings)
{
    for (size_t i = 0; i < list->count; i++) {
        if (!change_is_too_deep(&list->items[i]))
            continue;
        strv_take(warnings,
                  xasprintf("directories whose paths reach %d bytes are not looked into, and cannot be applied",
                            LIMIT_PATH_BYTES));
        return;
    }
}

int run_end_job(struct job *job, struct error *err)
{
    const char *cursor = "0";
    bool last = false;
    cleanup_job_stage struct job_stage opened = {0};
    cleanup_run_changes struct run_changes changes = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_STRING("cursor", &cursor), FIELD_BOOL("last", &last));
    if (r == 0)
        r = job_stage_open(job, &opened, err);
    if (r == 0)
        r = run_log_end_run(&opened.stage, strtoll(cursor, NULL, 10), last, &changes, err);
    if (r == 0 && changes.list.count > 0)
        r = change_list_mark_sensitive(&changes.list, &job->policy.sensitive, err);
    if (r < 0)
        return r;

    struct json_object *listed = json_set_array(job->result, "changes");
    for (size_t i = 0; i < MIN(changes.list.count, LIMIT_RUN_CHANGES); i++)
        json_append(listed, change_to_json(&changes.list.items[i]));
    json_set_overview(job->result, &changes.list);
    if (changes.list.count > LIMIT_RUN_CHANGES)
        json_set_notable(job->result, &changes.list, LIMIT_RUN_CHANGES);
    json_set_pending(job->result, &opened.stage);
    set_denials(job->result, &opened.stage.trees[0], &changes.masked);
    warn_of_depth(&changes.list, &opened.stage.warnings);
    json_set_strv(job->result, "warnings", &opened.stage.warnings);
    return 0;
}
