/* Everything that init needs to build one sandbox and start one command. The server fills a plan and encodes it; the
 * launcher and init each decode a copy, and trust no part of it. */
#pragma once

#include "protocol/policy/policy.h"
#include "protocol/wire/attributes.h"
#include "protocol/wire/credentials.h"
#include "protocol/wire/staging.h"
#include "protocol/wire/view.h"

/* Stands in a prebuilt sandbox's environment for a value that comes with the command. */
#define VALUE_WITHHELD "\033withheld"

/* How many parts the pids of a namespace are divided into; see backends/confine/pid_range.h. */
#define PID_RANGES 257

enum plan_kind {
    PLAN_COMMAND,   /* exec `argv` */
    PLAN_SCRIPT,    /* argv[0] is a script for bash, else sh, whichever the sandbox has */
    PLAN_SHELL,     /* a persistent shell: after CONTROL_GO, init takes CONTROL_SHELL_EXEC */
    PLAN_FILE_CALL, /* the confined child runs file_call_main() instead of exec */
    PLAN_ESCALATED, /* exec `argv` as the caller in `cwd` on the host: no view, no limits, and `env` as it is */
};

struct plan {
    enum plan_kind kind;
    enum backend_id backend;
    struct credentials credentials;
    char *run_id;
    bool is_traced;   /* init looks at every path that the command uses, not only at those that it writes */
    bool is_prebuilt; /* built before its run is known: CONTROL_GO brings what late_command_encode() takes */

    struct strv argv;
    struct strv env;  /* filtered already; the backend adds HOME, TMPDIR, TMP, TEMP, PWD and the proxy variables */
    char *cwd;        /* NULL, relative to the source, or absolute as the command sees it */
    char *home;       /* the caller's home on the host, or NULL */
    int64_t tty_rows; /* 0 without a terminal */
    int64_t tty_cols;
    bool has_job_control; /* see daemon/init/job_control.h */
    bool has_no_input;    /* stdin is /dev/null: given an empty pipe, ripgrep would search that */
    struct attributes attributes;

    char *store;           /* the absolute path of the caller's store; NULL when that is the memory store */
    struct buffer staging; /* see staging_decode() */
    struct view view;      /* empty for a backend that confines nothing */
    struct strv secret;    /* absolute; the evidence says whether these, the daemon's own paths, can be reached */
    bool joins;            /* the workspace's session is live: share its mounts instead of making them */
    bool reuses_trees;     /* it begins a session around a kept mount, whose masks are those of `staging` */

    bool shares_processes; /* other runs can signal init, and what the command leaves in the background lives on */
    int64_t pid_range;     /* 1 to PID_RANGES; with 0, pids begin at 2 */

    /* From the policy. */
    enum network_mode network;
    bool publishes; /* ports will be forwarded into the sandbox */
    bool nested;
    bool ssh_agent;
    struct resource_limits limits;
    char *container_image;
};

/* Whether any limit is set that takes a cgroup, or rlimits and sampling. */
static inline bool limits_bound_processes(const struct resource_limits *limits)
{
    return limits->memory_bytes || limits->processes || limits->cpu_ms;
}

void plan_encode(const struct plan *plan, struct buffer *out);
int plan_decode(struct record *record, struct plan *out, struct error *err);
void plan_free(struct plan *plan);

/* What CONTROL_GO brings a prebuilt sandbox. `env` is the whole environment, with all its values. */
void late_command_encode(enum plan_kind kind, const struct strv *argv, const struct strv *env,
                         const struct attributes *attributes, struct buffer *out);
int late_command_decode(struct record *record, struct plan *plan, struct strv *out_env);
