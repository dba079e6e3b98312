/* What a gateway lets through for one guest at this moment, and the connections that are open because of it. A change
 * cuts those that it no longer allows. Safe from several threads at once. Runs as the caller. */
#pragma once

#include <pthread.h>

#include "daemon/proxy/dial.h"
#include "protocol/policy/policy.h"

/* One open connection: to a published port, or through the proxy. Its thread owns it and both sockets. */
struct passage {
    struct passage *next;
    int client_fd;
    int server_fd;
    uint16_t published_port; /* 0 for the proxy, which sets the next two */
    struct endpoint target;
    struct address_list addresses; /* that the target may have led to */
};

/* With only its lock initialised, it allows nothing. */
struct access {
    pthread_mutex_t lock;
    struct strv allow;
    uint16_t ports[LIMIT_POLICY_PORTS];
    size_t port_count;
    struct passage *passages;
};

/* When this returns, no byte moves any more on a connection to another host or published port. */
void access_change(struct access *access, const struct strv *hosts, const uint16_t *ports, size_t port_count);

bool access_allows_host(struct access *access, const struct endpoint *target);
/* On any port. */
bool access_allows_name(struct access *access, const struct endpoint *name);
bool access_allows_address(struct access *access, const union address *address);

/* Returns false if the connection is not allowed, which may have changed while it was being made. */
bool access_enter(struct access *access, struct passage *passage);
/* Before the sockets are closed. Does nothing for a passage that has not entered. */
void access_leave(struct access *access, struct passage *passage);
