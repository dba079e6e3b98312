/* What every verb has: the options that verbs share, a connection made on first use, and the way to fail.
 *
 * A failure ends the program where it is found: a function that takes the `cli` and returns no errno reports the error
 * and exits. So code that has the terminal, or that must go on, uses the calls that return one. */
#pragma once

#include "client/lib/sbx.h"
#include "protocol/json.h"

enum {
    EXIT_USAGE = 2,
    EXIT_CONFLICT = 3,
    /* Of the verbs that run a command. */
    EXIT_TIMED_OUT = 124,
    EXIT_SANDBOX = 125,
    EXIT_REFUSED = 126,
    EXIT_SIGNAL_BASE = 128,
};

struct cli;

struct verb {
    const char *name;
    const char *usage;   /* what follows the name */
    const char *summary; /* one line */
    const char *details; /* for --help; may be NULL */
    bool runs_command;   /* options end at the first operand, and failures exit with 125 or 126 */
    /* argv[0] is the verb's name. */
    void (*main)(struct cli *cli, char **argv);
};

/* The options that change a policy: see amend.h. */
struct amendments {
    const char *image;
    struct strv require;
    struct strv read;
    struct strv write;
    struct strv devices;
    struct strv publish;
    struct strv unmask;
    struct strv unprotect;
    struct strv commands;
    struct strv limits;
    bool nested;
    bool ssh_agent;
    bool any_command;
};

/* What a verb acts on: see target.h. */
struct target {
    /* The options; NULL where not given. The first two may also come before the verb. */
    const char *directory;
    const char *workspace; /* a name or an id */
    const char *mode;
    const char *backend;
    const char *policy;
    const char *branch;
    struct amendments amendments;
    bool shared_processes;
    bool resets_policy; /* the options amend the default policy, whichever the workspace has */

    /* From target_locate(). */
    char *source;       /* canonical */
    char *subdirectory; /* where the user stands, relative to the source; empty at its top */
    /* From target_open() and its kin: the workspace as the daemon describes it. */
    struct json_object *info;
};

struct cli {
    const struct verb *verb; /* NULL until it is known */
    const char *socket_path;
    bool json;
    bool avoids_pager;
    struct strv operands;
    struct strv exclude;
    bool drops_ignored;
    struct strv env;
    struct strv allow_net;
    struct target target;
    struct sbx *sbx;            /* NULL until the first request */
    struct error err;           /* the latest failure */
    struct json_object *result; /* from cli_conclude() */
    int exit_code;              /* for when the verb returns */
};

/* A request connects if need be, and takes ownership of `params`, which may be NULL. These two give the result. */
struct json_object *cli_call(struct cli *cli, const char *method, struct json_object *params);
/* Follows next_cursor until `limit` items (0: all) of the list `key` have come, and gives the first page with all of
 * them in it. */
struct json_object *cli_call_paged(struct cli *cli, const char *method, struct json_object *params, const char *key,
                                   size_t limit);
/* These return a negative errno and fill cli->err. */
int cli_try(struct cli *cli, const char *method, struct json_object *params, struct json_object **ret);
int cli_try_paged(struct cli *cli, const char *method, struct json_object *params, const char *key, size_t limit,
                  struct json_object **ret);
/* Returns the request's id, and does not wait. */
int64_t cli_send(struct cli *cli, const char *method, struct json_object *params);
/* Returns 1, or 0 if no message has come. An error reply also fills cli->err. */
int cli_receive(struct cli *cli, struct sbx_message *ret);

/* Prints cli->err, and returns the exit code that suits it. */
int cli_report(struct cli *cli);
/* Each complains and exits: of cli->err; of a new error, whose `hint` may be NULL; of the command line. */
_Noreturn void cli_fail(struct cli *cli);
_Noreturn void cli_refuse(struct cli *cli, enum error_kind kind, const char *hint, const char *format, ...)
    PRINTF_LIKE(4, 5);
_Noreturn void cli_usage(struct cli *cli, const char *format, ...) PRINTF_LIKE(2, 3);
/* Flushes the output and frees `cli`. Returns the code to exit with. */
int cli_finish(struct cli *cli, int exit_code);

/* Takes ownership of the verb's result. Under --json, prints it and exits with cli->exit_code. Otherwise returns it,
 * for the verb to put into words. */
struct json_object *cli_conclude(struct cli *cli, struct json_object *result);
