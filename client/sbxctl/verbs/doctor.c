/* sbxctl doctor: tries every backend and mode on a scratch source, and says what is missing. */
#include "client/sbxctl/environment.h"
#include "client/sbxctl/scratch.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define TRIAL_TIMEOUT_MS 60000
#define PROBE_NAME "probe"

/* Resources are left out: a trial sets no limit, and the host's features tell how one would be kept. */
static const char *const dimensions[] = {"filesystem", "process", "network", "environment"};

/* Demands nothing, so that the audit tells how far each backend gets. */
static struct json_object *lenient_policy(struct cli *cli)
{
    struct json_object *policy = json_new_object();
    struct json_object *require = json_set_object(policy, "require");
    for (size_t i = 0; i < ARRAY_SIZE(dimensions); i++)
        json_set_string(require, dimensions[i], "preferred");
    if (cli->target.amendments.image)
        json_set_string(json_set_object(policy, "container"), "image", cli->target.amendments.image);
    return policy;
}

static int check_probe(struct cli *cli, struct json_object *run)
{
    struct error *err = &cli->err;
    cleanup_free char *probe = xasprintf("%s/" PROBE_NAME, cli->target.source);
    bool reached_source = unlink(probe) == 0;
    bool is_direct = json_string_is(json_get(run, "audit"), "mode", "direct");
    if (json_get_int(run, "exit_code", -1) != 0)
        return error_raise(err, ERROR_IO, "a command that writes one file failed: %s",
                           format_member(run, "stderr", ""));
    if (json_get_int(json_get(run, "summary"), "added", 0) != 1)
        return error_raise(err, ERROR_INTERNAL, "a file that the command wrote was not reported");
    if (reached_source != is_direct)
        return error_raise(err, ERROR_INTERNAL, "a file that the command wrote %s the source",
                           reached_source ? "reached" : "did not reach");
    return 0;
}

/* Sets `works`, and then `audit`, or else `reason` and `hint`. With no `key`, tries the defaults. */
static void try_out(struct cli *cli, const char *key, struct json_object *entry)
{
    struct json_object *params = json_new_object_with("command", "echo written > " PROBE_NAME);
    json_set_string(params, "source", cli->target.source);
    json_set_string(params, "on_exit", "discard");
    json_set_int(params, "timeout_ms", TRIAL_TIMEOUT_MS);
    environment_inherit(params);
    if (key) {
        json_set_string(params, key, json_get_string(entry, "name"));
        json_set(params, "policy", lenient_policy(cli));
    }

    cleanup_json struct json_object *run = NULL;
    bool works = cli_try(cli, "execute", params, &run) == 0 && check_probe(cli, run) == 0;
    json_set_bool(entry, "works", works);
    if (works) {
        json_set(entry, "audit", json_object_get(json_get(run, "audit")));
    } else {
        json_set_string(entry, "reason", cli->err.message);
        /* The general advice for `unavailable` is to run this very verb, so it is left out. */
        bool is_circular = string_starts_with(cli->err.hint, "'sbxctl doctor'");
        json_set_string(entry, "hint", is_circular ? NULL : cli->err.hint);
    }
}

static void print_reach(struct json_object *audit)
{
    const char *separator = "; ";
    print(stdout, PLAIN, "%s", json_get_bool(audit, "full") ? "fully confined" : "not fully confined");
    for (size_t i = 0; i < ARRAY_SIZE(dimensions); i++) {
        const char *state = format_member(json_get(audit, dimensions[i]), "state", "none");
        if (!string_equal(state, "enforced")) {
            print(stdout, PLAIN, "%s%s %s", separator, dimensions[i], state);
            separator = ", ";
        }
    }
}

static bool blames_apparmor(struct json_object *entry)
{
    return string_starts_with(format_member(entry, "reason", ""), "AppArmor");
}

/* AppArmor's fix is long, and many entries need it. */
static void print_fix(struct json_object *entry)
{
    static bool apparmor_was_named;
    bool is_repeat = apparmor_was_named && blames_apparmor(entry);
    apparmor_was_named |= blames_apparmor(entry);
    print_line(stdout, CYAN, "%32sfix: %s", "", is_repeat ? "as above" : format_member(entry, "hint", ""));
}

