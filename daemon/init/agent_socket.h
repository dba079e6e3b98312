/* The socket at which a command with `process.ssh_agent` finds an agent. The worker serves it (daemon/proxy/agent.h).
 * Runs as the caller, inside the sandbox. */
#pragma once

#include "backends/confine/sandbox.h"

/* Opens ready.agent_fd, and names it in plan.env. */
int agent_socket_open(struct sandbox *sandbox, struct error *err);
void agent_socket_remove(const struct sandbox *sandbox);
