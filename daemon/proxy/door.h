/* The worker's side of a sandbox's door (protocol/wire/door.h). Runs as the caller. */
#pragma once

#include "daemon/proxy/proxy.h"
#include "protocol/wire/door.h"

/* Takes `reply_fd`, and returns when the connection to `target`, an address, if there is to be one, is over. */
void door_serve(struct proxy *proxy, struct guest *guest, struct endpoint target, int reply_fd);

/* `failure` is the errno for DOOR_FAILED. */
void door_answer(int reply_fd, enum door_message answer, int failure);
/* Waits for DOOR_ENTER, and returns its socket; or -1. */
int door_take_client(int reply_fd, int stop_fd);
