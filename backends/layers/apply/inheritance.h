/* Which group, ACL and extended attributes an apply gives to what it writes. They come from the host: from the file
 * that is replaced or moved, or else from the directory. A layer is hostile, so what it has can only take rights away,
 * or choose among the caller's groups for something new. Runs as the caller. */
#pragma once

#include "backends/layers/apply/plan.h"

/* For a file or a directory. `is_reversal` says that the layers are an undo record, which holds the host's own. */
int inheritance_find(const struct plan_of_tree *plan, const struct action *action, bool is_reversal,
                     struct cursor *host, struct cursor *staged, struct file_access *out);
/* For a reversal: whether the host's file, which has `present`, was given rights or attributes since the apply that the
 * kept file `kept_fd` would take back. */
bool inheritance_has_moved_on(const struct file_access *present, int kept_fd);
/* Whether the action's file may become another name of the host's `path`, and so get all that that has. */
bool inheritance_allows_link(const struct plan_of_tree *plan, const struct action *action, const char *path);
