/* The jobs that take changes somewhere: apply, discard, resolve, undo, redo and export. */

#include "backends/stage/ops/resolve.h"
#include "backends/stage/ops/transaction.h"
#include "daemon/worker/stage/change_json.h"
#include "protocol/base/alloc.h"

static int decode_hunks(struct json_object *files, struct hunk_choice *out, struct error *err)
{
    JSON_EACH (file, files) {
        struct chosen_hunks *chosen = ARRAY_APPEND(out, (struct chosen_hunks){0});
        struct json_object *numbers = NULL;
        int r = FIELDS_DECODE(file, "params.hunks[]", err, FIELD_PATH("path", &chosen->path, .required = true),
                              FIELD_ARRAY("numbers", &numbers, .required = true));
        if (r < 0)
            return r;
        chosen->numbers = xcalloc(json_length(numbers) + 1, sizeof(*chosen->numbers));
        JSON_EACH (number, numbers) {
            if (!json_object_is_type(number, json_type_int) || json_object_get_int64(number) < 0)
                return error_raise(err, ERROR_INVALID_PARAMS, "params.hunks[].numbers must be integers from 0 on");
            chosen->numbers[chosen->count++] = json_object_get_int64(number);
        }
    }
    return 0;
}

static int decode_apply(struct job *job, struct apply_options *out, struct error *err)
{
    struct json_object *hunks = NULL;
    int r = FIELDS_DECODE(job->params, "params", err, FILTER_FIELDS(&out->filter), FIELD_ARRAY("hunks", &hunks),
                          FIELD_STRING("revision", &out->revision), FIELD_STRING("branch", &out->branch),
                          FIELD_STRING("message", &out->message), FIELD_BOOL("dry_run", &out->dry_run),
                          FIELD_BOOL("allow_sensitive", &out->allow_sensitive),
                          FIELD_BOOL("accept_unsynced", &out->accept_unsynced), FIELD_BOOL("force", &out->force));
    if (r < 0)
        return r;
    if (out->message && !out->branch)
        return error_raise(err, ERROR_INVALID_PARAMS, "params.message needs params.branch");
    if (json_length(hunks) > 0 && (out->branch || !out->revision))
        return error_raise(err, ERROR_INVALID_PARAMS,
                           "params.hunks needs the params.revision of their patch, and no params.branch");
    return decode_hunks(hunks, &out->hunks, err);
}

int apply_job(struct job *job, struct error *err)
{
    struct apply_options options = {0};
    cleanup_report struct report report = {0};
    int r = decode_apply(job, &options, err) ?: transaction_apply(&job->stage, &options, &report, err);
    change_filter_free(&options.filter);
    hunk_choice_free(&options.hunks);

    json_set_summary(job->result, report.summary);
    json_set_strv(job->result, "merged", &report.merged);
    json_set_bool(job->result, "dry_run", options.dry_run);
    if (options.branch) {
        json_set_string(job->result, "branch", options.branch);
        json_set_string(job->result, "commit", report.commit);
    }
    return job_set_report(job, &report, r);
}

int discard_job(struct job *job, struct error *err)
{
    cleanup_change_filter struct change_filter filter = {0};
    cleanup_report struct report report = {0};
    const char *revision = NULL;
    int r = FIELDS_DECODE(job->params, "params", err, GLOB_FIELDS(&filter), FIELD_STRING("revision", &revision));
    if (r == 0)
        r = transaction_discard(&job->stage, &filter, revision, &report, err);
    json_set_summary(job->result, report.summary);
    return job_set_report(job, &report, r);
}

int resolve_job(struct job *job, struct error *err)
{
    static const char *const take_names[] = {
        [TAKE_HOST] = "host", [TAKE_WORKSPACE] = "workspace", [TAKE_MARKERS] = "markers", NULL};
    cleanup_free char *path = NULL;
    int take = 0;
    cleanup_report struct report report = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_PATH("path", &path, .required = true),
                          FIELD_CHOICE("take", &take, take_names, .required = true));
    if (r == 0)
        r = resolve_conflict(&job->stage, path, (enum resolution)take, &report, err);
    json_set_string(job->result, "path", path);
    json_set_step(job->result, report.step);
    return job_set_report(job, &report, r);
}

static int reverse(struct job *job, enum reversal kind, struct error *err)
{
    bool force = false;
    cleanup_report struct report report = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_BOOL("force", &force));
    if (r == 0)
        r = transaction_reverse(&job->stage, kind, force, &report, err);
    json_set_summary(job->result, report.summary);
    job_set_report(job, &report, r);
    /* The workspace was not looked at, and may be gone. */
    json_object_object_del(job->result, "pending");
    return r;
}

int undo_job(struct job *job, struct error *err)
{
    return reverse(job, REVERSAL_UNDO, err);
}

int redo_job(struct job *job, struct error *err)
{
    return reverse(job, REVERSAL_REDO, err);
}

int export_job(struct job *job, struct error *err)
{
    cleanup_change_filter struct change_filter filter = {0};
    cleanup_free char *directory = NULL;
    cleanup_review struct review review = {0};
    struct review_scope scope = {0};
    bool is_before = false;
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_PATH("directory", &directory, .required = true),
                          FILTER_FIELDS(&filter), SCOPE_FIELDS(&scope), FIELD_BOOL("original", &is_before));
    if (r == 0)
        r = job_open_review(job, &scope, &filter, &review, err);
    if (r == 0)
        r = change_list_export(&review.changes, is_before, directory, job->state_dir, &job->progress, err);
    if (r < 0)
        return r;

    json_set_string(job->result, "directory", directory);
    json_set_summary(job->result, change_list_summary(&review.changes));
    return 0;
}
