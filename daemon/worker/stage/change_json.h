/* Changes and conflicts as the public protocol shows them. */
#pragma once

#include "backends/stage/ops/review.h"
#include "daemon/worker/job.h"

#define GLOB_FIELDS(filter) \
    FIELD_STRV("include", &(filter)->include), FIELD_STRV("exclude", &(filter)->exclude), \
        FIELD_STRV("require", &(filter)->required)
#define FILTER_FIELDS(filter) GLOB_FIELDS(filter), FIELD_BOOL("ignored", &(filter)->drops_ignored, .is_inverted = true)
#define SCOPE_FIELDS(scope) \
    FIELD_STRING("run", &(scope)->step), FIELD_STRING("from", &(scope)->from.name), \
        FIELD_STRING("to", &(scope)->to.name)

/* Checks the scope that those fields gave, opens a review of it, and judges that. */
int job_open_review(struct job *job, struct review_scope *scope, const struct change_filter *filter, struct review *out,
                    struct error *err);

struct json_object *change_to_json(const struct change *change);
/* Each of the next three sets the member of its name. */
void json_set_summary(struct json_object *object, struct summary summary);
void json_set_conflicts(struct json_object *object, const struct conflict_list *conflicts);
/* Of the changes from position `first` on, those that a summary should not lose in a large directory. */
void json_set_notable(struct json_object *object, const struct change_list *list, size_t first);
/* Takes the ignored changes out of the list, or those in git directories, or both, and sets `folded` to their groups.
 * What is sensitive or in conflict stays, unless `refs` tells of it. */
void json_set_folded(struct json_object *object, struct change_list *list, bool folds_ignored, bool folds_git);
/* git_json.c: sets `refs` and `checked_out`. */
void json_set_refs(struct json_object *object, const struct git_review *git);
/* Sets `summary`, `groups` and `sensitive`. */
void json_set_overview(struct json_object *object, const struct change_list *list);

/* Says in the reply and in the result whether the workspace holds anything. */
void job_set_pending(struct job *job, bool is_pending);
/* Puts the report into the details of an error, or its warnings and what is pending into the result. Returns `result`.
 */
int job_set_report(struct job *job, const struct report *report, int result);
void json_set_step(struct json_object *object, int64_t number);
