/* sbxctl show: one run: its record, its audit and its output. */
#include "client/sbxctl/changes/show.h"
#include "client/sbxctl/outcome.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/text.h"
#include "protocol/policy/policy.h"

#define TAIL_LINES 20

static void print_field(const char *label, enum style style, const char *value)
{
    print(stdout, DIM, "%-11s", label);
    print_line(stdout, style, "%s", value);
}

static void print_path_field(const char *label, struct json_object *run, const char *key)
{
    cleanup_free char *path = json_get_path(run, key);
    if (path && *path)
        print_field(label, PLAIN, path);
}

static void print_facts(struct json_object *run)
{
    cleanup_free char *command = format_command(run);
    struct json_object *resources = json_get(run, "resources");
    print_field("Run", BOLD, format_member(run, "run", ""));
    print_field("Command", PLAIN, command);
    print_field("Result", outcome_style(run), outcome_phrase(run).text);
    print_field("Started", PLAIN, format_time(json_get_int(run, "started_at", 0)).text);
    print_field("Took", PLAIN,
                format_phrase("%s (CPU %s, peak memory %s)", format_duration(json_get_int(run, "duration_ms", 0)).text,
                              format_duration(json_get_int(resources, "cpu_ms", 0)).text,
                              format_size(json_get_int(resources, "max_rss_bytes", 0)).text)
                    .text);
    print_path_field("Source", run, "source");
    print_path_field("Directory", run, "cwd");
    print_path_field("Workspace", run, "workspace");
    print_path_field("Shell", run, "shell");
    struct json_object *metadata = json_get(run, "metadata");
    if (json_object_is_type(metadata, json_type_object) && json_object_object_length(metadata) > 0)
        print_field("Metadata", PLAIN, json_object_to_json_string_ext(metadata, JSON_C_TO_STRING_NOSLASHESCAPE));
}

static void print_dimension(struct json_object *audit, const char *name, bool with_evidence)
{
    struct json_object *dimension = json_get(audit, name);
    const char *state = format_member(dimension, "state", "unknown");
    cleanup_free char *mechanisms = format_list(json_get(dimension, "mechanisms"));
    print(stdout, PLAIN, "  %-13s", name);
    print(stdout,
          string_equal(state, "enforced")  ? GREEN
          : string_equal(state, "partial") ? YELLOW
                                           : RED,
          "%-*s", *mechanisms ? 10 : 0, state);
    print_line(stdout, PLAIN, "%s", mechanisms);
    for (size_t i = 0; i < json_length(json_get(dimension, "gaps")); i++)
        print_line(stdout, PLAIN, "    gap: %s", format_item(json_get(dimension, "gaps"), i));

    struct json_object *evidence = json_get(dimension, "evidence");
    if (!with_evidence || !json_object_is_type(evidence, json_type_object))
        return;
    json_object_object_foreach (evidence, key, value)
        print_line(stdout, DIM, "    %s = %s", key,
                   json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE));
}

static void print_audit(struct json_object *audit, bool with_evidence)
{
    print_newline(stdout);
    print_line(stdout, BOLD, "Audit: %s, by backend %s in mode %s",
               json_get_bool(audit, "full") ? "fully confined" : "NOT fully confined",
               format_member(audit, "backend", "unknown"), format_member(audit, "mode", "unknown"));
    for (int i = 0; i < DIMENSION_COUNT; i++)
        print_dimension(audit, dimension_names[i], with_evidence);
    print_line(stdout, PLAIN, "  %-13s%s", "policy", format_member(audit, "policy_hash", "unknown"));
    for (size_t i = 0; i < json_length(json_get(audit, "relaxed")); i++)
        print_line(stdout, YELLOW, "    relaxed: %s", format_item(json_get(audit, "relaxed"), i));
    for (size_t i = 0; i < json_length(json_get(audit, "wide_grants")); i++)
        print_line(stdout, YELLOW, "    wide grant: %s", format_item(json_get(audit, "wide_grants"), i));

    struct json_object *chain = json_get(audit, "chain");
    if (chain)
        print_line(stdout, PLAIN, "  %-13s%s (link %s)", "chain", format_member(chain, "hash", ""),
                   format_count(json_get_int(chain, "sequence", 0)).text);
    struct json_object *escalation = json_get(audit, "escalation");
    if (escalation)
        print_line(stdout, YELLOW, "  %-13s%s at %s; the reason given: %s", "escalation",
                   format_member(escalation, "decision", ""),
                   format_time(json_get_int(escalation, "decided_at", 0)).text,
                   format_member(escalation, "reason", ""));
}

