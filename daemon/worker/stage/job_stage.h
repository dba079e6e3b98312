/* What the handlers of the stage's jobs share. */
#pragma once

#include "backends/layers/change_list.h"
#include "backends/stage/live/keeper.h"
#include "backends/stage/stage.h"
#include "daemon/worker/job.h"

struct stage_spec job_stage_spec(const struct job *job);
int job_stage_open(struct job *job, struct stage *out, struct error *err);
/* The same, with the indexes brought up to date, for a job that is to rearrange the layers. */
int job_stage_open_current(struct job *job, struct stage *out, struct error *err);
/* For a job that is live. Fails if the keeper has just died. */
int job_borrow_keeper(struct stage *stage, struct keeper **ret, struct error *err);

void json_set_summary(struct json_object *object, const char *key, const struct summary *summary);
struct json_object *change_to_json(const struct change *change);
/* Sets `summary`, `groups` and `sensitive`. */
void json_set_overview(struct json_object *object, const struct change_list *list);
/* Sets `notable`: of the changes from position `first` on, those that a summary should not lose in a large directory.
 */
void json_set_notable(struct json_object *object, const struct change_list *list, size_t first);
/* Says in the reply and in the result whether the workspace holds anything. */
void job_set_pending(struct job *job, const struct stage *stage);
