/* One user, as the gate sees them: a server that runs as that user, and a launcher that works for no one else.
 *
 * The pair is started when a client comes, and unasked for recovery and retention. Root's daemon stops it again when it
 * is idle. The user can stop or kill the server, and it may be compromised, so the gate never waits for it. */
#pragma once

#include "daemon/gate/gate.h"

/* How many connections may wait for one server to start, or to catch up. */
#define LIMIT_WAITING_CLIENTS 1024

enum tenant_state {
    TENANT_ABSENT,
    TENANT_STARTING, /* its server has yet to report */
    TENANT_SERVING,
    TENANT_STOPPING, /* new clients wait for the next server */
    TENANT_CLEARING, /* its server is gone, and its launcher is ending the runs */
};

struct tenant {
    uid_t uid;
    enum tenant_state state;
    pid_t server_pid; /* each pid is 0 when there is no such process */
    pid_t launcher_pid;
    int server_fd;
    int launcher_fd;   /* a copy of the server's end, with which to shut it */
    bool is_suspended; /* its server has been stopped by a signal */

    struct server_report report;        /* the latest; its tallies outlast the server */
    int waiting[LIMIT_WAITING_CLIENTS]; /* connections, the oldest first */
    size_t waiting_count;
    uint64_t clients_given;

    /* See places.h. */
    uint64_t places_granted;
    uint64_t last_grant;
    bool is_owed_standing;

    int64_t state_ms;   /* when its state last changed */
    int64_t started_ms; /* its server */
    int64_t launcher_started_ms;
    int64_t used_ms;  /* when it was last in use */
    int64_t heard_ms; /* when its server last reported, or last had no need to */
    int64_t visit_ms; /* when to start its server unasked */
    int64_t crash_pause_ms;
    bool has_recovered; /* a server has finished the start-up's recovery, or failed at it */
};

struct tenant *tenant_get(uid_t uid);
/* Takes `fd`. */
void tenant_add_client(struct tenant *tenant, int fd);
bool tenant_is_in_use(const struct tenant *tenant);

/* Does nothing without a server. One that has stopped reading is killed. */
void tenant_send(struct tenant *tenant, enum gate_message type, const struct buffer *payload, int fd);
void tenant_stop(struct tenant *tenant);

/* The parts of one turn of the loop, in order. The last returns when it wants another. */
void tenant_listen(struct tenant *tenant, bool is_readable);
void tenants_reap(void);
int64_t tenant_tend(struct tenant *tenant);
