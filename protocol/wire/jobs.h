/* The jobs that the server gives to a worker, and their replies. A worker is one process for one set of credentials,
 * with a thread for each job, so that a slow job delays no other.
 *
 * On the worker's socket the server sends JOB_REQUEST, with the descriptors of enum job_fd. On the job's own socket the
 * worker sends any number of events, then one JOB_REPLY or JOB_ERROR. The server asks a job to stop by shutting that
 * socket down for writing. When the worker's socket ends, the worker exits at once: every job survives being killed.
 *
 * What only passes between a client and the worker stays public JSON: `params` in a request, `result` in a reply.
 *
 * A new job needs its kind and members here, its traits and arguments in jobs.c, and a row in daemon/worker/main.c. */
#pragma once

#include "protocol/wire/message.h"
#include "protocol/wire/refusal.h"
#include "protocol/wire/staging.h"
#include "protocol/wire/view.h"

#define WORKER_SOCKET_FD 3

enum job_message {
    JOB_REQUEST = 1,
    JOB_REPLY,
    JOB_ERROR,          /* the `error` member of a JSON-RPC reply */
    JOB_EVENT_PROGRESS, /* the params of the public notification */
    JOB_EVENT_DENIAL,   /* an item of a run's `denials`, with `guest`: the id of the sandbox, if it is known */
    JOB_EVENT_READY,    /* a job that lasts has started to serve */
    JOB_EVENT_WRITTEN,  /* a keeper has changed the layers, which are yet to be synced */
    JOB_EVENT_RELEASED, /* the job needs the workspace no longer */
    /* To JOB_NET_SERVE, on its first extra descriptor: a policy's text. The answer is empty, or holds an error. */
    JOB_CHANGE_POLICY,
    JOB_ADD_GUEST, /* the same way, with no answer: a struct guest_request */
};

enum job_fd {
    JOB_FD_SOCKET,
    JOB_FD_STORE,   /* the store that holds the workspace: layers/UID, open/UID or a memory store */
    JOB_FD_DURABLE, /* always layers/UID: journals, undo data, locks */
    JOB_FD_EXTRA,   /* from here on, whatever the job takes */
};

enum job_kind {
    JOB_SOURCE_INSPECT,
    JOB_STAGE_CREATE,
    JOB_STAGE_FORK,
    JOB_STAGE_DESTROY,
    JOB_STAGE_TIDY,
    JOB_STAGE_SYNC,
    JOB_STAGE_USAGE,
    JOB_STAGE_STATUS,
    JOB_STAGE_KEEP,
    JOB_RUN_BEGIN,
    JOB_RUN_CONFIRM,
    JOB_RUN_END,
    JOB_STORE_USAGE,
    JOB_STORE_RECOVER,
    JOB_STORE_GC,
    JOB_STORE_TRIM,
    JOB_STORE_FIND_REVERSAL, /* which workspace an undo or a redo of the source means */
    JOB_NET_SERVE,
    JOB_JUDGE_REFUSALS, /* its result has `denials` */
    /* Each of the rest carries out the public method of its name. */
    JOB_CHANGES,
    JOB_DIFF,
    JOB_EXPORT,
    JOB_APPLY,
    JOB_DISCARD,
    JOB_UNDO,
    JOB_REDO,
    JOB_CHECKPOINT,
    JOB_ROLLBACK,
    JOB_HISTORY,
    JOB_REVERT,
    JOB_RESOLVE,
    JOB_CHECK_PATH,
    JOB_MASKS,
    JOB_KIND_COUNT,
};

struct job_traits {
    bool can_be_repeated;   /* after its worker has died */
    bool lasts;             /* as long as a session or a mount */
    bool reports_full_disk; /* so no room is made for it in a memory store */
};

extern const struct job_traits job_traits[JOB_KIND_COUNT];

/* Where a run begins. Each implies the ones before it. */
enum run_start {
    RUN_JOINS,
    RUN_IS_ALONE, /* no process of an earlier command is alive */
    RUN_LEADS,    /* it is the first of a session, and mounts the home */
    RUN_MOUNTS,   /* and the trees too */
};

#define LIMIT_LABEL_BYTES 1024

/* How a run or a file call is named in the workspace's history. */
struct run_label {
    const char *run;     /* NULL for a file call */
    const char *command; /* NULL for what is no step: a read, or a shell that only waits */
    bool is_one_shot;    /* its workspace is likely to go with it */
};

