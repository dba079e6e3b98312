/* The daemon's socket: its own, or the one that systemd passed. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "protocol/base/error.h"

/* Takes the socket from systemd if there is one, and otherwise binds `path`. Sets gate.socket_path, and returns the
 * socket, which does not block. */
int listener_open(const char *path, mode_t mode, struct error *err);
/* Accepts connections, and queues each for its user's server. False if the socket should be left alone for a moment. */
bool listener_accept(int fd);
/* Also removes the socket's file, if the daemon made it. */
void listener_close(int *fd);
