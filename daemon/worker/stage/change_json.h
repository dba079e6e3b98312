/* Changes and conflicts as the public protocol shows them. */
#pragma once

#include "backends/layers/apply/apply.h"
#include "backends/layers/changes/change_list.h"
#include "daemon/worker/job.h"

#define GLOB_FIELDS(filter) FIELD_STRV("include", &(filter)->include), FIELD_STRV("exclude", &(filter)->exclude)
#define FILTER_FIELDS(filter) GLOB_FIELDS(filter), FIELD_BOOL("ignored", &(filter)->drops_ignored, .is_inverted = true)

struct json_object *change_to_json(const struct change *change);
/* Each of the next three sets the member of its name. */
void json_set_summary(struct json_object *object, struct summary summary);
void json_set_conflicts(struct json_object *object, const struct conflict_list *conflicts);
/* Of the changes from position `first` on, those that a summary should not lose in a large directory. */
void json_set_notable(struct json_object *object, const struct change_list *list, size_t first);
/* Takes the changes that are folded out of the list, and sets `folded` to their groups. */
void json_set_folded(struct json_object *object, struct change_list *list);
/* Sets `summary`, `groups` and `sensitive`. */
void json_set_overview(struct json_object *object, const struct change_list *list);

/* Says in the reply and in the result whether the workspace holds anything. */
void job_set_pending(struct job *job, bool is_pending);
