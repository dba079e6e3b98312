/* One connection out of a sandbox: a CONNECT tunnel, a single plain request, or a connection that came through the
 * sandbox's door. One closes after its request, so the next, whatever its host, is checked afresh. Runs as the caller,
 * outside the sandbox. */
#pragma once

#include "daemon/proxy/guest.h"
#include "daemon/proxy/names.h"

#define PROXY_HEAD_TIMEOUT_MS 30000

struct net_denial {
    const char *guest;  /* NULL if it is not known who asked */
    const char *target; /* host:port, or a name that was looked up */
    const char *reason;
    const char *allow; /* the option that would allow it */
};

/* What the connections of one session share. */
struct proxy {
    struct names names;
    int dial_fd;               /* see forward.h; -1 when the sandbox's loopback is out of reach */
    _Atomic uint16_t own_port; /* on that loopback */
    int stop_fd;

    pthread_mutex_t report_lock;
    /* Called before the client hears of the refusal. NULL once nobody listens. */
    void (*report)(void *context, const struct net_denial *denial);
    void *context;
};

/* Reports that `reason` keeps `guest` from `target`, and that listing `missing` would clear it. `guest` and `err` may
 * be NULL. */
int proxy_deny(struct proxy *proxy, const struct guest *guest, const struct endpoint *target,
               const struct endpoint *missing, const char *reason, struct error *err);

/* Takes the non-blocking `client_fd`, and returns when the connection is over. */
void proxy_serve(struct proxy *proxy, struct guest *guest, int client_fd);
/* The same for a program that knows no proxy. Tells init on `reply_fd` how far it has got, and gets the client there.
 */
void proxy_serve_plain(struct proxy *proxy, struct guest *guest, const struct endpoint *target, int reply_fd);
