/* Ctrl-Z for a command on a terminal. Runs as the caller, in init.
 *
 * The kernel ignores SIGTSTP in an orphaned process group, and the group of a session's leader is one. So with
 * `has_job_control` init leads the terminal's session, as a login shell would, and the command is its foreground job.
 * A shell inside makes jobs of its own, whose stops init never hears of. */
#pragma once

#include "backends/confine/sandbox.h"

bool init_leads_terminal(const struct sandbox *sandbox);
/* Before the command's process is made. */
int job_control_begin(const struct sandbox *sandbox, struct error *err);
/* In the command's process, once it is confined. */
int job_control_shield_init(const struct sandbox *sandbox, struct error *err);
/* The command's process has been stopped by `signal`. */
void job_control_note_stop(const struct sandbox *sandbox, int signal);
/* Before each poll: looks for a stop that wait() cannot report. Returns when to look again, or NEVER. */
int64_t job_control_watch(const struct sandbox *sandbox);
/* A client has sent SIGCONT. */
void job_control_resume(const struct sandbox *sandbox);
