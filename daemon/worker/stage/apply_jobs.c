/* The jobs that take changes somewhere: apply, discard, undo, redo and export. */

#include "backends/stage/ops/transaction.h"
#include "daemon/worker/stage/change_json.h"

/* Puts the report into the details of an error, or its summary into the result. Returns `result`. */
static int encode_report(struct job *job, const struct transaction_report *report, int result)
{
    if (result >= 0) {
        json_set_summary(job->result, report->summary);
        return result;
    }
    json_set_optional(job->details, "revision", report->revision);
    if (report->is_unsynced)
        json_set_bool(job->details, "unsynced", true);
    if (report->conflicts.total > 0)
        json_set_conflicts(job->details, &report->conflicts);
    if (report->paths.count > 0 || report->revision || report->is_unsynced)
        json_set_strv(job->details, "paths", &report->paths);
    return result;
}

int apply_job(struct job *job, struct error *err)
{
    struct apply_options options = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FILTER_FIELDS(&options.filter),
                          FIELD_STRING("revision", &options.revision), FIELD_BOOL("dry_run", &options.dry_run),
                          FIELD_BOOL("allow_sensitive", &options.allow_sensitive),
                          FIELD_BOOL("accept_unsynced", &options.accept_unsynced), FIELD_BOOL("force", &options.force));
    cleanup_transaction_report struct transaction_report report = {0};
    if (r == 0)
        r = encode_report(job, &report, transaction_apply(&job->stage, &options, &report, err));
    change_filter_free(&options.filter);

    json_set_strv(job->result, "merged", &report.merged);
    json_set_bool(job->result, "dry_run", options.dry_run);
    job_set_pending(job, report.is_pending);
    json_set_strv(job->result, "warnings", &report.warnings);
    return r;
}

int discard_job(struct job *job, struct error *err)
{
    cleanup_change_filter struct change_filter filter = {0};
    cleanup_transaction_report struct transaction_report report = {0};
    const char *revision = NULL;
    int r = FIELDS_DECODE(job->params, "params", err, GLOB_FIELDS(&filter), FIELD_STRING("revision", &revision));
    if (r == 0)
        r = encode_report(job, &report, transaction_discard(&job->stage, &filter, revision, &report, err));
    job_set_pending(job, report.is_pending);
    return r;
}

static int reverse(struct job *job, enum reversal kind, struct error *err)
{
    bool force = false;
    cleanup_transaction_report struct transaction_report report = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_BOOL("force", &force));
    if (r == 0)
        r = encode_report(job, &report, transaction_reverse(&job->stage, kind, force, &report, err));
    json_set_strv(job->result, "warnings", &report.warnings);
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
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_PATH("directory", &directory, .required = true),
                          FILTER_FIELDS(&filter));
    if (r == 0)
        r = review_open(&job->stage, &filter, &review, err);
    if (r == 0)
        r = change_list_export(&review.changes, directory, job->state_dir, &job->progress, err);
    if (r < 0)
        return r;

    json_set_string(job->result, "directory", directory);
    json_set_summary(job->result, change_list_summary(&review.changes));
    return 0;
}
