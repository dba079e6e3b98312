/* sbxctl policy: the policy in force, its verdict on a path, what it masks, and a new one. */
#include "client/sbxctl/environment.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/policy_file.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/processes.h"
#include "client/sbxctl/source.h"
#include "client/sbxctl/target.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define SHOWN_PROCESSES 10

struct question {
    struct target target;
    struct strv operands; /* the first is the subcommand */
    bool write;
    bool dockerignore;
    struct json_object *params;
};

/* The options' policy if there is one, else the workspace's, else the default. */
static int name_the_policy(struct cli *cli, struct question *question, bool with_source)
{
    struct target *target = &question->target;
    struct json_object *policy = NULL;
    int r = target_locate(cli, target);
    if (r == 0)
        r = target_policy(cli, target, false, &policy);
    if (r == 0 && !policy)
        r = target_open_optional(cli, target);
    if (r < 0)
        return r;

    if (policy)
        json_set(question->params, "policy", policy);
    if (r > 0)
        json_set_string(question->params, "workspace", json_get_string(target->info, "workspace"));
    else if (with_source)
        json_set_string(question->params, "source", target->source);
    return 0;
}

static int policy_show(struct cli *cli, struct question *question)
{
    cleanup_json struct json_object *result = NULL;
    if (name_the_policy(cli, question, false) < 0 ||
        cli_call(cli, "policy.resolve", TAKE_PTR(question->params), &result) < 0)
        return cli_fail(cli);
    if (cli_print_json(cli, result))
        return EXIT_SUCCESS;
    print_json_indented(json_get(result, "policy"));
    print_line(stderr, DIM, "hash: %s", format_member(result, "hash", ""));
    return EXIT_SUCCESS;
}

static int policy_check(struct cli *cli, struct question *question)
{
    const char *path = question->operands.items[1];
    const char *access = question->write ? "write" : "read";
    if (name_the_policy(cli, question, true) < 0)
        return cli_fail(cli);
    cleanup_free char *absolute = NULL;
    if (question->target.directory && path[0] != '/')
        absolute = xasprintf("%s/%s", question->target.source, path);
    else if (path_make_absolute(path, &absolute, &cli->err) < 0)
        return cli_fail(cli);

    json_set_string(question->params, "path", absolute);
    json_set_string(question->params, "access", access);
    environment_inherit(question->params);
    cleanup_json struct json_object *result = NULL;
    if (cli_call(cli, "policy.check_path", TAKE_PTR(question->params), &result) < 0)
        return cli_fail(cli);

    bool allowed = json_get_bool(result, "allowed");
    if (!cli_print_json(cli, result)) {
        cleanup_free char *resolved = json_get_path(result, "path");
        print(stdout, allowed ? GREEN : RED, "%s %s", access, allowed ? "allowed" : "denied");
        print_line(stdout, PLAIN, ": %s: %s", resolved ? resolved : absolute, format_member(result, "reason", ""));
    }
    return allowed ? EXIT_SUCCESS : EXIT_FAILURE;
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

static int policy_masks(struct cli *cli, struct question *question)
{
    cleanup_json struct json_object *result = NULL;
    if (name_the_policy(cli, question, true) < 0 ||
        cli_call_paged(cli, "policy.masks", TAKE_PTR(question->params), "masks", 0, &result) < 0)
        return cli_fail(cli);
    if (cli_print_json(cli, result))
        return EXIT_SUCCESS;

    struct json_object *masks = json_get(result, "masks");
    for (size_t i = 0; i < json_length(masks); i++) {
        struct json_object *mask = json_object_array_get_idx(masks, i);
        cleanup_free char *path = json_get_path(mask, "path");
        const char *mode = format_member(mask, "mode", "");
        if (path && !question->dockerignore)
            print_line(stdout, PLAIN, "%-13s%s", mode, path);
        else if (path && !string_equal(mode, "readonly"))
            print_ignore_line(path);
    }
    if (json_length(masks) == 0)
        print_line(stderr, PLAIN, "Nothing in %s is masked.", question->target.source);
    print_warnings(stderr, result);
    return EXIT_SUCCESS;
}

static void print_ended(struct json_object *ended)
{
    const char *id = format_member(ended, "run", format_member(ended, "shell", ""));
    print_line(stdout, YELLOW, "Ended %s: the new policy tightens %s, which cannot be done to live processes.", id,
               format_member(ended, "key", ""));
    processes_print(ended, SHOWN_PROCESSES);
}

static int policy_set(struct cli *cli, struct question *question)
{
    struct target *target = &question->target;
    struct json_object *policy = NULL;
    if (policy_file_load(question->operands.items[1], &policy, &cli->err) < 0)
        return cli_fail(cli);
    json_set(question->params, "policy", policy);
    if (target_open_or_default(cli, target) < 0)
        return cli_fail(cli);

    json_set_string(question->params, "workspace", json_get_string(target->info, "workspace"));
    cleanup_json struct json_object *result = NULL;
    if (cli_call(cli, "workspace.set_policy", TAKE_PTR(question->params), &result) < 0)
        return cli_fail(cli);
    if (cli_print_json(cli, result))
        return EXIT_SUCCESS;
    print_line(stdout, PLAIN, "Workspace %s has policy %.12s.", target_label(target),
               format_member(result, "policy_hash", ""));
    struct json_object *ended = json_get(result, "ended");
    for (size_t i = 0; i < json_length(ended); i++)
        print_ended(json_object_array_get_idx(ended, i));
    return EXIT_SUCCESS;
}

static void question_free(struct question *question)
{
    target_free(&question->target);
    strv_free(&question->operands);
    json_release(&question->params);
}

static int policy_main(struct cli *cli, char **argv)
{
    CLEANUP(question_free) struct question question = {.params = json_new_object()};
    if (!OPTIONS_PARSE(cli, argv, OPERANDS(&question.operands, 1, 2), TARGET_OPTIONS(&question.target),
                       POLICY_OPTION(&question.target),
                       OPTION_FLAG(0, "write", &question.write, "check: ask about writing, not reading"),
                       OPTION_FLAG(0, "dockerignore", &question.dockerignore, "masks: print lines for .dockerignore")))
        return cli->exit_code;

    const char *action = question.operands.items[0];
    bool has_path = question.operands.count == 2;
    if (string_equal(action, "check"))
        return has_path ? policy_check(cli, &question) : cli_usage(cli, "policy check needs a path");
    if (string_equal(action, "set") && (!has_path || question.target.policy))
        return cli_usage(cli, "policy set takes a preset or a file as its argument, and no --policy");
    if (string_equal(action, "set"))
        return policy_set(cli, &question);
    if (!string_equal(action, "show") && !string_equal(action, "masks"))
        return cli_usage(cli, "policy takes show, check, masks or set, not '%s'", action);
    if (has_path)
        return cli_usage(cli, "unexpected argument '%s'", question.operands.items[1]);
    return string_equal(action, "show") ? policy_show(cli, &question) : policy_masks(cli, &question);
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
