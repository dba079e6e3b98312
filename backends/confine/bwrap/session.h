/* Lets later runs of a workspace share the sandbox that bubblewrap built for the first: one upper layer must never be
 * mounted twice. They enter its namespaces as the caller, and make pid, IPC and mount namespaces of their own there. */
#pragma once

#include "backends/confine/inner/outer.h"

/* In the inner init, with whatever capabilities bubblewrap has left it. */
int bwrap_shield_kernel(const struct view *view, struct error *err);
/* In the first inner init: fills ready.session. */
int bwrap_session_offer(struct sandbox *sandbox, struct error *err);

/* Sets `tool` up to enter the session, which it takes from its sandbox's handles. */
int bwrap_session_join(struct tool *tool, struct error *err);
/* Makes the session's overlays see what the host has changed. */
void bwrap_session_refresh(const struct tool *tool);
/* Bounds each tmpfs among its mounts (memory_files.h). bubblewrap itself cannot bound inodes, nor before 0.7 bytes. */
void bwrap_session_limit_memory(const struct tool *tool, struct strv *warnings);
