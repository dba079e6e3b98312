#include "client/sbxctl/verbs/invocation.h"

#include <signal.h>

#include "client/sbxctl/changes/show.h"
#include "client/sbxctl/environment.h"
#include "client/sbxctl/outcome.h"
#include "protocol/base/text.h"
#include "protocol/rpc.h"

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
    return NULL;
}

static bool is_one_shot(const struct invocation *invocation)
{
    return !invocation->target.workspace && (invocation->fresh || invocation->apply || invocation->discard);
}

static int describe_workspace(struct cli *cli, struct invocation *invocation, struct json_object *params)
{
    struct target *target = &invocation->target;
    int r = target_locate(cli, target);
    if (r == 0 && invocation->fresh && target->workspace)
        r = target_check_absent(cli, target);
    if (r == 0)
        r = target_describe(cli, target, is_one_shot(invocation), params);
    if (r == 0 && *target->subdirectory)
        json_set_string(params, "cwd", target->subdirectory);
    return r;
}

static void describe_command(const struct invocation *invocation, struct json_object *params)
{
    if (invocation->script)
        json_set_string(params, "command", invocation->script);
    else
        json_set_strv(params, "argv", &invocation->argv);
    environment_inherit(params);
    environment_set(params, &invocation->env);
    if (invocation->timeout_ms >= 0)
        json_set_int(params, "timeout_ms", invocation->timeout_ms);
    if (invocation->allow_net.count > 0)
        json_set_strv(params, "allow_net", &invocation->allow_net);
    if (invocation->apply || invocation->discard)
        json_set_string(params, "on_exit", invocation->apply ? "apply" : "discard");
    if (invocation->allow_sensitive)
        json_set_bool(params, "allow_sensitive", true);
    if (invocation->escalate)
        json_set_string(params, "escalate", invocation->escalate);
    if (!invocation->quiet)
        json_set_bool(params, "progress", true);
}

static int run_detached(struct cli *cli, const struct invocation *invocation, struct json_object *params)
{
    json_set_bool(params, "detach", true);
    cleanup_json struct json_object *run = NULL;
    if (cli_call(cli, "execute", json_object_get(params), &run) < 0)
        return cli_fail(cli);

    const char *id = format_member(run, "run", "");
    bool running = string_equal(json_get_string(run, "status"), "running");
    if (!cli_print_json(cli, run)) {
        print_line(stdout, PLAIN, "%s", id);
        outcome_print_denials(stderr, run);
        if (!invocation->quiet)
            print_hint("'sbxctl show --follow %s' shows its output%s", id, running ? "; 'sbxctl kill' ends it" : "");
    }
    return running ? EXIT_SUCCESS : outcome_exit_code(run);
}

/* An end that the command did not choose is reported even under -q. */
static void report_ending(struct json_object *run)
{
    const char *status = json_get_string(run, "status");
    int64_t number = json_get_int(run, "signal", 0);
    if (string_equal(status, "exited") || (string_equal(status, "signaled") && (number == SIGPIPE || number == SIGINT)))
        return;
    print(stderr, RED, "sbxctl:");
    print_line(stderr, PLAIN, " %s after %s", outcome_phrase(run).text,
               format_duration(json_get_int(run, "duration_ms", 0)).text);
    if (string_equal(status, "timed_out"))
        print_hint("--timeout sets the limit, and --timeout 0 removes it");
}

static bool writes_directly(const struct invocation *invocation, struct json_object *run)
{
    return invocation->escalate || string_equal(json_get_string(json_get(run, "audit"), "mode"), "direct");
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

/* A workspace keeps the policy of its last run, so a loose one is named unless this command line asked for it. */
static void report_policy(const struct invocation *invocation, struct json_object *audit, const char *flags)
{
    struct json_object *wide = json_get(audit, "wide_grants");
    for (size_t i = 0; i < json_length(wide); i++) {
        print(stderr, YELLOW, "wide grant:");
        print_line(stderr, PLAIN, " %s", format_item(wide, i));
    }
    if (invocation->target.policy || invocation->escalate || is_one_shot(invocation) || !json_get(audit, "relaxed"))
        return;
    cleanup_free char *relaxed = format_list(json_get(audit, "relaxed"));
    print(stderr, YELLOW, "sbxctl:");
    print_line(stderr, PLAIN, " the workspace keeps a policy that is weaker than the default: %s", relaxed);
    if (invocation->target.require.count == 0)
        print_hint("'sbxctl policy set%s agent' goes back to the default", flags);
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
        target_flags(&invocation->target,
                     is_one_shot(invocation) ? json_get_string(run, "workspace") : invocation->target.workspace);
    if (!broken_pipe)
        report_ending(run);
    if (!invocation->quiet) {
        outcome_print_denials(stderr, run);
        print_warnings(stderr, run);
        report_policy(invocation, json_get(run, "audit"), flags);
        report_changes(invocation, run, flags);
        if (json_get_bool(run, "left_processes"))
            print_hint("it left processes running: 'sbxctl status%s' lists them, and 'sbxctl stop%s' ends them", flags,
                       flags);
    }
    if (json_get(run, "apply_error"))
        report_apply_error(json_get(run, "apply_error"), flags);
}

int invocation_run(struct cli *cli, struct invocation *invocation)
{
    const char *contradiction = find_contradiction(cli, invocation);
    if (contradiction)
        return cli_usage(cli, "%s", contradiction);

    cleanup_json struct json_object *params = json_new_object();
    if (describe_workspace(cli, invocation, params) < 0)
        return cli_fail(cli);
    describe_command(invocation, params);
    if (invocation->detach)
        return run_detached(cli, invocation, params);

    cleanup_json struct json_object *run = NULL;
    bool broken_pipe = false;
    if (foreground_execute(cli, params, &invocation->foreground, &run, &broken_pipe) < 0)
        return cli_fail(cli);
    if (!cli_print_json(cli, run))
        report(invocation, run, broken_pipe);

    if (json_get(run, "apply_error"))
        return EXIT_SANDBOX;
    return broken_pipe ? EXIT_SIGNAL_BASE + SIGPIPE : outcome_exit_code(run);
}

void invocation_free(struct invocation *invocation)
{
    target_free(&invocation->target);
    strv_free(&invocation->argv);
    strv_free(&invocation->env);
    strv_free(&invocation->allow_net);
}
