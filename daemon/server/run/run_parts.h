/* What the files that make up a run share. */
#pragma once

#include "daemon/server/run/run.h"

/* run.c */
struct run *run_allocate(void);
/* The one place where the state changes. */
void run_set_state(struct run *run, enum run_state state);
/* The one place where the status changes. The first reason stands; returns whether this was it. */
bool run_set_status(struct run *run, enum run_status status);

/* run_command.c. All but the command, its attributes, the id and the streams. */
struct sandbox_spec run_sandbox_spec(const struct run_spec *spec, const struct policy *policy);

/* run_streams.c. `ours` gets the server's ends, also after a failure, and `out_stdio` the command's. */
int run_pipes_open(int ours[3], struct fd_list *out_stdio, struct error *err);
/* Makes the pipes, or takes over those of the run's prebuilt sandbox, which leaves `out_stdio` empty. */
int run_streams_open(struct run *run, struct fd_list *out_stdio, struct error *err);
/* Begins to move data, over the sandbox's terminal if it has one. */
void run_streams_start(struct run *run);
void run_streams_emit(struct run *run, int stream, const char *data, size_t size);
/* Takes what the command has written so far, even if the observer is congested. */
void run_streams_catch_up(struct run *run);
/* Takes what the pipes still hold, without waiting for writers that may be left, and closes everything but
 * what it moves to `unread_streams`. */
void run_streams_close(struct run *run);

/* run_record.c */
void run_record_begin(struct run *run);
void run_record_warning(struct run *run, const char *text);
void run_record_denial(struct run *run, const char *kind, const char *target, const char *reason, const char *allow);
void run_record_scan(struct run *run, struct json_object *scan);
void run_record_outcome(struct run *run);
/* Does not wait. */
void run_record_save_live(struct run *run);
int run_record_save_ended(struct run *run, struct error *err);

/* run_limits.c */
/* Notes the size that the run's growth is counted from, or refuses the run. Waits. */
int run_limits_admit(struct run *run, struct error *err);
/* For a run that has lasted a while: has the disk watched until nothing is alive in its workspace. */
void run_limits_watch(struct run *run);
/* Once its processes are gone: names the limit that the run has hit, if any. */
void run_limits_check_end(struct run *run);

/* run_dispose.c: does what `on_exit` says, and records the disposition. */
void run_dispose(struct run *run);
