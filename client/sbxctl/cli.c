#include "client/sbxctl/cli.h"

#include <stdarg.h>

#include "client/lib/errors.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/progress.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"
#include "protocol/rpc.h"

#define PARAMS_PREFIX "params."

static void on_message(struct sbx *sbx, const struct sbx_message *message, void *context)
{
    (void)sbx;
    (void)context;
    progress_update(message);
}

int cli_connect(struct cli *cli)
{
    if (cli->sbx)
        return 0;
    struct sbx_error error;
    int r = sbx_connect(cli->socket_path, 0, &cli->sbx, &error);
    if (r < 0)
        return error_import(&error, r, &cli->err);
    sbx_set_handler(cli->sbx, on_message, NULL);
    return 0;
}

int cli_call(struct cli *cli, const char *method, struct json_object *params, struct json_object **ret)
{
    cleanup_json struct json_object *owned = params;
    int r = cli_connect(cli);
    if (r < 0)
        return r;
    struct sbx_error error;
    r = sbx_call(cli->sbx, method, owned, ret, &error);
    progress_finish();
    return r < 0 ? error_import(&error, r, &cli->err) : 0;
}

int cli_call_paged(struct cli *cli, const char *method, struct json_object *params, const char *key, size_t limit,
                   struct json_object **ret)
{
    cleanup_json struct json_object *owned = params;
    cleanup_json struct json_object *whole = NULL;
    size_t count = 0;
    do {
        json_set_int(owned, "limit", limit > 0 ? (int64_t)MIN(limit - count, LIMIT_PAGE_ITEMS) : LIMIT_PAGE_ITEMS);
        cleanup_json struct json_object *page = NULL;
        int r = cli_call(cli, method, json_object_get(owned), &page);
        if (r < 0)
            return r;
        if (whole)
            json_extend(json_get(whole, key), json_get(page, key));
        else
            whole = json_object_get(page);
        count = json_length(json_get(whole, key));
        json_set(owned, "cursor", json_object_get(json_get(page, "next_cursor")));
        json_set(whole, "next_cursor", json_object_get(json_get(page, "next_cursor")));
    } while (json_get(owned, "cursor") && (limit == 0 || count < limit));
    *ret = TAKE_PTR(whole);
    return 0;
}

struct json_object *cli_error_data(const struct cli *cli)
{
    return cli->sbx ? sbx_error_data(cli->sbx) : NULL;
}

static bool runs_command(const struct cli *cli)
{
    return cli->verb && cli->verb->runs_command;
}

int cli_fail(struct cli *cli)
{
    if (cli->json) {
        cleanup_json struct json_object *reply = json_new_object();
        json_set(reply, "error", rpc_error_new(&cli->err, cli_error_data(cli)));
        print_json(reply);
    }
    /* The daemon judges most values, and calls them params: here they were options. */
    if (cli->err.kind == ERROR_INVALID_PARAMS && string_starts_with(cli->err.message, PARAMS_PREFIX))
        return cli_usage(cli, "%s", cli->err.message + strlen(PARAMS_PREFIX));
    print_error(&cli->err, cli_error_data(cli));

    if (runs_command(cli))
        return cli->err.kind == ERROR_POLICY_DENIED ? EXIT_REFUSED : EXIT_SANDBOX;
    return cli->err.kind == ERROR_CONFLICT ? EXIT_CONFLICT : EXIT_FAILURE;
}

int cli_usage(struct cli *cli, const char *format, ...)
{
    char message[sizeof(cli->err.message)];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);

    error_format_kind(&cli->err, ERROR_INVALID_PARAMS, "%s", message);
    error_hint(&cli->err, "see 'sbxctl %s%s--help'", cli->verb ? cli->verb->name : "", cli->verb ? " " : "");
    print_error(&cli->err, NULL);
    /* `run` must not exit with 2 for a usage error, which would look like the command's own exit code. */
    return runs_command(cli) ? EXIT_SANDBOX : EXIT_USAGE;
}

bool cli_print_json(const struct cli *cli, struct json_object *result)
{
    if (cli->json)
        print_json(result);
    return cli->json;
}
