/* sbxctl approve and deny: let a waiting command run unconfined, or refuse it. */
#include <termios.h>

#include "client/sbxctl/verbs.h"
#include "protocol/base/text.h"

/* The input is shown too, since an interpreter would run it as its program. */
static void print_input(FILE *out, struct json_object *approval)
{
    cleanup_buffer struct buffer input = {0};
    json_get_bytes(approval, "stdin", &input);
    if (input.size > 0) {
        cleanup_buffer struct buffer escaped = {0};
        text_escape(&escaped, input.data, input.size, false);
        print_line(out, PLAIN, "  Input      %s", escaped.data);
    }
    if (json_get_bool(approval, "open_stdin"))
        print_line(out, YELLOW, "  Input      whatever the requester sends while it runs, which you will not see");
}

static void print_request(FILE *out, struct json_object *approval)
{
    cleanup_free char *command = format_command(approval);
    cleanup_free char *cwd = json_get_path(approval, "cwd");
    cleanup_free char *source = json_get_path(approval, "source");
    cleanup_free char *variables = format_list(json_get(approval, "env_names"));
    /* Escaping would show a newline and a typed \n alike, so a script with a newline is quoted. */
    cleanup_free char *escaped = text_escaped(command);
    cleanup_free char *quoted = string_equal(escaped, command) ? NULL : text_shell_word(command);

    print_line(out, BOLD, "%s asks to run unconfined, with all your rights:", format_member(approval, "approval", ""));
    print(out, PLAIN, "  Command    ");
    print_line(out, BOLD, "%s%s", quoted ? "bash -c " : "", quoted ? quoted : command);
    print_line(out, PLAIN, "  Directory  %s", cwd ? cwd : source ? source : "");
    print_line(out, PLAIN, "  Reason     %s", format_member(approval, "reason", ""));
    print_input(out, approval);
    if (*variables)
        print_line(out, PLAIN, "  Variables  %s", variables);
    print_line(out, PLAIN, "  Expires    %s", format_time(json_get_int(approval, "expires_at", 0)).text);
}

/* Returns 'y', 'n', or 0 to leave it waiting. */
static char ask(void)
{
    /* What was typed before the request could be read is no answer to it. */
    tcflush(STDIN_FILENO, TCIFLUSH);
    print(stderr, BOLD, "Allow it? [y]es, [n]o, or Enter to leave it waiting: ");
    fflush(stderr);
    char answer[64] = "";
    if (!fgets(answer, sizeof(answer), stdin))
        print_newline(stderr);
    answer[strcspn(answer, "\r\n")] = '\0';
    if (strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0)
        return 'y';
    return strcasecmp(answer, "n") == 0 || strcasecmp(answer, "no") == 0 ? 'n' : '\0';
}

/* A failure does not exit, which would hide the requests that follow. */
static void decide(struct cli *cli, const char *id, bool allow)
{
    struct json_object *params = json_new_object_with("approval", id);
    json_set_bool(params, "allow", allow);
    struct json_object *result = NULL;
    if (cli_try(cli, "approval.decide", params, &result) < 0) {
        cli->exit_code = cli_report(cli);
        return;
    }
    cli_conclude(cli, result);
    print_line(stdout, PLAIN, "%s %s.", allow ? "Approved" : "Denied", id);
}

static void settle(struct cli *cli, struct json_object *approval, bool must_ask)
{
    if (must_ask || !cli->json)
        print_request(must_ask ? stderr : stdout, approval);
    char answer = must_ask ? ask() : 'y';
    if (answer)
        decide(cli, format_member(approval, "approval", ""), answer == 'y');
}

static struct json_object *find_request(struct cli *cli, struct json_object *approvals, const char *id)
{
    JSON_EACH (approval, approvals)
        if (json_string_is(approval, "approval", id))
            return approval;
    cli_refuse(cli, ERROR_NOT_FOUND, "it may have expired; 'sbxctl approve' shows those that wait",
               "no request %s is waiting", id);
}

static void settle_all(struct cli *cli, struct json_object *approvals, bool can_ask)
{
    JSON_EACH (approval, approvals) {
        if (can_ask)
            settle(cli, approval, true);
        else
            print_request(stdout, approval);
    }
    if (cli->exit_code != EXIT_SUCCESS)
        cli->exit_code = EXIT_FAILURE;
    if (json_length(approvals) == 0)
        print_line(stdout, PLAIN, "No request is waiting.");
    else if (!can_ask)
        print_hint("decide with 'sbxctl approve ID' or 'sbxctl deny ID'");
}

static void approve_main(struct cli *cli, char **argv)
{
    bool yes = false;
    OPTIONS_PARSE(cli, argv, OPERANDS(0, 1), OPTION_FLAG('y', "yes", &yes, "Approve ID without asking"));
    const char *id = cli_operand(cli);
    if (yes && !id)
        cli_usage(cli, "--yes needs the id of the request that it approves");

    cleanup_json struct json_object *result = cli_call(cli, "approval.list", NULL);
    struct json_object *approvals = json_get(result, "approvals");
    bool can_ask = isatty(STDIN_FILENO) && !cli->json;
    if (id)
        settle(cli, find_request(cli, approvals, id), can_ask && !yes);
    else if (cli->json)
        print_json(result);
    else
        settle_all(cli, approvals, can_ask);
}

const struct verb verb_approve = {
    .name = "approve",
    .usage = "[OPTIONS] [ID]",
    .summary = "Let a waiting command run once, unconfined",
    .details = "Shows the exact command, directory and reason, and on a terminal asks. Without a terminal,\n"
               "an ID is approved as given, and with no ID the requests are only listed.",
    .main = approve_main,
};

static void deny_main(struct cli *cli, char **argv)
{
    options_parse(cli, argv, OPERANDS(1, 1), NULL, 0);
    decide(cli, cli_operand(cli), false);
}

const struct verb verb_deny = {
    .name = "deny",
    .usage = "[OPTIONS] ID",
    .summary = "Refuse a waiting command",
    .main = deny_main,
};
