/* One connection from a sandbox to the caller's ssh agent (draft-miller-ssh-agent). Only listing the public keys and
 * signing pass. Adding and removing keys, locking, and loading a smart card's library on the host do not. Runs as the
 * caller. */
#pragma once

#define LIMIT_AGENT_MESSAGE_BYTES (100L * 1024)

/* Takes the non-blocking `client_fd`, and returns when the connection is over. */
void agent_serve(const char *agent_path, int client_fd, int stop_fd);
