/* What every verb has: the global options, a connection made on first use, and the way to fail. */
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
    /* argv[0] is the verb's name. Returns the exit code. */
    int (*main)(struct cli *cli, char **argv);
};

struct cli {
    const struct verb *verb; /* NULL until it is known */
    const char *socket_path;
    const char *directory; /* -C and -w, if they came before the verb */
    const char *workspace;
    bool json;
    struct sbx *sbx;  /* NULL until cli_connect() */
    struct error err; /* the latest failure */
    int exit_code;    /* set when cli_parse_options() says to stop */
};

/* These two return a negative errno and fill cli->err. */
int cli_connect(struct cli *cli);
/* Connects if need be, and takes ownership of `params`. `params` and `ret` may be NULL. */
int cli_call(struct cli *cli, const char *method, struct json_object *params, struct json_object **ret);
/* Follows next_cursor until `limit` items (0: all) of the list `key` have come, and gives the first page with all of
 * them in it. Takes ownership of `params`. */
int cli_call_paged(struct cli *cli, const char *method, struct json_object *params, const char *key, size_t limit,
                   struct json_object **ret);

/* The `data` of the error that the last call ended with, or NULL. */
struct json_object *cli_error_data(const struct cli *cli);

/* Each prints its complaint and returns the exit code. cli_fail() reports cli->err. */
int cli_fail(struct cli *cli);
int cli_usage(struct cli *cli, const char *format, ...) PRINTF_LIKE(2, 3);

/* Under --json, prints the result and returns true. */
bool cli_print_json(const struct cli *cli, struct json_object *result);
