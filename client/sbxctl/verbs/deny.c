/* sbxctl deny: refuses a waiting command. */
#include "client/sbxctl/options.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/verbs.h"

int approval_decide(struct cli *cli, const char *id, bool allow)
{
    struct json_object *params = json_new_object();
    json_set_string(params, "approval", id);
    json_set_bool(params, "allow", allow);
    cleanup_json struct json_object *result = NULL;
    if (cli_call(cli, "approval.decide", params, &result) < 0)
        return cli_fail(cli);
    if (!cli_print_json(cli, result))
        print_line(stdout, PLAIN, "%s %s.", allow ? "Approved" : "Denied", id);
    return EXIT_SUCCESS;
}

static int deny_main(struct cli *cli, char **argv)
{
    cleanup_strv struct strv id = {0};
    if (!cli_parse_options(cli, argv, OPERANDS(&id, 1, 1), NULL, 0))
        return cli->exit_code;
    return approval_decide(cli, id.items[0], false);
}

const struct verb verb_deny = {
    .name = "deny",
    .usage = "[OPTIONS] ID",
    .summary = "Refuse a waiting command",
    .main = deny_main,
};
