/* What the gate, which is root, and one user's server say to each other. The server has their socket as descriptor 3.
 *
 * The gate sends messages (message.h). The server sends nothing but bare reports: of one size, all numbers, and without
 * descriptors, so that root has nothing to parse. Each report and each standing states everything anew, so only the
 * latest matters. Both programs are of one build, since the gate opens the server's executable when it starts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define GATE_SOCKET_FD 3
/* In the state directory of root's daemon: holds a directory for each user's database, and admits only root. */
#define USERS_DIRECTORY "users"

/* Two chores that the gate has the server's executable do, with the daemon's own credentials and no client. */
#define SERVER_CHECK_CONFIG "--check-config" /* [FILE]; answers GATE_CONFIG */
#define SERVER_SPLIT_DB "--split-database"   /* STATE_DIR; see daemon/server/db/split.c */

/* A server that holds or awaits a place, or is stopping, reports at least this often. */
#define HEARTBEAT_MS 2000
#define LATENCY_SAMPLES 1024

enum gate_message {
    /* Always the first. The state directory, the socket's path or NULL, the daemon's uid, and the features that the
     * launcher's probe wrote. fds: enum user_directory. */
    GATE_START = 1,
    GATE_CONFIG,   /* struct gate_limits, then the text of sandboxd.conf. Always the second, and again on a reload. */
    GATE_LAUNCHER, /* fds: the socket of the user's launcher. Always the third, and again when that is replaced. */
    GATE_CLIENT,   /* enum admittance. fds: the connection, of which the gate has read nothing. */
    GATE_STANDING, /* struct standing; then the latest latencies, in microseconds, if the report wanted them */
    GATE_STOP,     /* int: 1 lets runs drain, 2 or more ends them now */
};

enum user_directory {
    USER_PRIVATE_STORE, /* layers/UID */
    USER_OPEN_STORE,    /* open/UID */
    USER_DATABASE,      /* users/UID under root's daemon, else the state directory itself */
    USER_DIRECTORY_COUNT,
};

/* What the gate needs of the configuration. */
struct gate_limits {
    int64_t total_runs;
    int64_t user_runs;
    int64_t stop_drain_ms;
    int64_t disk_reserve_bytes; /* -1: chosen by the size of the disk */
};

enum admittance {
    CLIENT_OUTSIDE,   /* it descends from no launcher */
    CLIENT_CONFINED,  /* it was started by a run */
    CLIENT_UNTRACED,  /* the process that connected is gone, or has too many ancestors */
    CLIENT_FOREIGN,   /* the daemon is unprivileged, and another user's */
    CLIENT_UNVOUCHED, /* its credentials could not be recorded (vouchers.h) */
};

/* What daemon.info adds up over all users. */
enum tally {
    TALLY_RUNS,
    TALLY_FAILURES,
    TALLY_LIVE_RUNS, /* the gate counts these itself */
    TALLY_QUEUED_RUNS,
    TALLY_CONNECTIONS,
    TALLY_WORKSPACES,
    TALLY_DATABASE_BYTES,
    TALLY_COUNT,
};

enum server_phase {
    SERVER_RECOVERING, /* it takes clients, whose requests wait */
    SERVER_READY,
    SERVER_BROKEN, /* it could not start, and tells each client why */
    SERVER_STOPPING,
};

/* The counts are since the server's start. The gate believes them only as far as they concern this one user. */
struct server_report {
    /* A change of these is reported at once. */
    uint64_t phase;
    uint64_t question; /* when this grows, the gate answers with a standing */
    uint64_t places_asked;
    uint64_t places_returned;

    /* A change of the rest may take a moment. */
    uint64_t wants_latencies;
    uint64_t clients_taken;
    uint64_t is_in_use;  /* it has a client, a run, or pending changes that are in memory only */
    uint64_t must_stay;  /* it is recovering or tidying, or a workspace has something that is not stored */
    uint64_t latency_us; /* from request to start, of the latest run */
    uint64_t tallies[TALLY_COUNT];
};

/* Sent in answer to a question, and whenever places are granted. */
struct standing {
    uint64_t question; /* the latest that the gate has heard */
    uint64_t places_granted;
    uint64_t totals[TALLY_COUNT];
};
