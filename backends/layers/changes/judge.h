/* Says of each change whether it is sensitive, and whether it is ignored. All that decides this is read from the host's
 * copy of the source, so a command can neither hide a change nor make one look harmless. Runs as the caller. */
#pragma once

#include "backends/git/settings.h"
#include "backends/layers/changes/change_list.h"

/* `source` is the tree of that role. `home` may be NULL. */
int change_list_judge(struct change_list *list, const struct tree *source, const char *home,
                      const struct strv *sensitive_globs, struct error *err);

/* For the files of this module. */
/* sensitive.c: `led_to` has further places, as absolute paths. A directory as such runs nothing, so only what it holds
 * is marked. */
int change_list_mark_sensitive(struct change_list *list, const struct strv *globs, const struct strv *led_to,
                               struct error *err);
/* The names that are sensitive at any depth, each with all that lies beneath it. Ends with NULL. */
extern const char *const sensitive_names[];
