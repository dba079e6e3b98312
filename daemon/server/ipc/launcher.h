/* The daemon's end of the launcher (protocol/wire/launch_requests.h). A launcher that dies is replaced. */
#pragma once

#include "protocol/wire/launch_requests.h"

/* `cgroup_dir` may be NULL. */
int launcher_start(const char *state_dir, const char *cgroup_dir, struct error *err);
/* Waits briefly for it to exit. */
void launcher_stop(void);
/* 0 while there is none. */
pid_t launcher_pid(void);

/* Sends a request with a new socket in front of `fds`, and returns our end of that socket. Waits. */
int launcher_request(enum launch_type type, const struct buffer *payload, const struct fd_list *fds, struct error *err);
/* The same for a request that is answered with LAUNCH_DONE, which goes to `ret`. */
int launcher_call(enum launch_type type, const struct buffer *payload, const struct fd_list *fds, struct message *ret,
                  struct error *err);
/* Turns an EVENT_FAILED into its error, and returns the code. */
int launcher_failure(const struct message *message, struct error *err);
