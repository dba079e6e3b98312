/* Escalation: a command that runs unconfined, once a person has approved it. */
#pragma once

#include "daemon/server/methods/run_request.h"

/* Waits for a person's decision on running `asked` unconfined. On approval it sets `asked->spec.escalation`. */
int approval_obtain(struct request *request, struct workspace *workspace, struct run_request *asked, const char *reason,
                    struct error *err);
/* Withdraws every request that waits for a person. Does not wait. */
void approvals_withdraw_all(void);
