/* Places for live sandboxes. The gate grants them, within this user's quota and the daemon's total. Requests wait for
 * them in order. */
#pragma once

#include "daemon/server/service/user.h"

/* Waits for a place; ERROR_BUSY when the queue is full, the wait is over or the task is interrupted. */
int admission_enter(struct error *err);
void admission_leave(void);
/* After the gate has spoken, or the server has begun to stop. */
void admission_review(void);
