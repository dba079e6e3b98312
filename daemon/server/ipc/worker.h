/* The server's end of the workers (protocol/wire/jobs.h): one for each set of credentials, started on demand.
 * A worker reads hostile files, so its answers are checked like a client's requests. */
#pragma once

#include "protocol/json.h"
#include "protocol/wire/credentials.h"
#include "protocol/wire/jobs.h"

/* What worker_call() returns when the worker died before it answered. */
#define WORKER_DIED (-EOWNERDEAD)

/* On whose behalf something is done. */
struct caller {
    const struct credentials *credentials;
    struct json_object *details; /* members for the `data` of an error; may be NULL */
    /* May be NULL. */
    void (*report_progress)(void *context, struct json_object *event);
    void *context;
};

struct job_hooks {
    const struct caller *caller; /* who asked, and hears of its progress and its error's details; may be NULL */
    bool interruptible;          /* task_interrupt() asks the job to stop */
    /* For every event but progress. `content` may be NULL. */
    void (*on_event)(void *context, enum job_message type, struct json_object *content);
    void *context;
};

/* Sends the encoded `request` with `fds` (from JOB_FD_STORE on) and waits. After a failure `ret` is left alone. */
int worker_call(const struct credentials *credentials, enum job_kind kind, const struct buffer *request,
                const struct fd_list *fds, const struct job_hooks *hooks, struct job_reply *ret, struct error *err);

/* Ends the workers that have had no job for this long. */
void workers_retire(int64_t idle_ms);