static void print_tail(struct json_object *run, const char *stream)
{
    cleanup_buffer struct buffer output = {0};
    json_get_bytes(run, stream, &output);
    if (output.size == 0)
        return;
    size_t end = output.size - (output.data[output.size - 1] == '\n');
    size_t start = end;
    for (int lines = 0; start > 0; start--)
        if (output.data[start - 1] == '\n' && ++lines == TAIL_LINES)
            break;

    print_newline(stdout);
    print_line(stdout, BOLD, "%s%s:", stream,
               start > 0 ? format_phrase(" (the last %d lines; --output has the rest)", TAIL_LINES).text : "");
    print_text(stdout, PLAIN, output.data + start, end - start);
    print_newline(stdout);
}

static void print_run(struct json_object *run, bool with_evidence)
{
    print_facts(run);
    if (json_get(run, "audit"))
        print_audit(json_get(run, "audit"), with_evidence);
    if (!json_string_is(run, "status", "running")) {
        print_newline(stdout);
        print_line(stdout, BOLD, "Made %s", format_summary(json_get(run, "summary")).text);
        run_changes_print(stdout, run);
    }
    outcome_print_denials(stdout, run);
    print_warnings(stdout, run);
    print_tail(run, "stdout");
    print_tail(run, "stderr");
}

static void write_stream(struct json_object *run, const char *stream, FILE *out)
{
    cleanup_buffer struct buffer output = {0};
    json_get_bytes(run, stream, &output);
    if (print_is_terminal(out))
        print_text(out, PLAIN, buffer_string(&output), output.size);
    else
        fwrite(buffer_string(&output), 1, output.size, out);
    fflush(out);

    struct json_object *omitted = json_get(run, format_phrase("%s_omitted", stream).text);
    if (json_get_int(omitted, "bytes", 0) > 0)
        print_line(stderr, YELLOW, "sbxctl: %s of %s were not kept",
                   format_size(json_get_int(omitted, "bytes", 0)).text, stream);
}

static void write_output(struct json_object *run)
{
    write_stream(run, "stdout", stdout);
    write_stream(run, "stderr", stderr);
}

static void follow(struct cli *cli, struct json_object *params)
{
    /* Under --json there is one result, at the end. */
    json_set_string(params, "until", cli->json ? "exit" : "output");
    for (;;) {
        struct json_object *run = cli_conclude(cli, cli_call(cli, "run.wait", json_object_get(params)));
        write_output(run);
        if (!json_string_is(run, "status", "running")) {
            outcome_print_denials(stderr, run);
            print_line(stderr, BOLD, "sbxctl: %s after %s, with %s", outcome_phrase(run).text,
                       format_duration(json_get_int(run, "duration_ms", 0)).text,
                       format_summary(json_get(run, "summary")).text);
            run_changes_print(stderr, run);
            return;
        }
        json_set(params, "cursor", json_object_get(json_get(run, "next_cursor")));
    }
}

static void show_main(struct cli *cli, char **argv)
{
    bool wants_follow = false;
    bool only_output = false;
    bool with_evidence = false;
    OPTIONS_PARSE(cli, argv, OPERANDS(1, 1),
                  OPTION_FLAG('f', "follow", &wants_follow, "Print its output as it comes, until it ends"),
                  OPTION_FLAG('o', "output", &only_output, "Print only its stdout and stderr"),
                  OPTION_FLAG(0, "evidence", &with_evidence, "Add the facts behind the audit"));

    cleanup_json struct json_object *params = json_new_object_with("run", cli_operand(cli));
    if (wants_follow) {
        follow(cli, params);
        return;
    }

    struct json_object *run = cli_conclude(cli, cli_call(cli, "run.get", json_object_get(params)));
    if (only_output)
        write_output(run);
    else
        print_run(run, with_evidence);
}

const struct verb verb_show = {
    .name = "show",
    .usage = "[OPTIONS] RUN",
    .summary = "Show a run: its result, audit, changes and output",
    .main = show_main,
};
