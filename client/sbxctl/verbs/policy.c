/* sbxctl policy: the policy in force, its verdict on a path, what it masks, and a new one. */
#include "client/sbxctl/environment.h"
#include "client/sbxctl/policy_file.h"
#include "client/sbxctl/processes.h"
#include "client/sbxctl/source.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/text.h"

#define SHOWN_PROCESSES 10

/* New params with the options' policy if there is one, else the workspace's, else none for the default. */
static struct json_object *name_the_policy(struct cli *cli, bool with_source)
{
    target_locate(cli);
    struct json_object *policy = target_policy(cli, false);
    if (!policy && target_open_optional(cli))
        return target_params(cli);

    struct json_object *params = json_new_object();
    if (policy)
        json_set(params, "policy", policy);
    json_set_optional(params, "source", with_source ? cli->target.source : NULL);
    return params;
}

static void policy_show(struct cli *cli)
{
    struct json_object *result = cli_conclude(cli, cli_call(cli, "policy.resolve", name_the_policy(cli, false)));
    print_json_indented(json_get(result, "policy"));
    print_line(stderr, DIM, "hash: %s", format_member(result, "hash", ""));
}

static void policy_check(struct cli *cli, const char *path, const char *access)
{
    struct json_object *params = name_the_policy(cli, true);
    cleanup_free char *absolute = source_argument_path(cli, path);
    json_set_string(params, "path", absolute);
    json_set_string(params, "access", access);
    environment_inherit(params);
    struct json_object *result = cli_call(cli, "policy.check_path", params);

    bool allowed = json_get_bool(result, "allowed");
    cli->exit_code = allowed ? EXIT_SUCCESS : EXIT_FAILURE;
    cli_conclude(cli, result);
    cleanup_free char *resolved = json_get_path(result, "path");
    print(stdout, allowed ? GREEN : RED, "%s %s", access, allowed ? "allowed" : "denied");
    print_line(stdout, PLAIN, ": %s: %s", resolved ? resolved : absolute, format_member(result, "reason", ""));
}

/* Docker reads a line as a Go pattern after trimming its spaces. `?` stands in for what a line cannot hold. */
static void print_ignore_line(const char *path)
{
    for (const char *next = path; *next;) {
        size_t length = utf8_char_length(next, strlen(next));
        cleanup_buffer struct buffer shown = {0};
        text_escape(&shown, next, MAX(length, 1), false);
        if (shown.size != length || (*next == ' ' && (next == path || !next[1])))
            buffer_truncate(&shown, 0);
        else if (strchr("*?[]\\", *next) || (next == path && strchr("#!", *next)))
            fputc('\\', stdout);
        fputs(shown.size > 0 ? shown.data : "?", stdout);
        next += MAX(length, 1);
    }
    print_newline(stdout);
}

static void policy_masks(struct cli *cli, bool dockerignore)
{
    struct json_object *result =
        cli_conclude(cli, cli_call_paged(cli, "policy.masks", name_the_policy(cli, true), "masks", 0));

    struct json_object *masks = json_get(result, "masks");
    JSON_EACH (mask, masks) {
        cleanup_free char *path = json_get_path(mask, "path");
        const char *mode = format_member(mask, "mode", "");
        if (path && !dockerignore)
            print_line(stdout, PLAIN, "%-13s%s", mode, path);
        else if (path && !string_equal(mode, "readonly"))
            print_ignore_line(path);
    }
    if (json_length(masks) == 0)
        print_line(stderr, PLAIN, "Nothing in %s is masked.", cli->target.source);
    print_warnings(stderr, result);
}

static void print_ended(struct json_object *ended)
{
    const char *id = format_member(ended, "run", format_member(ended, "shell", ""));
    print_line(stdout, YELLOW, "Ended %s: the new policy tightens %s, which cannot be done to live processes.", id,
               format_member(ended, "key", ""));
    processes_print(ended, SHOWN_PROCESSES);
}

static void policy_set(struct cli *cli, const char *argument)
{
    struct json_object *policy = policy_file_load(cli, argument);
    target_open_or_default(cli);
    struct json_object *params = target_params(cli);
    json_set(params, "policy", policy);
    struct json_object *result = cli_conclude(cli, cli_call(cli, "workspace.set_policy", params));
    print_line(stdout, PLAIN, "Workspace %s has policy %.12s.", target_label(cli),
               format_member(result, "policy_hash", ""));
    JSON_EACH (ended, json_get(result, "ended"))
        print_ended(ended);
}

static void policy_main(struct cli *cli, char **argv)
{
    bool for_writing = false;
    bool dockerignore = false;
    OPTIONS_PARSE(cli, argv, OPERANDS(1, 2), TARGET_OPTIONS(cli), POLICY_OPTION(cli),
                  OPTION_FLAG(0, "write", &for_writing, "check: ask about writing, not reading"),
                  OPTION_FLAG(0, "dockerignore", &dockerignore, "masks: print lines for .dockerignore"));

    const char *action = cli->operands.items[0];
    const char *argument = cli->operands.items[1];
    if (string_equal(action, "check")) {
        if (!argument)
            cli_usage(cli, "policy check needs a path");
        policy_check(cli, argument, for_writing ? "write" : "read");
    } else if (string_equal(action, "set")) {
        if (!argument || cli->target.policy)
            cli_usage(cli, "policy set takes a preset or a file as its argument, and no --policy");
        policy_set(cli, argument);
    } else if (!string_equal(action, "show") && !string_equal(action, "masks")) {
        cli_usage(cli, "policy takes show, check, masks or set, not '%s'", action);
    } else if (argument) {
        cli_usage(cli, "unexpected argument '%s'", argument);
    } else if (string_equal(action, "show")) {
        policy_show(cli);
    } else {
        policy_masks(cli, dockerignore);
    }
}

const struct verb verb_policy = {
    .name = "policy",
    .usage = "show | check PATH | masks | set POLICY  [OPTIONS]",
    .summary = "Show the policy, check a path, list the masked files, or set it",
    .details = "  show         The full policy, as JSON that --policy accepts\n"
               "  check PATH   Whether a command may read PATH; exits with 1 if not\n"
               "  masks        The files of the source that are masked now\n"
               "  set POLICY   Give the workspace this preset or file, live processes included. Those that\n"
               "               cannot be tightened while they run are ended, and listed\n\n"
               "The first three use the workspace's policy, or with --policy that one, and change nothing.",
    .main = policy_main,
};
