/* Whether a TCP connection to an address of this process's own network would be taken, found without making one. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

/* `address` is AF_INET or AF_INET6. False also where the kernel cannot tell. */
bool tcp_has_listener(const struct sockaddr *address);
