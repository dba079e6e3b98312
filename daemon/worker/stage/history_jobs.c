/* The jobs on a workspace's history: history, revert and rollback. */

#include <inttypes.h>

#include "backends/stage/ops/rewind.h"
#include "backends/stage/ops/runs.h"
#include "daemon/worker/stage/change_json.h"
#include "protocol/base/alloc.h"
#include "protocol/limits.h"

static const char *const kind_names[HISTORY_KIND_COUNT] = {"run",    "file",    "discard", "rollback",
                                                           "revert", "resolve", "branch",  "merged"};

static struct json_object *step_to_json(const struct history_step *step, const struct change_list *changes)
{
    struct json_object *object = json_new_object();
    json_set_step(object, step->number);
    json_set_string(object, "kind", kind_names[step->kind]);
    json_set_string(object, "run", step->run);
    json_set_int(object, "at", step->at_ms);
    json_set_summary(object, change_list_summary(changes));
    struct json_object *commands = json_set_array(object, "commands");
    if (step->cursor && step->command)
        json_append(commands, json_new_text(step->command));
    json_set_optional(object, "subject", step->cursor ? NULL : step->command);
    return object;
}

/* Lists the steps whose numbers are below `before`, the newest first. */
static int list_steps(struct job *job, struct span *span, const struct change_filter *filter, int64_t before,
                      int64_t limit, struct error *err)
{
    struct json_object *steps = json_set_array(job->result, "steps");
    cleanup_free char *next = NULL;
    for (size_t i = span->history.steps.count; !next && i-- > 0;) {
        const struct history_step *step = &span->history.steps.items[i];
        if (step->number >= before)
            continue;
        cleanup_change_list struct change_list changes = {0};
        span_clear(span);
        span_set_steps(span, (struct step_range){i, i + 1});
        span_list(span, &changes);
        int r = change_list_select(&changes, filter, err);
        if (r < 0)
            return r;
        if (filter->include.count > 0 && changes.count == 0)
            continue;
        if ((int64_t)json_length(steps) < limit)
            json_append(steps, step_to_json(step, &changes));
        else
            next = xasprintf("%" PRId64, step->number + 1);
    }
    json_set_string(job->result, "next_cursor", next);
    return 0;
}

int history_job(struct job *job, struct error *err)
{
    cleanup_change_filter struct change_filter filter = {0};
    cleanup_free char *path = NULL;
    const char *cursor = NULL;
    int64_t limit = DEFAULT_PAGE_ITEMS;
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_PATH("path", &path),
                          FIELD_INT("limit", &limit, 1, LIMIT_PAGE_ITEMS), FIELD_STRING("cursor", &cursor));
    if (r < 0)
        return r;
    char *end = NULL;
    int64_t before = cursor ? strtoll(cursor, &end, 10) : INT64_MAX;
    if (cursor && (*end || before <= 0))
        return error_raise(err, ERROR_INVALID_PARAMS, "params.cursor is not a next_cursor of workspace.history");
    if (path)
        strv_add(&filter.include, path);

    cleanup_stage struct stage stage = {0};
    cleanup_span struct span span = {0};
    r = stage_open(&job->stage, &stage, err) ?: stage_require_layers(&stage, "keep a history", err)
        ?: stage_catch_up(&stage, false, err);
    if (r < 0)
        return r;
    /* The newest step must show what has just been written. */
    history_end_burst(&stage, !cursor);
    span_open(&stage, &span);
    return list_steps(job, &span, &filter, before, limit, err);
}

int revert_job(struct job *job, struct error *err)
{
    const char *step = NULL;
    bool force = false;
    cleanup_report struct report report = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_STRING("step", &step, .required = true),
                          FIELD_BOOL("force", &force));
    if (r == 0)
        r = rewind_revert(&job->stage, step, force, &report, err);
    json_set_summary(job->result, report.summary);
    json_set_step(job->result, report.step);
    return job_set_report(job, &report, r);
}

int rollback_job(struct job *job, struct error *err)
{
    const char *point = NULL;
    bool force = false;
    cleanup_report struct report report = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_STRING("checkpoint", &point, .required = true),
                          FIELD_BOOL("force", &force));
    if (r == 0)
        r = rewind_roll_back(&job->stage, point, force, &report, err);
    json_set_step(job->result, report.step);
    return job_set_report(job, &report, r);
}
