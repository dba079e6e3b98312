#include "client/sbxctl/outcome.h"

#include <signal.h>

#include "client/sbxctl/cli.h"

#define DENIALS_SHOWN 20

int outcome_exit_code(struct json_object *run)
{
    int number = (int)json_get_int(run, "signal", 0);
    int code = (int)json_get_int(run, "exit_code", EXIT_SANDBOX);
    if (json_string_is(run, "status", "exited"))
        return code;
    if (json_string_is(run, "status", "timed_out"))
        return EXIT_TIMED_OUT;
    if (json_string_is(run, "status", "lost"))
        return EXIT_SANDBOX;
    if (number > 0)
        return EXIT_SIGNAL_BASE + number;
    /* A command that was stopped has not succeeded, even if it caught the signal and said so. */
    if (json_string_is(run, "status", "limit_exceeded"))
        return code != 0 ? code : EXIT_SIGNAL_BASE + SIGKILL;
    return EXIT_SIGNAL_BASE + SIGTERM;
}

struct phrase outcome_phrase(struct json_object *run)
{
    if (json_string_is(run, "status", "exited"))
        return format_phrase("exit %d", outcome_exit_code(run));
    if (json_string_is(run, "status", "signaled"))
        return format_phrase("killed by %s", format_signal(json_get_int(run, "signal", 0)).text);
    if (json_string_is(run, "status", "timed_out"))
        return format_phrase("timed out");
    if (json_string_is(run, "status", "limit_exceeded"))
        return format_phrase("over limit %s", format_member(run, "limit", ""));
    return format_phrase("%s", format_member(run, "status", "unknown"));
}

enum style outcome_style(struct json_object *run)
{
    if (json_string_is(run, "status", "running"))
        return CYAN;
    return outcome_exit_code(run) == 0 ? GREEN : RED;
}

void outcome_print_denial(FILE *out, struct json_object *denial)
{
    print_tagged(out, RED, "denied:", "%s: %s", format_member(denial, "target", ""),
                 format_member(denial, "reason", ""));
    if (*format_member(denial, "allow", ""))
        print_line(out, PLAIN, "  to allow it: %s", format_member(denial, "allow", ""));
}

void outcome_print_denials(FILE *out, struct json_object *run)
{
    struct json_object *denials = json_get(run, "denials");
    for (size_t i = 0; i < MIN(json_length(denials), DENIALS_SHOWN); i++)
        outcome_print_denial(out, json_object_array_get_idx(denials, i));
    if (json_length(denials) > DENIALS_SHOWN)
        print_line(out, DIM, "  and %zu more, which 'sbxctl --json show %s' lists",
                   json_length(denials) - DENIALS_SHOWN, format_member(run, "run", ""));
}
