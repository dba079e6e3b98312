/* The daemon's end of the workers (protocol/wire/jobs.h): one for each set of credentials, started on demand.
 * A worker reads hostile files, so its answers are checked like a client's requests. */
#pragma once

#include "protocol/json.h"
#include "protocol/wire/credentials.h"
#include "protocol/wire/message.h"

/* What worker_call() returns when the worker died before it answered. */
#define WORKER_DIED (-EOWNERDEAD)

struct job_hooks {
    bool interruptible; /* task_interrupt() asks the job to stop */
    void (*on_event)(void *context, struct json_object *event);
    void *context;
    struct json_object *details; /* receives the members of an error's `data` */
    /* Of the client who asked, who may be in other groups than the workspace's latest caller; may be NULL. */
    const struct credentials *credentials;
};

/* Sends `job` with `fds` (from JOB_FD_STORE on) and waits. `ret` gets the result: one JSON object on one line. */
int worker_call(const struct credentials *credentials, const struct buffer *job, const struct fd_list *fds,
                const struct job_hooks *hooks, struct buffer *ret, struct error *err);

/* Ends the workers that have had no job for this long. */
void workers_retire(int64_t idle_ms);
