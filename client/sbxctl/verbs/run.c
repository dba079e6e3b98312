/* sbxctl run and shell: one command in the workspace, or an interactive shell, from options to a reported run. */
#include <signal.h>

#include "client/sbxctl/changes/show.h"
#include "client/sbxctl/environment.h"
#include "client/sbxctl/foreground/foreground.h"
#include "client/sbxctl/outcome.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/text.h"
#include "protocol/rpc.h"

struct invocation {
    struct cli *cli; /* its operands are the command */
    struct foreground_options foreground;
    const char *script;
    const char *escalate;
    int64_t timeout_ms; /* negative: the daemon's default */
    bool fresh;
    bool apply;
    bool allow_sensitive;
    bool discard;
    bool detach;
    bool trace;
    bool quiet;
};

#define INVOCATION_OPTIONS(cli, invocation) \
    TARGET_OPTIONS(cli), OPTION_FLAG(0, "new", &(invocation)->fresh, "Use a fresh workspace"), SETUP_OPTIONS(cli), \
        OPTION_LIST('e', "env", "NAME[=VALUE]", &(cli)->env, "Set a variable, or pass yours on"), \
        OPTION_LIST(0, "allow-net", "HOST", &(cli)->allow_net, "Let this run reach HOST, *.HOST or HOST:PORT"), \
        OPTION_DURATION(0, "timeout", &(invocation)->timeout_ms, "End the command after this long (0: never)"), \
        OPTION_FLAG(0, "apply", &(invocation)->apply, "Apply the changes if the command exits 0"), \
        OPTION_FLAG(0, "allow-sensitive", &(invocation)->allow_sensitive, "With --apply: include sensitive changes"), \
        OPTION_FLAG(0, "discard", &(invocation)->discard, "Drop the changes afterwards"), \
        OPTION_FLAG(0, "trace", &(invocation)->trace, "Name the masked and hidden paths that it looks for"), \
        OPTION_FLAG('q', "quiet", &(invocation)->quiet, "Print no summary")

static const char *find_contradiction(const struct cli *cli, const struct invocation *invocation)
{
    if (invocation->apply && invocation->discard)
        return "--apply and --discard exclude each other";
    if (invocation->allow_sensitive && !invocation->apply)
        return "--allow-sensitive needs --apply";
    if (invocation->foreground.tty && invocation->detach)
        return "-t and --detach exclude each other";
    if (invocation->foreground.tty && cli->json && isatty(STDIN_FILENO))
        return "--json holds the output back until the end, so it cannot serve a terminal";
    if (invocation->escalate && (invocation->apply || invocation->discard))
        return "--escalate writes to the source itself, so there is nothing to apply or discard";
    if (invocation->escalate && invocation->trace)
        return "--escalate runs unconfined, so nothing is kept from it that --trace could name";
    return NULL;
}

static bool is_one_shot(const struct invocation *invocation)
{
    return !invocation->cli->target.workspace && (invocation->fresh || invocation->apply || invocation->discard);
}

static struct json_object *describe_workspace(struct cli *cli, const struct invocation *invocation)
{
    if (invocation->fresh && cli->target.workspace && target_find(cli))
        cli_refuse(cli, ERROR_CONFLICT, "choose another name, or leave out --new to go on in it",
                   "the workspace '%s' already exists", target_label(cli));
    struct json_object *params = target_describe(cli, is_one_shot(invocation));
    if (*cli->target.subdirectory)
        json_set_string(params, "cwd", cli->target.subdirectory);
    return params;
}

static void describe_command(const struct cli *cli, const struct invocation *invocation, struct json_object *params)
{
    if (invocation->script)
        json_set_string(params, "command", invocation->script);
    else
        json_set_strv(params, "argv", &cli->operands);
    environment_inherit(params);
    environment_set(params, &cli->env);
    if (invocation->timeout_ms >= 0)
        json_set_int(params, "timeout_ms", invocation->timeout_ms);
    if (cli->allow_net.count > 0)
        json_set_strv(params, "allow_net", &cli->allow_net);
    if (invocation->apply || invocation->discard)
        json_set_string(params, "on_exit", invocation->apply ? "apply" : "discard");
    if (invocation->allow_sensitive)
        json_set_bool(params, "allow_sensitive", true);
    if (invocation->trace)
        json_set_bool(params, "trace", true);
    json_set_optional(params, "escalate", invocation->escalate);
    if (!invocation->quiet)
        json_set_bool(params, "progress", true);
}

