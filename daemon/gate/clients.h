/* New connections: whose each is, and whether it comes from inside a sandbox. Not a byte of them is read here. */
#pragma once

#include <stdbool.h>

/* Accepts a few, and queues each for its user's server. False if the listener should be left alone for a moment. */
bool clients_accept(int listener_fd);
