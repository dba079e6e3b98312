#include "client/sbxctl/outcome.h"

#include <signal.h>

#include "client/sbxctl/cli.h"
#include "protocol/base/text.h"

#define DENIALS_SHOWN 20

static bool has_status(struct json_object *run, const char *status)
{
    return string_equal(json_get_string(run, "status"), status);
}

int outcome_exit_code(struct json_object *run)
{
    int number = (int)json_get_int(run, "signal", 0);
    int code = (int)json_get_int(run, "exit_code", EXIT_SANDBOX);
    if (has_status(run, "exited"))
        return code;
    if (has_status(run, "timed_out"))
        return EXIT_TIMED_OUT;
    if (has_status(run, "lost"))
        return EXIT_SANDBOX;
    if (number > 0)
        return EXIT_SIGNAL_BASE + number;
    /* A command that was stopped has not succeeded, even if it caught the signal and said so. */
    if (has_status(run, "limit_exceeded"))
        return code != 0 ? code : EXIT_SIGNAL_BASE + SIGKILL;
    return EXIT_SIGNAL_BASE + SIGTERM;
}

struct phrase outcome_phrase(struct json_object *run)
{
    if (has_status(run, "exited"))
        return format_phrase("exit %d", outcome_exit_code(run));
    if (has_status(run, "signaled"))
        return format_phrase("killed by %s", format_signal(json_get_int(run, "signal", 0)).text);
    if (has_status(run, "timed_out"))
        return format_phrase("timed out");
    if (has_status(run, "limit_exceeded"))
        return format_phrase("over limit %s", format_member(run, "limit", ""));
    return format_phrase("%s", format_member(run, "status", "unknown"));
}

enum style outcome_style(struct json_object *run)
{
    if (has_status(run, "running"))
        return CYAN;
    return outcome_exit_code(run) == 0 ? GREEN : RED;
}

void outcome_print_denials(FILE *out, struct json_object *run)
{
    struct json_object *denials = json_get(run, "denials");
    for (size_t i = 0; i < MIN(json_length(denials), DENIALS_SHOWN); i++) {
        struct json_object *denial = json_object_array_get_idx(denials, i);
        print(out, RED, "denied:");
        print_line(out, PLAIN, " %s: %s", format_member(denial, "target", ""), format_member(denial, "reason", ""));
        if (*format_member(denial, "allow", ""))
            print_line(out, PLAIN, "  to allow it: %s", format_member(denial, "allow", ""));
    }
    if (json_length(denials) > DENIALS_SHOWN)
        print_line(out, DIM, "  and %zu more, which 'sbxctl --json show %s' lists",
                   json_length(denials) - DENIALS_SHOWN, format_member(run, "run", ""));
}
