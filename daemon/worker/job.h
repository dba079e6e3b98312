/* One job in the worker: what a method's handler is given. Runs as the caller, with umask 0, on a thread of its own. */
#pragma once

#include "protocol/fields.h"
#include "protocol/policy/policy.h"
#include "protocol/wire/message.h"
#include "protocol/wire/staging.h"

struct job_workspace {
    const char *id; /* NULL for a job that has no workspace */
    char *source;   /* canonical */
    enum stage_mode mode;
    char *store_path; /* absolute where the caller can reach the store by path, else NULL */
    bool is_live;     /* its layers are mounted, or commands may be writing them */
};

struct job {
    int socket_fd;
    int store_fd;
    int durable_fd;
    struct fd_list extra_fds;

    struct job_workspace workspace;
    struct policy policy;
    char *home; /* may be NULL */
    char *state_dir;
    struct json_object *params;
    const char *attachment;
    size_t attachment_size;
    int64_t reported_ms; /* when it began, or last told of its progress */

    struct json_object *result;  /* an empty object for the handler to fill */
    struct json_object *details; /* an empty object, whose members join the `data` of an error */
};

struct job_method {
    const char *name;
    int (*handle)(struct job *job, struct error *err);
};

/* Each table ends with an empty entry. */
extern const struct job_method stage_job_methods[];
extern const struct job_method policy_job_methods[];

/* Whether the daemon has asked the job to stop. One system call. */
bool job_is_cancelled(const struct job *job);
/* Safe from several threads at once. */
void job_send_event(const struct job *job, struct json_object *event);
/* Sends the event {"phase", "done", "total"}, ten times a second at the most. `total` is 0 when unknown. */
void job_report_progress(struct job *job, const char *phase, int64_t done, int64_t total);