/* One sandbox of a session, for the job that serves the session's network. */
struct guest_request {
    char *id;
    bool has_proxy;       /* its network is an allow-list */
    struct strv allow;    /* the hosts on that list */
    struct strv upstream; /* the caller's proxy variables, as NAME=VALUE */
    bool has_door;        /* this and the next: whether that descriptor comes along */
    char *agent_path;     /* the caller's ssh agent, or NULL */
};

void pass_guest_request(struct pass pass, struct guest_request *request);

/* A member for each kind that takes arguments. */
union job_arguments {
    struct {
        const char *branch; /* may be NULL */
        int64_t timeout_ms; /* 0: the mode's default */
    } create;
    struct {
        const char *into;       /* the new workspace's id */
        const char *checkpoint; /* NULL: the present */
        bool keeps_home;
        bool is_before; /* `checkpoint` is a run: see rewind_fork() */
    } fork;
    struct {
        const char *from; /* the ids of the workspaces that `from` and `to` may name; each may be NULL */
        const char *to;
    } points; /* JOB_DIFF, JOB_EXPORT */
    struct {
        bool leaves_directories; /* for another workspace to use: see backends/stage/leftovers.h */
    } destroy;
    struct {
        bool is_exact; /* it waits a moment for the keeper, whose latest copies would count as the workspace's own */
    } usage;
    struct {
        bool is_late; /* commands have run in the mount already */
    } keep;           /* the extra descriptor leads to the mount's helper */
    struct {
        enum run_start start;
        int64_t abandoned; /* in a sandbox that exists, the cursor of its last beginning; else 0 */
        struct view_request view;
        struct run_label label;
    } begin;
    struct {
        const char *source; /* as the client named it */
        struct view_request view;
    } confirm;
    struct {
        int64_t cursor; /* 0: the oldest run that has not ended */
        bool is_last;   /* no process of the workspace is left */
        struct run_label label;
    } end;
    struct {
        struct strv keep; /* the workspaces that the server knows */
        int64_t min_age_ms;
        int64_t undo_ms;
    } gc;
    struct {
        bool is_redo;
    } reversal;
    struct {
        bool has_proxy; /* this and the next two: whether that descriptor follows the one for JOB_CHANGE_POLICY */
        bool has_dial;
        bool has_resolver;
        struct guest_request first; /* its descriptors come last */
    } net;
    struct refusals refusals;
    struct {
        struct view_request view;
    } check_path;
};

struct job_workspace {
    const char *id;     /* NULL for a job that has no workspace */
    const char *source; /* canonical, except in JOB_SOURCE_INSPECT */
    enum stage_mode mode;
    const char *store_path; /* absolute where the caller can reach the store by path, else NULL */
    bool is_live;           /* its layers are mounted, or commands may be writing them */
};

/* Borrowed by the encoder. After decoding it owns its members, until job_request_free(). */
struct job_request {
    enum job_kind kind;
    struct job_workspace workspace;
    const char *home; /* may be NULL */
    const char *state_dir;
    const char *policy; /* JSON */
    const char *params; /* JSON */
    union job_arguments arguments;
};

/* Owns its members. Zero-initialised is empty. */
struct job_reply {
    struct buffer result; /* one JSON object on one line */
    struct strv warnings; /* for the server to keep, where there is no result to hold them */
    bool is_empty;        /* the job has found that the workspace holds no change and no checkpoint */
    int64_t bytes;        /* JOB_STAGE_USAGE, JOB_STORE_USAGE */
    char *workspace;      /* JOB_STORE_FIND_REVERSAL */
    struct {
        char *path;             /* canonical */
        char *overlay_obstacle; /* NULL where an overlay will work */
    } source;
    struct {
        int64_t cursor;        /* names the run for JOB_RUN_END; never 0 */
        struct buffer staging; /* staging.h, for init; only for a sandbox that is still to be built */
        struct view view;      /* empty if it has the fingerprint that the request knows */
        char *masks_hash;
        char *masked_paths_hash; /* leaves out what a keeper can bring up to date under a live sandbox */
    } run;
    struct {
        int64_t layers;
        int64_t undo_records;
        struct strv orphans; /* unknown workspaces that hold changes, and so stay */
    } collected;
};

/* The decoders fill a zeroed structure, which needs freeing even after their -EBADMSG. */
void job_request_encode(const struct job_request *request, struct buffer *out);
int job_request_decode(const struct message *message, struct job_request *out);
void job_request_free(struct job_request *request);

void job_reply_encode(const struct job_reply *reply, struct buffer *out);
int job_reply_decode(const struct message *message, struct job_reply *out);
void job_reply_free(struct job_reply *reply);
#define cleanup_job_reply CLEANUP(job_reply_free)