static void run_detached(struct cli *cli, const struct invocation *invocation, struct json_object *params)
{
    json_set_bool(params, "detach", true);
    struct json_object *run = cli_call(cli, "execute", params);

    const char *id = format_member(run, "run", "");
    bool running = json_string_is(run, "status", "running");
    cli->exit_code = running ? EXIT_SUCCESS : outcome_exit_code(run);
    cli_conclude(cli, run);
    print_line(stdout, PLAIN, "%s", id);
    outcome_print_denials(stderr, run);
    if (!invocation->quiet)
        print_hint("'sbxctl show --follow %s' shows its output%s", id, running ? "; 'sbxctl kill' ends it" : "");
}

/* An end that the command did not choose is reported even under -q. */
static void report_ending(struct json_object *run)
{
    const char *status = json_get_string(run, "status");
    int64_t number = json_get_int(run, "signal", 0);
    if (string_equal(status, "exited") || (string_equal(status, "signaled") && (number == SIGPIPE || number == SIGINT)))
        return;
    print_tagged(stderr, RED, "sbxctl:", "%s after %s", outcome_phrase(run).text,
                 format_duration(json_get_int(run, "duration_ms", 0)).text);
    if (string_equal(status, "timed_out"))
        print_hint("--timeout sets the limit, and --timeout 0 removes it");
}

static bool writes_directly(const struct invocation *invocation, struct json_object *run)
{
    return invocation->escalate || json_string_is(json_get(run, "audit"), "mode", "direct");
}

static void report_changes(const struct invocation *invocation, struct json_object *run, const char *flags)
{
    const char *disposition = json_get_string(run, "disposition");
    struct json_object *summary = json_get(run, "summary");
    bool direct = writes_directly(invocation, run);
    bool applied = string_equal(disposition, "applied");
    bool discarded = string_equal(disposition, "discarded");

    if (json_get_int(summary, "total", 0) > 0) {
        const char *fate = direct ? "written to the source" : applied ? "applied" : discarded ? "discarded" : "pending";
        print_line(stderr, BOLD, "sbxctl: %s, %s", format_summary(summary).text, fate);
        run_changes_print(stderr, run);
        if (!direct && !applied && !discarded && !json_get(run, "apply_error"))
            print_hint("see them with 'sbxctl diff%s', then 'sbxctl apply%s' or 'sbxctl discard%s'", flags, flags,
                       flags);
    } else if (!invocation->escalate) {
        print_line(stderr, DIM, "sbxctl: no changes");
    }

    /* A workspace that was named may have held earlier changes too. */
    struct json_object *apply = json_get(run, "apply");
    if (json_get_int(json_get(apply, "summary"), "total", 0) > json_get_int(summary, "total", 0))
        print_line(stderr, PLAIN, "sbxctl: applied %s in all", format_summary(json_get(apply, "summary")).text);
    for (size_t i = 0; i < json_length(json_get(apply, "merged")); i++)
        print_line(stderr, PLAIN, "  merged with edits made on the host: %s",
                   format_item(json_get(apply, "merged"), i));
    print_warnings(stderr, apply);
}

/* Where a request with these params, which it takes, would get its policy from. The run is over, so a failure is no
 * reason to exit. */
static struct phrase ask_origin(struct cli *cli, struct json_object *params)
{
    cleanup_json struct json_object *resolved = NULL;
    (void)cli_try(cli, "policy.resolve", params, &resolved);
    return format_phrase("%s", format_member(resolved, "origin", ""));
}

static void report_weak_default(const struct cli *cli, bool is_users, const char *relaxed)
{
    cleanup_free char *place = text_shell_word(cli->target.source);
    bool is_elsewhere = !is_users && (cli->target.directory || target_is_id(cli->target.workspace));
    print_tagged(stderr, YELLOW, "sbxctl:", "%s is weaker than the default preset: %s",
                 is_users ? "the policy for all your projects" : "the project's policy", relaxed);
    print_hint("'sbxctl policy unset%s%s%s' removes it", is_users ? " --user" : "", is_elsewhere ? " -C " : "",
               is_elsewhere ? place : "");
}

