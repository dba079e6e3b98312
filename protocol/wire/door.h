/* A sandbox's door: how a program that knows no proxy reaches an allowed host. Init gets each connect() that would lead
 * nowhere on the private loopback, and asks the worker, which holds that sandbox's list of hosts:
 *
 *     init                                             worker
 *     on the door: DOOR_KNOCK, with a reply socket
 *                                                      DOOR_ALLOWED, or DOOR_FAILED
 *                                                      DOOR_CONNECTED, or DOOR_FAILED
 *     connects the command's socket to one of its own
 *     DOOR_ENTER, with that one                        relays between it and the host
 *
 * Init need not wait for the answers. The network namespace stays the boundary: the command never gets a socket
 * of the host's network, and the worker trusts no address that init names. */
#pragma once

#include "protocol/wire/backend.h"

enum door_message {
    DOOR_KNOCK = 1, /* string: the address and port, as endpoint_format() spells them. fds: the reply socket */
    DOOR_ALLOWED,
    DOOR_CONNECTED,
    DOOR_FAILED, /* int: the errno that connect() is to give */
    DOOR_ENTER,  /* fds: a TCP socket, which does not block */
};

#define DNS_PORT 53

/* Where a sandbox's resolver listens. Init leads every connected DNS socket there. Only an init that makes the
 * namespace itself may bind the usual port, which also serves resolvers that do not connect. */
static inline uint16_t resolver_port(enum backend_id backend)
{
    return backend_traits[backend].init_mounts ? DNS_PORT : 61053;
}
