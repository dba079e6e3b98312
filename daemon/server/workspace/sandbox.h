/* One init and the processes beneath it, as the server sees them (protocol/wire/control.h). A sandbox holds one
 * command, one persistent shell or one file call. Only one task at a time may read its events. */
#pragma once

#include "daemon/server/workspace/workspace.h"
#include "protocol/wire/attributes.h"
#include "protocol/wire/control.h"

/* What a sandbox is doing, for the workspace's history: see struct run_label. Zero-initialised is no step. */
struct doing {
    char run[ID_BYTES];
    char command[LIMIT_LABEL_BYTES];
    bool is_one_shot;
};

/* Cuts a command that is too long short. */
void doing_set_command(struct doing *doing, const char *command);
struct run_label doing_label(const struct doing *doing);

/* All borrowed. */
struct sandbox_spec {
    enum plan_kind kind;
    const char *id;            /* of the run or the shell */
    const struct doing *doing; /* may be NULL */
    const struct policy *policy;
    const struct strv *argv;
    const struct strv *inherit_env; /* NULL or empty: the workspace's */
    const struct strv *env;         /* may be NULL */
    const char *cwd;                /* absolute for an escalated run */
    int64_t tty_rows;
    int64_t tty_cols;
    bool has_job_control;
    struct attributes attributes;
    int stdio[3];
    bool has_no_input; /* nothing will ever arrive on stdio[0] */
    bool is_traced;
    /* Both or neither. They make it a prebuilt sandbox, and stand in for a command and the two environments. */
    const struct strv *prebuilt_env;
    const struct strv *prebuilt_view_variables;
};

struct sandbox {
    struct link link; /* in the session; an escalated run has none */
    struct link workspace_link;
    struct workspace *workspace;
    enum plan_kind kind;
    char id[ID_BYTES];    /* of its run or its shell */
    char label[ID_BYTES]; /* how a `busy` error names it; its owner may change that */
    struct doing doing;   /* from the beginning of a command to its end */
    int control_fd;
    int pid_fd;

    bool shares_processes;
    int64_t pid_range;      /* this and the next: see pids.h */
    struct anchor *anchor;  /* may be NULL */
    bool is_stopping;       /* the workspace is being stopped: its owner is to close it */
    struct task *attendant; /* its owner once its run has ended; see run/background.h */

    struct policy policy;    /* that holds for a member of a session now; see run/live_policy.h */
    const char *tighter_key; /* when it is stopping for a new policy: the key that it cannot be put under */

    bool is_prebuilt;
    struct ready ready; /* what has not been taken out of it */

    char *audit;                  /* JSON */
    struct json_object *warnings; /* arrays that fill while it lives, until a scan hands them on */
    struct json_object *denials;
    struct refusals refusals;         /* of the command that has just ended, until a scan has them judged */
    int64_t cursor;                   /* where the change set of its current command begins; 0 before the first */
    struct job_reply found;           /* by the worker: the masks and the view that it was built with */
    struct view_request view_request; /* with `home`, gives the view again; it knows the one that is in force */
    char *home;
    bool closes_sockets; /* even those that the host binds later, and that the view therefore does not hide */

    bool exited;
    bool has_outcome; /* without one, `failure` says why */
    bool failed;      /* init reported that it could not start the command */
    struct outcome outcome;
    struct error failure;
    struct fd_list handle; /* of the session that it was the last to leave */
    bool handle_is_last;   /* closing it unmounts, which takes too long for the loop */

    /* Set by the owner of a sandbox that can be spared. When the session must end, `claim` says whether nothing would
     * be lost with this one, and if so keeps it that way until `release`, which calls sandbox_close_locked() if `end`
     * is set. Both are called with the workspace's lock held. They may wait, but not for that lock. */
    bool (*claim)(void *owner);
    void (*release)(void *owner, bool end);
    bool claimed;
    void *owner;
};

/* Builds a sandbox, measures it against the policy, and leaves it waiting for CONTROL_GO. Takes the workspace's lock
 * meanwhile, but no place (admission.h). An interrupt of the task gives up. */
int sandbox_open(const struct caller *caller, struct workspace *workspace, const struct sandbox_spec *spec,
                 struct sandbox **ret, struct error *err);

/* A prebuilt sandbox keeps its workspace's lock from sandbox_open() until it is assigned or abandoned. This begins its
 * run, and says whether a sandbox that was built now, for a request that names `source`, would be the same. */
bool sandbox_confirm(struct sandbox *sandbox, const char *source, const struct policy *policy);
/* Makes it an ordinary sandbox for `spec`, whose streams it ignores, and gives the payload of CONTROL_GO. After a
 * failure it has been abandoned. */
int sandbox_assign(struct sandbox *sandbox, const struct sandbox_spec *spec, struct buffer *out_go, struct error *err);
/* Frees a prebuilt sandbox. Does not wait. */
void sandbox_abandon(struct sandbox *sandbox);

/* Never waits: ERROR_BUSY when init is not reading. */
int sandbox_send(struct sandbox *sandbox, uint32_t type, const struct buffer *payload, const struct fd_list *fds,
                 struct error *err);
/* Waits once. Returns true with a message that is for the owner; the end of the sandbox sets `exited` instead. */
bool sandbox_next_event(struct sandbox *sandbox, int64_t deadline, struct message *ret);
/* Drops its events until it has ended (true), for this long. */
bool sandbox_await_exit(struct sandbox *sandbox, int64_t patience_ms);
/* The last resort, for an init that does not answer CONTROL_STOP. */
void sandbox_kill(struct sandbox *sandbox);

/* A scan is the result of JOB_RUN_END ({changes, summary, ...}), always with `summary`, and with the sandbox's
 * own `warnings` and `denials` added. When the layer could not be read, a warning says so. */

/* Around each command of a sandbox that holds many; both take the lock. The first shows the sandbox what the host has
 * changed, and sets `ret_stale` if it has to be replaced because other paths are masked or hidden now. */
int sandbox_begin_command(struct sandbox *sandbox, const struct doing *doing, const struct policy *policy,
                          bool *ret_stale, struct error *err);
struct json_object *sandbox_end_command(struct sandbox *sandbox);

/* Ends whatever is alive, frees the sandbox and returns the final scan. Unmounting goes on in the background. */
struct json_object *sandbox_close(struct sandbox *sandbox);
struct json_object *sandbox_close_locked(struct sandbox *sandbox);

/* The audit of a command that was refused before it had a sandbox. */
char *audit_new_empty(const struct workspace *workspace, const struct policy *policy);
