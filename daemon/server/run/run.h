/* One command in a workspace. A task of its own supervises it from start to stored record; requests only watch it,
 * so it can outlive them. A driver says what kind of sandbox the command gets. */
#pragma once

#include "daemon/server/run/output.h"
#include "daemon/server/workspace/sandbox.h"

/* A run only moves forward, and may skip states. */
enum run_state {
    RUN_STARTING,  /* nobody can name it yet */
    RUN_ANNOUNCED, /* it has a record, but its input and output do not flow yet */
    RUN_RUNNING,
    RUN_SCANNING, /* its processes are gone, and its changes and its size are being read */
    RUN_STORING,  /* its status is final; `on_exit` is being carried out, and its record saved */
    RUN_ENDED,
};

/* How it ended. */
enum run_status {
    STATUS_RUNNING,
    STATUS_EXITED,
    STATUS_SIGNALED,
    STATUS_TIMED_OUT,
    STATUS_CANCELLED,
    STATUS_LIMIT_EXCEEDED,
    STATUS_LOST,
};

enum on_exit {
    ON_EXIT_KEEP,
    ON_EXIT_DISCARD,
    ON_EXIT_APPLY,
};

/* The public names, indexed by the enums; each list ends with NULL. */
extern const char *const run_status_names[];
extern const char *const on_exit_names[];
extern const char *const stream_names[];

/* What was asked for. All owned. */
struct run_spec {
    struct strv argv; /* empty when `command` is for a shell */
    char *command;    /* NULL when the client gave `argv` */
    char *cwd;
    struct strv inherit_env;
    struct strv env;
    struct json_object *policy; /* the request's own, whatever others set meanwhile; NULL: the workspace's */
    struct strv allow_net;
    struct buffer input;
    bool open_stdin;
    int64_t tty_rows;
    int64_t tty_cols;
    bool has_job_control;
    struct attributes attributes;
    int64_t timeout_ms;
    int64_t max_output_bytes;
    struct json_object *metadata;
    struct json_object *escalation; /* for the audit; with it, run_command_driver runs the command unconfined */
    enum on_exit on_exit;
    bool allow_sensitive;
    bool is_traced;      /* its denials name every masked and hidden path that it looks for */
    bool is_replay;      /* see replay.h */
    bool owns_workspace; /* made for this run alone, and removed when nothing is left in it */
    bool holds_place;    /* the run gives it back (admission.h) */
    int64_t requested_us;
    struct prebuilt_key *prebuilt_key; /* see prebuilt.h; may be NULL */
    struct prebuilt *prebuilt;         /* that waits in its workspace; may be NULL */
};

void run_spec_free(struct run_spec *spec);

struct run;

/* Called on the run's task. */
struct run_driver {
    /* Gets a sandbox, calls run_announce() and sets the command going on `stdio`, which it only borrows; or calls
     * run_refuse(). `finish` follows exactly when run_announce() was called, even if this then fails. */
    int (*start)(struct run *run, const int stdio[3], struct error *err);
    /* What a timeout or a cancel sends to init. */
    uint32_t stop_message;
    /* May be NULL. Returns true, with `run->outcome` set, when the message ends the command but not the sandbox. */
    bool (*on_event)(struct run *run, const struct message *message);
    /* Lets go of `run->sandbox` and returns the scan (sandbox.h). It may add to `run->record`. */
    struct json_object *(*finish)(struct run *run);
};

/* One sandbox for the one command. */
extern const struct run_driver run_command_driver;

/* Hears of a run as it happens. Never waits; any member may be NULL. */
struct run_observer {
    void (*started)(void *context, const struct run *run);
    void (*output)(void *context, const struct run *run, int stream, const char *data, size_t size);
    /* While this is true no more output is read; run_resume_output() says that it may have changed. */
    bool (*is_congested)(void *context);
    const struct caller *caller; /* hears of its progress */
    void *context;
    void (*suspended)(void *context, const struct run *run);
};

struct run_stream {
    struct run *run;
    int fd;
    struct watch *watch;
    bool has_large_pipe;
    int rest_fd; /* a timer, once the stream has become a flood */
    struct watch *rest_watch;
    struct output output;
};

