/* One connection to the allow-list proxy: a CONNECT tunnel, or a single plain request. The connection closes after
 * that request, so the next one, whatever its host, is checked afresh. Runs as the caller, outside the sandbox. */
#pragma once

#include "daemon/proxy/access.h"

#define PROXY_HEAD_TIMEOUT_MS 30000

struct net_denial {
    const char *target; /* host:port */
    const char *reason;
    const char *allow; /* the option that would allow it */
};

struct proxy {
    struct access access;
    struct strv upstream;      /* the caller's proxy variables, as NAME=VALUE */
    int dial_fd;               /* see forward.h; -1 when the sandbox's loopback is out of reach */
    _Atomic uint16_t own_port; /* on that loopback */
    int stop_fd;

    pthread_mutex_t report_lock;
    /* Called before the client hears of the refusal. NULL once nobody listens. */
    void (*report)(void *context, const struct net_denial *denial);
    void *context;
};

/* Takes the non-blocking `client_fd`, and returns when the connection is over. */
void proxy_serve(struct proxy *proxy, int client_fd);
