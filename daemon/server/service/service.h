/* What the whole server shares: its settings, what the host can do, and its counters. */
#pragma once

#include "backends/confine/choice/choice.h"
#include "backends/sys/disk_space.h"
#include "daemon/server/config/config.h"
#include "daemon/server/db/db.h"
#include "daemon/server/loop/wait.h"
#include "protocol/wire/gate_messages.h"

/* What follows a run holds back this long, to leave the processors to the reply and to the client that reads it. */
#define AFTER_REPLY_MS 1

struct service {
    struct config config;
    char *state_dir; /* absolute, without links */
    char *socket_path;
    pid_t daemon_pid; /* the gate's */
    uid_t daemon_uid;
    struct host_features features;
    const struct error *failure; /* why it could not start; every client is told that */
    bool stopping;
    bool is_collecting; /* a round of retention that nobody asked for is under way */

    int64_t live_runs; /* places taken; see admission.h */
    int64_t sandboxes_in_making;
    struct condition activity;   /* broadcast when a place is given back or a connection ends */
    struct server_report report; /* for the gate; standing.c fills in what can be derived */
};

extern struct service service;

/* A random id such as r_0123456789abcdef. */
void id_generate(char prefix, char ret[static ID_BYTES]);

/* Whether the administrator allows `source`, which is canonical. */
int service_check_source(const char *source, struct error *err);

struct disk_space service_disk_space(void);
