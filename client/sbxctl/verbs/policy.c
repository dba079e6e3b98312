/* sbxctl policy: the policy in force, its verdict on a path, what it masks, and a new one for a
 * workspace, a project or the user. */
#include "client/sbxctl/environment.h"
#include "client/sbxctl/policy_file.h"
#include "client/sbxctl/processes.h"
#include "client/sbxctl/source.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/text.h"

#define SHOWN_PROCESSES 10

/* New params with the options' policy if there is one, else the workspace's, else none for the default. */
static struct json_object *name_the_policy(struct cli *cli)
{
    target_locate(cli);
    struct json_object *policy = target_policy(cli, false);
    if (!policy && target_open_optional(cli))
        return target_params(cli);

    struct json_object *params = json_new_object();
    if (policy)
        json_set(params, "policy", policy);
    json_set_string(params, "source", cli->target.source);
    return params;
}

static const char *describe_origin(struct json_object *result)
{
    if (json_string_is(result, "origin", "request"))
        return "the options";
    if (json_string_is(result, "origin", "workspace"))
        return "the workspace, which was given one of its own";
    if (json_string_is(result, "origin", "source"))
        return "the project's default ('sbxctl policy set')";
    return json_string_is(result, "origin", "user") ? "your default ('sbxctl policy set --user')"
                                                    : "the built-in default";
}

static void policy_show(struct cli *cli, bool for_user)
{
    struct json_object *params = for_user ? json_new_object() : name_the_policy(cli);
    struct json_object *result = cli_conclude(cli, cli_call(cli, "policy.resolve", params));
    print_json_indented(json_get(result, "policy"));
    print_line(stderr, DIM, "hash: %s", format_member(result, "hash", ""));
    print_line(stderr, DIM, "from: %s", describe_origin(result));
}