static void print_entry(struct json_object *entry, const char *key)
{
    bool was_tried = json_get(entry, "works") != NULL;
    bool works = json_get_bool(entry, was_tried ? "works" : "available");
    const char *verdict = works ? "ok" : was_tried ? "FAILED" : "missing";
    bool is_untried = key && works && !was_tried;
    struct json_object *audit = json_get(entry, "audit");

    print(stdout, PLAIN, "  %-20s ", format_member(entry, "name", ""));
    if (is_untried)
        print(stdout, YELLOW, "%-9s", "untried");
    else
        print(stdout, works ? GREEN : was_tried ? RED : YELLOW, "%-*s", audit || !works ? 9 : 0, verdict);

    if (is_untried)
        print(stdout, PLAIN, "installed; name an image with --image to try it");
    else if (!works)
        print(stdout, PLAIN, "%s", format_member(entry, "reason", ""));
    else if (string_equal(key, "mode"))
        print(stdout, PLAIN, "with backend %s", format_member(audit, "backend", ""));
    else if (audit)
        print_reach(audit);
    print_newline(stdout);
    if (!works && *format_member(entry, "hint", ""))
        print_fix(entry);
    fflush(stdout);
}

/* With no `key`, the entries are only listed. */
static void examine(struct cli *cli, const char *heading, struct json_object *entries, const char *key)
{
    if (!cli->json) {
        print_newline(stdout);
        print_line(stdout, BOLD, "%s", heading);
    }
    JSON_EACH (entry, entries) {
        const char *name = json_get_string(entry, "name");
        if (string_equal(name, "auto") || string_equal(name, "macos") || string_equal(name, "windows"))
            continue;
        if (key && json_get_bool(entry, "available") &&
            (cli->target.amendments.image || !string_equal(name, "container")))
            try_out(cli, key, entry);
        if (!cli->json)
            print_entry(entry, key);
    }
}

/* What lifts AppArmor's restriction, if that is why the daemon cannot make namespaces. */
static const char *find_apparmor_fix(struct json_object *features)
{
    JSON_EACH (feature, features)
        if (json_string_is(feature, "name", "namespaces") && blames_apparmor(feature))
            return json_get_string(feature, "hint");
    return NULL;
}

/* The refusal of a run suggests a weaker backend. This fix is the better one, so it comes last. */
static void print_apparmor_fix(const char *fix)
{
    print_newline(stdout);
    print_line(stdout, YELLOW,
               "AppArmor keeps user namespaces from this daemon. Give it a profile, and start it anew:");
    print_line(stdout, PLAIN, "  %s", fix);
}

static void print_verdict(struct json_object *defaults)
{
    struct json_object *audit = json_get(defaults, "audit");
    print_newline(stdout);
    if (!audit) {
        print_line(stdout, RED, "'sbxctl run' does not work with the default policy: %s",
                   format_member(defaults, "reason", ""));
        if (*format_member(defaults, "hint", ""))
            print_line(stdout, CYAN, "fix: %s", format_member(defaults, "hint", ""));
        return;
    }
    print(stdout, GREEN, "'sbxctl run' works");
    print(stdout, PLAIN, " with backend %s in mode %s: ", format_member(audit, "backend", ""),
          format_member(audit, "mode", ""));
    print_reach(audit);
    print_newline(stdout);
}

static void doctor_main(struct cli *cli, char **argv)
{
    OPTIONS_PARSE(
        cli, argv, NO_OPERANDS,
        OPTION_TEXT(0, "image", "IMAGE", &cli->target.amendments.image, "Try backend container on this image"));
    struct json_object *info = cli_call(cli, "daemon.info", NULL);
    cli->target.source = scratch_source_make(cli);

    if (!cli->json)
        print_line(stdout, PLAIN, "sandboxd %s, %s, at %s", format_member(info, "version", ""),
                   json_get_bool(info, "privileged") ? "privileged" : "unprivileged", sbx_socket_path(cli->sbx));
    examine(cli, "Host", json_get(info, "features"), NULL);
    examine(cli, "Backends", json_get(info, "backends"), "backend");
    examine(cli, "Modes", json_get(info, "modes"), "mode");
    struct json_object *defaults = json_set_object(info, "defaults");
    try_out(cli, NULL, defaults);
    scratch_remove(TAKE_PTR(cli->target.source));

    cli->exit_code = json_get_bool(defaults, "works") ? EXIT_SUCCESS : EXIT_FAILURE;
    cli_conclude(cli, info);
    print_verdict(defaults);
    const char *apparmor_fix = find_apparmor_fix(json_get(info, "features"));
    if (apparmor_fix)
        print_apparmor_fix(apparmor_fix);
}

const struct verb verb_doctor = {
    .name = "doctor",
    .usage = "[OPTIONS]",
    .summary = "Try each backend and mode, and say what is missing",
    .details = "Exits with 0 if 'sbxctl run' works with the default policy.",
    .main = doctor_main,
};
