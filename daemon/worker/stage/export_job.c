/* workspace.export */

#include "backends/layers/export.h"
#include "daemon/worker/stage/review.h"

int export_job(struct job *job, struct error *err)
{
    cleanup_strv struct strv include = {0};
    cleanup_strv struct strv exclude = {0};
    cleanup_free char *directory = NULL;
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_PATH("directory", &directory, .required = true),
                          FIELD_STRV("include", &include), FIELD_STRV("exclude", &exclude));
    cleanup_review struct review review = {0};
    if (r == 0)
        r = review_open(job, &include, &exclude, &review, err);
    if (r == 0)
        r = change_list_export(&review.changes, directory, job->state_dir, &job->progress, err);
    if (r < 0)
        return r;

    struct summary summary = change_list_summary(&review.changes);
    json_set_string(job->result, "directory", directory);
    json_set_summary(job->result, "summary", &summary);
    return 0;
}