/* A policy outlives the command line that asked for it, so a loose one is named unless this one did. */
static void report_weak_policy(const struct invocation *invocation, struct json_object *run)
{
    struct cli *cli = invocation->cli;
    struct json_object *ways = json_get(json_get(run, "audit"), "relaxed");
    bool is_amended = amendments_are_given(&cli->target.amendments);
    if (!ways || cli->target.policy || invocation->escalate || (is_one_shot(invocation) && is_amended))
        return;

    cleanup_free char *relaxed = format_list(ways);
    struct phrase fallback = ask_origin(cli, json_new_object_with("source", cli->target.source));
    struct phrase own = is_one_shot(invocation)
                            ? fallback
                            : ask_origin(cli, json_new_object_with("workspace", json_get_string(run, "workspace")));
    if (string_equal(own.text, "user") || string_equal(own.text, "source")) {
        report_weak_default(cli, string_equal(own.text, "user"), relaxed);
        return;
    }

    bool is_built_in = string_equal(fallback.text, "built_in");
    print_tagged(stderr, YELLOW, "sbxctl:", "the workspace keeps a policy that is weaker than the default%s: %s",
                 is_built_in ? "" : " preset", relaxed);
    /* Without -w, the command would also remove the project's policy. */
    cleanup_free char *flags = target_flags(cli, cli->target.workspace);
    bool is_unnamed = !cli->target.workspace || string_equal(cli->target.workspace, DEFAULT_WORKSPACE);
    if (!is_amended)
        print_hint("'sbxctl policy unset%s%s' goes back to %s", flags, is_unnamed ? " -w " DEFAULT_WORKSPACE : "",
                   is_built_in ? "the default" : "the stored policy");
}

static void report_policy(const struct invocation *invocation, struct json_object *run)
{
    struct json_object *wide = json_get(json_get(run, "audit"), "wide_grants");
    for (size_t i = 0; i < json_length(wide); i++)
        print_tagged(stderr, YELLOW, "wide grant:", "%s", format_item(wide, i));
    report_weak_policy(invocation, run);
}

static bool is_enforced(struct json_object *audit, const char *dimension)
{
    return json_string_is(json_get(audit, dimension), "state", "enforced");
}

/* An interactive shell has no command to replay, and one that was refused, interrupted or traced has said it all. */
static void point_to_why(const struct invocation *invocation, struct json_object *run)
{
    const struct cli *cli = invocation->cli;
    struct json_object *audit = json_get(run, "audit");
    int64_t number = json_get_int(run, "signal", 0);
    bool has_crashed = json_string_is(run, "status", "signaled") && number != SIGINT && number != SIGPIPE &&
                       number != SIGTERM && number != SIGHUP;
    bool has_failed = has_crashed || json_string_is(run, "status", "timed_out") ||
                      (json_string_is(run, "status", "exited") && outcome_exit_code(run) != 0);
    if (!has_failed || cli->verb != &verb_run || invocation->trace || invocation->escalate ||
        !is_enforced(audit, "filesystem"))
        return;
    if (writes_directly(invocation, run) || !is_enforced(audit, "process")) {
        print_hint("if the sandbox is the cause, --trace names what it keeps from the command");
        return;
    }
    /* The values are not repeated, since they may be secrets. */
    cleanup_free char *flags = target_flags(cli, cli->target.workspace);
    print_hint("if the sandbox is the cause, 'sbxctl why%s' names what it kept from the command%s", flags,
               cli->env.count > 0 ? "; give it the same -e" : "");
}

static void report_apply_error(struct json_object *error, const char *flags)
{
    struct error err;
    rpc_error_decode(error, &err);
    print_error(&err, json_get(error, "data"));
    print_hint("the changes are kept: 'sbxctl status%s' shows them", flags);
}

static void report(const struct invocation *invocation, struct json_object *run, bool broken_pipe)
{
    cleanup_free char *flags =
        target_flags(invocation->cli,
                     is_one_shot(invocation) ? json_get_string(run, "workspace") : invocation->cli->target.workspace);
    if (!broken_pipe)
        report_ending(run);
    if (!invocation->quiet) {
        outcome_print_denials(stderr, run);
        print_warnings(stderr, run);
        report_policy(invocation, run);
        report_changes(invocation, run, flags);
        if (!broken_pipe)
            point_to_why(invocation, run);
        if (json_get_bool(run, "left_processes"))
            print_hint("it left processes running: 'sbxctl status%s' lists them, and 'sbxctl stop%s' ends them", flags,
                       flags);
    }
    if (json_get(run, "apply_error"))
        report_apply_error(json_get(run, "apply_error"), flags);
}

