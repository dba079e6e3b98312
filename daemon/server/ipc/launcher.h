/* The server's end of its launcher (protocol/wire/launch_requests.h). The gate replaces one that dies. */
#pragma once

#include "protocol/wire/launch_requests.h"

/* Takes the socket, which does not block. */
void launcher_attach(int socket_fd);

/* Sends a request with a new socket in front of `fds`, and returns our end of that socket. Waits. */
int launcher_request(enum launch_type type, const struct buffer *payload, const struct fd_list *fds, struct error *err);
/* The same for a request that is answered with LAUNCH_DONE, which goes to `ret`. */
int launcher_call(enum launch_type type, const struct buffer *payload, const struct fd_list *fds, struct message *ret,
                  struct error *err);
/* Turns an EVENT_FAILED into its error, and returns the code. */
int launcher_failure(const struct message *message, struct error *err);
