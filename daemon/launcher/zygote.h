/* The process that blanks are forked from. It has become one caller and holds that caller's template; for each socket
 * that it is sent, it starts an init that waits there for a LAUNCH_RUN. It says LAUNCH_DONE once it is ready, and ends
 * after its own socket and its last child. */
#pragma once

#include "daemon/launcher/launcher.h"

/* Returns the launcher's end of its socket, which does not block, or a negative errno. */
int zygote_start(struct launcher *launcher, const struct plan *model);
