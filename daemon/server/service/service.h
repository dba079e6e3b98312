/* What the whole daemon shares: its settings, what the host can do, and its counters. */
#pragma once

#include "backends/confine/choice/choice.h"
#include "daemon/server/config/config.h"
#include "daemon/server/db/db.h"
#include "daemon/server/loop/wait.h"

#define LATENCY_SAMPLES 1024
/* What follows a run holds back this long, to leave the processors to the reply and to the client that reads it. */
#define AFTER_REPLY_MS 1

struct service {
    struct config config;
    char *state_dir; /* absolute, without links */
    int state_fd;
    char *socket_path;
    struct host_features *features;
    bool stopping;

    int64_t connections;
    int64_t live_runs; /* places taken; see admission.h */
    int64_t queued_runs;
    int64_t sandboxes_in_making;
    int64_t background_tasks;
    int64_t last_used_ms;      /* when a connection or a run last ended */
    struct condition activity; /* broadcast when one of the counts above falls */

    int64_t runs;
    int64_t failures;                    /* runs that could not be set up, or were lost */
    int64_t latency_us[LATENCY_SAMPLES]; /* from request to start, of the latest runs */
    int64_t latency_count;
};

extern struct service service;

/* A random id such as r_0123456789abcdef. */
void id_generate(char prefix, char ret[static ID_BYTES]);

/* A task that the daemon lets finish before it exits. */
struct task *service_start_task(void (*function)(void *), void *argument);

/* Whether the administrator allows `source`, which is canonical. */
int service_check_source(const char *source, struct error *err);

struct disk_space {
    int64_t free_bytes;
    int64_t reserve_bytes; /* what runs must leave free */
};

struct disk_space service_disk_space(void);
