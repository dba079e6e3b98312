/* The daemon's socket: its own, or the one that systemd passed. */
#pragma once

#include <sys/types.h>

#include "protocol/base/error.h"

/* Takes the socket from systemd if there is one, and otherwise binds `path`. Sets service.socket_path. */
int listener_open(const char *path, mode_t mode, struct error *err);
int listener_start(struct error *err);
/* Removes the socket's file, if the daemon made it. */
void listener_close(void);
