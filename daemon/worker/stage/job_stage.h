/* What the handlers of the stage's jobs share. */
#pragma once

#include "backends/layers/change_list.h"
#include "backends/stage/live/keeper.h"
#include "backends/stage/stage.h"
#include "daemon/worker/job.h"

/* A job's workspace. It points into itself, so it stays where it was opened. */
struct job_stage {
    struct stage stage;
    struct progress progress;
};

struct progress job_progress(struct job *job);
struct stage_spec job_stage_spec(const struct job *job, const struct progress *progress);
int job_stage_open(struct job *job, struct job_stage *out, struct error *err);
/* The same, with the indexes brought up to date, for a job that is to rearrange the layers. */
int job_stage_open_current(struct job *job, struct job_stage *out, struct error *err);
/* For a job that is live. Fails if the keeper has just died. */
int job_borrow_keeper(struct stage *stage, struct keeper **ret, struct error *err);
void job_stage_close(struct job_stage *opened);
#define cleanup_job_stage CLEANUP(job_stage_close)

void json_set_summary(struct json_object *object, const char *key, const struct summary *summary);
struct json_object *change_to_json(const struct change *change);
/* Sets `summary`, `groups` and `sensitive`. */
void json_set_overview(struct json_object *object, const struct change_list *list);
/* Sets `notable`: of the changes from position `first` on, those that a summary should not lose in a large directory.
 */
void json_set_notable(struct json_object *object, const struct change_list *list, size_t first);
/* Sets `pending`. */
void json_set_pending(struct json_object *object, const struct stage *stage);