static void invocation_run(struct cli *cli, const struct invocation *invocation)
{
    const char *contradiction = find_contradiction(cli, invocation);
    if (contradiction)
        cli_usage(cli, "%s", contradiction);

    struct json_object *params = describe_workspace(cli, invocation);
    describe_command(cli, invocation, params);
    if (invocation->detach) {
        run_detached(cli, invocation, params);
        return;
    }

    bool broken_pipe = false;
    struct json_object *run = foreground_execute(cli, params, &invocation->foreground, &broken_pipe);
    if (json_get(run, "apply_error"))
        cli->exit_code = EXIT_SANDBOX;
    else
        cli->exit_code = broken_pipe ? EXIT_SIGNAL_BASE + SIGPIPE : outcome_exit_code(run);
    report(invocation, cli_conclude(cli, run), broken_pipe);
}

static void run_main(struct cli *cli, char **argv)
{
    struct invocation invocation = {.cli = cli, .timeout_ms = -1};
    OPTIONS_PARSE(cli, argv, OPERANDS(0, SIZE_MAX),
                  OPTION_TEXT('c', "command", "SCRIPT", &invocation.script, "Run a string through bash"),
                  INVOCATION_OPTIONS(cli, &invocation),
                  OPTION_FLAG('d', "detach", &invocation.detach, "Print the run's id and leave it running"),
                  OPTION_FLAG('t', "tty", &invocation.foreground.tty, "Give the command a terminal"),
                  OPTION_FLAG('n', "no-stdin", &invocation.foreground.no_stdin, "Leave standard input unread"),
                  OPTION_TEXT(0, "escalate", "REASON", &invocation.escalate, "Ask for approval, then run unconfined"));
    if (invocation.script && cli->operands.count > 0)
        cli_usage(cli, "-c takes the whole script as one argument, but '%s' follows it", cli->operands.items[0]);
    if (!invocation.script && cli->operands.count == 0)
        cli_usage(cli, "no command was given: try 'sbxctl run -- make'");
    if (invocation.foreground.tty && invocation.timeout_ms < 0)
        invocation.timeout_ms = 0;
    invocation_run(cli, &invocation);
}

const struct verb verb_run = {
    .name = "run",
    .usage = "[OPTIONS] -- ARGV...  or  [OPTIONS] -c SCRIPT",
    .summary = "Run a command; what it writes stays pending",
    .details = "--apply, --discard and --new use a workspace of their own, unless -w names one.\n"
               "The default timeout is 10 minutes, and none with -t.\n\n"
               "Exit status: that of the command; 128+N after signal N; 124 timed out; 125 sbxctl or\n"
               "the sandbox failed; 126 refused or not executable; 127 not found.",
    .runs_command = true,
    .main = run_main,
};

static void shell_main(struct cli *cli, char **argv)
{
    struct invocation invocation = {.cli = cli, .timeout_ms = 0};
    OPTIONS_PARSE(cli, argv, NO_OPERANDS, INVOCATION_OPTIONS(cli, &invocation));

    /* Which shells exist is decided inside: the user's may lie in a hidden place, or be missing from an image. */
    const char *preferred = getenv("SHELL");
    const char *const words[] = {
        "/bin/sh", "-c",
        "command -v \"$0\" >/dev/null && exec \"$0\"; command -v bash >/dev/null && exec bash; exec sh",
        preferred && *preferred ? preferred : "bash"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        strv_add(&cli->operands, words[i]);

    invocation.foreground.tty = isatty(STDIN_FILENO);
    if (invocation.foreground.tty && !invocation.quiet && !cli->json)
        print_line(stderr, DIM, "sbxctl: this shell runs in the sandbox; leave it with 'exit' or Ctrl-D");
    invocation_run(cli, &invocation);
}

const struct verb verb_shell = {
    .name = "shell",
    .usage = "[OPTIONS]",
    .summary = "Open an interactive shell in the workspace",
    .details = "Runs $SHELL, else bash, else sh, on a terminal of the sandbox's own, with no timeout.",
    .runs_command = true,
    .main = shell_main,
};
