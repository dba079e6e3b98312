/* Sensitive changes are those that some program on the host would act on later without being asked to: hooks, editor
 * tasks, agent settings, CI workflows. Names are compared without case, as some file systems do. */
#pragma once

#include "backends/layers/changes/change_list.h"

/* Sets `sensitive` on each change. A directory as such runs nothing, so only what it holds is marked. */
int change_list_mark_sensitive(struct change_list *list, const struct strv *policy_globs, struct error *err);
