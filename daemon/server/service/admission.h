/* Places for live sandboxes: so many for each user, and so many in all. Each user's requests wait in order, and a
 * place that comes free goes to the waiting user who holds the fewest. */
#pragma once

#include "daemon/server/service/user.h"

/* Waits for a place; ERROR_BUSY when the queue is full, the wait is over or the task is interrupted. */
int admission_enter(struct user *user, struct error *err);
void admission_leave(struct user *user);
/* After the limits have changed, or the daemon has begun to stop. */
void admission_review(void);
