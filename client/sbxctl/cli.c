#include "client/sbxctl/cli.h"

#include <stdarg.h>

#include "client/sbxctl/amend.h"
#include "client/sbxctl/pager.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/progress.h"
#include "protocol/base/alloc.h"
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

static int error_import(const struct sbx_error *error, int code, struct error *ret)
{
    error_format_kind(ret, error_kind_from_name(error->kind), "%s", error->message);
    error_hint(ret, "%s", error->hint);
    return error_negative(code);
}

static int connect_once(struct cli *cli)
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

int cli_try(struct cli *cli, const char *method, struct json_object *params, struct json_object **ret)
{
    cleanup_json struct json_object *owned = params;
    int r = connect_once(cli);
    if (r < 0)
        return r;
    struct sbx_error error;
    r = sbx_call(cli->sbx, method, owned, ret, &error);
    progress_finish();
    return r < 0 ? error_import(&error, r, &cli->err) : 0;
}

int cli_try_paged(struct cli *cli, const char *method, struct json_object *params, const char *key, size_t limit,
                  struct json_object **ret)
{
    cleanup_json struct json_object *owned = params;
    cleanup_json struct json_object *whole = NULL;
    size_t count = 0;
    do {
        json_set_int(owned, "limit", limit > 0 ? (int64_t)MIN(limit - count, LIMIT_PAGE_ITEMS) : LIMIT_PAGE_ITEMS);
        cleanup_json struct json_object *page = NULL;
        int r = cli_try(cli, method, json_object_get(owned), &page);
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

struct json_object *cli_call(struct cli *cli, const char *method, struct json_object *params)
{
    struct json_object *result = NULL;
    if (cli_try(cli, method, params, &result) < 0)
        cli_fail(cli);
    return result;
}

struct json_object *cli_call_paged(struct cli *cli, const char *method, struct json_object *params, const char *key,
                                   size_t limit)
{
    struct json_object *result = NULL;
    if (cli_try_paged(cli, method, params, key, limit, &result) < 0)
        cli_fail(cli);
    return result;
}

int64_t cli_send(struct cli *cli, const char *method, struct json_object *params)
{
    cleanup_json struct json_object *owned = params;
    int r = connect_once(cli);
    if (r < 0)
        return r;
    struct sbx_error error;
    int64_t id = sbx_send(cli->sbx, method, owned, &error);
    return id < 0 ? error_import(&error, (int)id, &cli->err) : id;
}

int cli_receive(struct cli *cli, struct sbx_message *ret)
{
    struct sbx_error error;
    int r = sbx_receive(cli->sbx, 0, ret, &error);
    if (r < 0 || (r > 0 && ret->type == SBX_ERROR))
        error_import(&error, r, &cli->err);
    return r;
}

static bool runs_command(const struct cli *cli)
{
    return cli->verb && cli->verb->runs_command;
}

static int report_usage(struct cli *cli, const char *message)
{
    error_format_kind(&cli->err, ERROR_INVALID_PARAMS, "%s", message);
    error_hint(&cli->err, "see 'sbxctl %s%s--help'", cli->verb ? cli->verb->name : "", cli->verb ? " " : "");
    print_error(&cli->err, NULL);
    /* `run` must not exit with 2 for a usage error, which would look like the command's own exit code. */
    return runs_command(cli) ? EXIT_SANDBOX : EXIT_USAGE;
}

int cli_report(struct cli *cli)
{
    pager_finish();
    struct json_object *data = cli->sbx ? sbx_error_data(cli->sbx) : NULL;
    if (cli->json) {
        cleanup_json struct json_object *reply = json_new_object();
        json_set(reply, "error", rpc_error_new(&cli->err, data));
        print_json(reply);
    }
    /* The daemon judges most values, and calls them params: here they were options. */
    if (cli->err.kind == ERROR_INVALID_PARAMS && string_starts_with(cli->err.message, PARAMS_PREFIX))
        return report_usage(cli, cli->err.message + strlen(PARAMS_PREFIX));
    print_error(&cli->err, data);

    if (runs_command(cli))
        return cli->err.kind == ERROR_POLICY_DENIED ? EXIT_REFUSED : EXIT_SANDBOX;
    return cli->err.kind == ERROR_CONFLICT ? EXIT_CONFLICT : EXIT_FAILURE;
}

/* Not exit(), whose leak check would count what the callers still hold. */
void cli_fail(struct cli *cli)
{
    _exit(cli_finish(cli, cli_report(cli)));
}

void cli_refuse(struct cli *cli, enum error_kind kind, const char *hint, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    error_format_kind(&cli->err, kind, "%s", xvasprintf(format, args));
    va_end(args);
    error_hint(&cli->err, "%s", hint ? hint : "");
    cli_fail(cli);
}

void cli_usage(struct cli *cli, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = xvasprintf(format, args);
    va_end(args);
    _exit(cli_finish(cli, report_usage(cli, message)));
}

int cli_finish(struct cli *cli, int exit_code)
{
    sbx_close(cli->sbx);
    strv_free(&cli->operands);
    strv_free(&cli->exclude);
    strv_free(&cli->env);
    strv_free(&cli->allow_net);
    amendments_free(&cli->target.amendments);
    free(cli->target.source);
    free(cli->target.subdirectory);
    json_object_put(cli->target.info);
    json_object_put(cli->result);

    if (!pager_finish() && exit_code == EXIT_SUCCESS)
        return EXIT_FAILURE;
    /* A patch cut short by a full disk must not pass for a whole one. */
    if ((fflush(stdout) != 0 || ferror(stdout)) && exit_code == EXIT_SUCCESS) {
        fprintf(stderr, "sbxctl: cannot write the output: %s\n", strerror(errno));
        return runs_command(cli) ? EXIT_SANDBOX : EXIT_FAILURE;
    }
    return exit_code;
}

struct json_object *cli_conclude(struct cli *cli, struct json_object *result)
{
    json_object_put(cli->result);
    cli->result = result;
    if (!cli->json)
        return result;
    print_json(result);
    exit(cli_finish(cli, cli->exit_code));
}
