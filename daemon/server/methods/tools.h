/* What an agent's tools need beyond single runs: shells, files and approvals. Their methods are `tool_methods`. */
#pragma once

#include "daemon/server/methods/run_request.h"

/* Waits for a person's decision on running `asked` unconfined. On approval it sets `asked->spec.escalation`. */
int approval_obtain(struct request *request, struct workspace *workspace, struct run_request *asked, const char *reason,
                    struct error *err);

/* The daemon is stopping and no run is left: closes every shell and fails every approval. May wait. */
void tools_stop(void);