static void policy_check(struct cli *cli, const char *path, const char *access)
{
    struct json_object *params = name_the_policy(cli);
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
        cli_conclude(cli, cli_call_paged(cli, "policy.masks", name_the_policy(cli), "masks", 0));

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

/* A NULL policy has it follow the default. */
static struct json_object *give_to_workspace(struct cli *cli, struct json_object *policy)
{
    struct json_object *params = target_params(cli);
    if (policy)
        json_set(params, "policy", json_object_get(policy));
    else
        json_set_bool(params, "default_policy", true);
    return cli_call(cli, "workspace.set_policy", params);
}

static void print_workspace(struct cli *cli, struct json_object *result)
{
    print_line(stdout, PLAIN, "Workspace %s has policy %.12s.", target_label(cli),
               format_member(result, "policy_hash", ""));
    JSON_EACH (ended, json_get(result, "ended"))
        print_ended(ended);
}

/* A NULL source is the user's default, and a NULL policy unsets it. */
static struct json_object *store_default(struct cli *cli, const char *source, struct json_object *policy)
{
    struct json_object *params = json_new_object();
    json_set_optional(params, "source", source);
    if (policy)
        json_set(params, "policy", json_object_get(policy));
    return cli_call(cli, "policy.set_default", params);
}

static void print_default(const char *subject, bool was_set, struct json_object *stored)
{
    if (was_set)
        print_line(stdout, PLAIN, "The default policy for %s is now %.12s.", subject,
                   format_member(stored, "policy_hash", ""));
    else
        print_line(stdout, PLAIN, "The policy for %s is now %s.", subject, describe_origin(stored));
}

static void set_for_source(struct cli *cli, struct json_object *policy)
{
    /* The workspace comes first, so that nothing is stored if it cannot take the policy. */
    bool has_workspace = target_find(cli) && json_string_is(cli->target.info, "state", "ready");
    cleanup_json struct json_object *imposed = has_workspace && policy ? give_to_workspace(cli, policy) : NULL;
    cleanup_json struct json_object *stored = store_default(cli, cli->target.source, policy);
    struct json_object *result = has_workspace ? give_to_workspace(cli, NULL) : json_object_get(stored);
    if (!has_workspace)
        json_set_array(result, "ended");
    json_extend(json_get(result, "ended"), json_get(imposed, "ended"));

    cli_conclude(cli, result);
    print_default(cli->target.source, policy != NULL, stored);
    if (has_workspace)
        print_workspace(cli, result);
}

static void set_for_user(struct cli *cli, struct json_object *policy)
{
    print_default("all your projects that have none of their own", policy != NULL,
                  cli_conclude(cli, store_default(cli, NULL, policy)));
}

/* A NULL argument unsets. */
static void policy_set(struct cli *cli, const char *argument, bool for_user)
{
    cli->target.policy = argument;
    cleanup_json struct json_object *policy = target_policy(cli, true);
    if (for_user) {
        set_for_user(cli, policy);
    } else if (!cli->target.workspace) {
        set_for_source(cli, policy);
    } else {
        target_open(cli);
        print_workspace(cli, cli_conclude(cli, give_to_workspace(cli, policy)));
    }
}

static void check_arguments(struct cli *cli, const char *action, const char *argument, bool for_user)
{
    static const char *const actions[] = {"show", "check", "masks", "set", "unset", NULL};
    bool names_policy = cli->target.policy || amendments_are_given(&cli->target.amendments);
    bool checks = string_equal(action, "check");
    bool sets = string_equal(action, "set");
    if (names_find(actions, action) < 0)
        cli_usage(cli, "policy takes show, check, masks, set or unset, not '%s'", action);
    if (checks && !argument)
        cli_usage(cli, "policy check needs a path");
    if (sets && (!argument || cli->target.policy))
        cli_usage(cli, "policy set takes a preset or a file as its argument, and no --policy");
    if (!checks && !sets && argument)
        cli_usage(cli, "unexpected argument '%s'", argument);
    if (string_equal(action, "unset") && names_policy)
        cli_usage(cli, "policy unset takes no policy");
    if (for_user && (checks || string_equal(action, "masks")))
        cli_usage(cli, "--user goes with show, set and unset");
    if (for_user && (cli->target.workspace || (names_policy && !sets)))
        cli_usage(cli, "--user is about your default policy, so it takes no workspace and no other policy");
}

static void policy_main(struct cli *cli, char **argv)
{
    bool for_writing = false;
    bool for_user = false;
    bool dockerignore = false;
    OPTIONS_PARSE(cli, argv, OPERANDS(1, 2), TARGET_OPTIONS(cli), POLICY_OPTION(cli),
                  OPTION_FLAG(0, "write", &for_writing, "check: ask about writing, not reading"),
                  OPTION_FLAG(0, "dockerignore", &dockerignore, "masks: print lines for .dockerignore"),
                  OPTION_FLAG(0, "user", &for_user, "show, set, unset: the default for all your projects"));

    const char *action = cli->operands.items[0];
    const char *argument = cli->operands.items[1];
    check_arguments(cli, action, argument, for_user);
    if (string_equal(action, "check"))
        policy_check(cli, argument, for_writing ? "write" : "read");
    else if (string_equal(action, "show"))
        policy_show(cli, for_user);
    else if (string_equal(action, "masks"))
        policy_masks(cli, dockerignore);
    else
        policy_set(cli, argument, for_user);
}

const struct verb verb_policy = {
    .name = "policy",
    .usage = "show | check PATH | masks | set POLICY | unset  [OPTIONS]",
    .summary = "Show the policy, check a path, list the masked files, or set it",
    .details = "  show         The full policy, as JSON that --policy accepts, and where it comes from\n"
               "  check PATH   Whether a command may read PATH; exits with 1 if not\n"
               "  masks        The files of the source that are masked now\n"
               "  set POLICY   Make this preset or file the project's policy, which outlives its workspaces.\n"
               "               The workspace \"default\" gets it at once, live processes included. Those that\n"
               "               cannot be tightened while they run are ended, and listed\n"
               "  unset        Remove the project's policy\n\n"
               "The first three use the workspace's policy, or with --policy that one, and change nothing.\n"
               "With -w, set changes only that workspace, and unset has it follow the default again.",
    .main = policy_main,
};
