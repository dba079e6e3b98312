/* An anchor is pid 1 of the pid namespace that the sandboxes of a workspace with `shared_processes` have in common. It
 * runs no command, and no signal from inside reaches it. When it exits, the kernel ends all that is in the namespace.
 * Runs as the caller. */
#pragma once

#include "protocol/wire/control.h"
#include "protocol/wire/credentials.h"

/* In a process from namespaces_clone(). Leaves it with no capability, and with nothing of the host's in sight. */
int anchor_prepare(const struct credentials *caller, int64_t pid_range, struct fd_list *out_fds, struct error *err);
/* Answers CONTROL_END_ORPHANS until the daemon closes the socket or the launcher is gone. */
_Noreturn void anchor_serve(int control_fd, int lifeline_fd);
/* Like fork(), into the anchor's pid namespace. This process is in the user namespace that owns that. */
pid_t anchor_fork(int pid_namespace_fd, int network_namespace_fd, struct error *err);