struct run_input {
    int fd;
    struct watch *watch;
    struct buffer queue;
    size_t sent;
    bool ends_after_queue;
    bool line_is_open; /* on a terminal, where the end of input then takes two Ctrl-D */
};

struct run {
    struct link link;
    int64_t references;
    char id[ID_BYTES];
    struct credentials credentials;
    struct workspace *workspace; /* NULL in a run that was loaded from the database */
    struct run_spec spec;
    struct policy policy;
    const struct run_driver *driver;
    void *driver_context;

    enum run_state state;
    struct condition changed; /* its state, its output, or the progress of its input */
    struct task *task;
    struct sandbox *sandbox;
    struct run_observer observer;
    const void *client; /* whose going away cancels it; NULL when detached */

    struct error failure; /* unless its code is 0, the run has this in place of a result */
    struct json_object *failure_details;
    enum run_status status; /* before the end: STATUS_RUNNING, or why it is being stopped */
    struct outcome outcome;
    int64_t started_ms;
    bool found_store_full; /* its workspace's store in memory, when it began */
    int64_t changed_paths;

    struct json_object *record; /* the run as the protocol shows it, but for output and the two below */
    char *audit;                /* JSON */
    char *recipe;               /* see replay.h; may be NULL */
    struct json_object *changes;
    struct chain_link chain;
    struct run_stream streams[2];
    struct fd_list unread_streams; /* those that still had writers when the command ended, for `finish` */
    struct run_input input;
    size_t charged_bytes;      /* for its streams */
    size_t charged_spec_bytes; /* until it has started */
    bool has_unsaved_output;
};

/* Takes the content of `spec`. The run begins when the calling task next waits. */
struct run *run_start(const struct caller *caller, struct workspace *workspace, struct run_spec *spec,
                      const struct run_driver *driver, void *driver_context);
struct run *run_ref(struct run *run);
void run_release(struct run **pointer);
#define cleanup_run CLEANUP(run_release)

static inline bool run_is_live(const struct run *run)
{
    return run->state == RUN_ANNOUNCED || run->state == RUN_RUNNING;
}

/* For drivers. The run's caller, for calls made on its behalf. */
struct caller run_caller(struct run *run);
/* From here on the run exists for its user and in the database. `run->policy` is set by then. */
void run_announce(struct run *run, struct sandbox *sandbox);
struct doing run_doing(const struct run *run);
/* Ends the run unstarted: exit code 126, `reason` on stderr, and a denial of kind `command`. */
void run_refuse(struct run *run, const char *target, const char *reason, const char *allow);
/* Returns true after calling run_refuse(), if the policy's lists do not allow the command. */
bool run_refuse_unless_allowed(struct run *run);

/* Asks for the end of its processes, and does not wait. The first reason stands. */
void run_stop(struct run *run, enum run_status why);
/* Waits for RUN_ENDED (true), the deadline or an interrupt of the task. */
bool run_await_end(struct run *run, int64_t deadline);
void runs_cancel_of_client(const void *client);
/* The run whose command is in this sandbox, or NULL. */
struct run *run_in(const struct sandbox *member);

/* run_streams.c. Waits until the command has been handed the data, or can no longer read it. */
int run_write_input(struct run *run, const struct buffer *data, bool eof, struct error *err);
void run_resume_output(struct run *run);

/* run_record.c. A new reference to the run, live or stored; waits only for a stored one. */
int run_find(const char *id, struct run **ret, struct error *err);
/* Where a reader has got to in each stream. */
struct run_cursor {
    int64_t offsets[2];
};
int run_cursor_parse(const char *text, struct run_cursor *ret, struct error *err);
/* Fills `out` with the run and its output from `from` on; with a NULL `from`, with no output. */
void run_describe(const struct run *run, const struct run_cursor *from, struct json_object *out);
/* A stored run as run.list shows it. */
struct json_object *run_row_describe(const struct run_row *row);
/* Closes a run that an earlier server left unfinished. `scan` may be NULL. */
int run_close_lost(const char *id, struct json_object *scan, struct error *err);
