/* The shell's script. Every word is quoted or prefixed, so that the aliases, functions, options, IFS and PATH that
 * commands leave behind do not change its meaning. */
#include "backends/confine/shell/script.h"

/* Empty while a command runs, its status until that is reported, and unset otherwise. */
#define STATUS "_sandboxd_status"
#define OPTIONS "_sandboxd_options"
#define SILENCED " >/dev/null 2>&1"

#define EXIT_SYNTAX_ERROR 2
#define EXIT_NO_STREAMS 125

static const struct {
    const char *builtin;   /* runs the builtin, whatever function has its name */
    const char *abandon;   /* an error that unwinds every loop, function and eval, and that the shell survives */
    const char *setup;     /* once */
    const char *line_zero; /* makes the line after the next number 1 in error messages */
} dialects[] = {
    [DIALECT_POSIX] = {"command", "shift 999999", "", ""},
    /* Bash restores LINENO after a simple command, but not after the redirection of a compound one. */
    [DIALECT_BASH] = {"builtin", "builtin shift 1 2", "shopt -s expand_aliases\n",
                      "{ \\builtin :; } </dev/null${0:LINENO=-1:0}\n"},
};

static void append_quoted(struct buffer *out, const char *text)
{
    buffer_append_byte(out, '\'');
    for (const char *c = text; *c; c++) {
        if (*c == '\'')
            buffer_append_string(out, "'\\''");
        else
            buffer_append_byte(out, *c);
    }
    buffer_append_byte(out, '\'');
}

static void append_redirection(struct buffer *out, const char *operation, const char *directory, const char *name)
{
    buffer_printf(out, " %s", operation);
    append_quoted(out, directory);
    buffer_printf(out, "/%s", name);
}

void script_bootstrap(const char *directory, struct buffer *out)
{
    buffer_append_string(out, "cd ");
    append_quoted(out, directory);
    buffer_append_string(out, " || exit\n"
                              "[ -z \"$BASH_VERSION\" ] || exec -a bash \"$BASH\" " NAME_BASH_SCRIPT " \"$OLDPWD\"\n"
                              "exec sh " NAME_SH_SCRIPT " \"$OLDPWD\"\n");
}

void script_greeting(const char *directory, const char *resume, struct buffer *out)
{
    buffer_append_string(out, "cd \"$1\" || exit; set --\n");
    if (resume) {
        buffer_append_string(out, "cd ");
        append_quoted(out, resume);
        buffer_append_string(out, " 2>/dev/null\n");
    }
    buffer_append_string(out, "unset OLDPWD; printf '%d %s\\0' \"0${BASH_VERSION:+1}\" \"$PWD\"");
    append_redirection(out, ">|", directory, NAME_REPORT);
    buffer_append_string(out, " || exit\n");
}

/* Between commands the shell's own streams are closed, so what `set -x` prints about these lines goes nowhere. */
void script_setup(enum dialect dialect, struct buffer *out)
{
    buffer_printf(out, "trap 'case ${" STATUS "-idle} in \"\") " STATUS "=$?; \\%s 2>/dev/null;; esac' URG\n",
                  dialects[dialect].abandon);
    buffer_printf(out, "%sexec <&- >&- 2>&-\n", dialects[dialect].setup);
}

/* Takes the status, if a command ran, and closes its streams without being traced into them. Only `command` can
 * prefix exec, so a function of that name has to go. */
static void append_wrap_up(const char *builtin, struct buffer *out)
{
    buffer_printf(out,
                  "{ " STATUS "=${" STATUS "+${" STATUS ":-$?}}; " OPTIONS
                  "=$-; \\%s set +x; \\%s unset -f command; }" SILENCED,
                  builtin, builtin);
    buffer_printf(out, "; \\command exec <&- >&- 2>&-; case $" OPTIONS " in *x*) \\%s set -x;; esac", builtin);
}

/* The empty line at the end is read only once the report was attempted: see channel_is_exhausted(). */
static void append_report(const char *builtin, const char *directory, struct buffer *out)
{
    buffer_printf(out, "; \\%s printf '%%s %%s\\0' \"$" STATUS "\" \"${PWD-}\"", builtin);
    append_redirection(out, ">|", directory, NAME_REPORT);
    buffer_printf(out, " && \\%s unset " STATUS " " OPTIONS " || \\%s :\n\n", builtin, builtin);
}

/* The streams are opened with exec, not as redirections of eval, so that an EXIT trap still has them. */
static void append_body(const char *directory, const struct script_command *command, const char *builtin,
                        struct buffer *out)
{
    cleanup_buffer struct buffer body = {0};
    buffer_append_string(&body, "\\command exec");
    if (command->has_input)
        append_redirection(&body, "<", directory, NAME_STDIN);
    else
        buffer_append_string(&body, " </dev/null");
    append_redirection(&body, ">|", directory, NAME_STDOUT);
    append_redirection(&body, "2>|", directory, NAME_STDERR);
    buffer_printf(&body, " || \\%s exit %d", builtin, EXIT_NO_STREAMS);
    if (command->last_status != 0)
        buffer_printf(&body, "; { (\\%s exit %d) && \\%s :; }" SILENCED, builtin, command->last_status, builtin);
    buffer_printf(&body, "\n%s", command->text);
    append_quoted(out, body.data);
}

/* Inside eval, an open quote or here-document ends with the text. Behind the prefix, `&&` keeps `set -e` from judging
 * eval's status a second time, yet leaves it in force inside; the loop over nothing is a command that is not traced. */
void script_command(enum dialect dialect, const char *directory, const struct script_command *command,
                    struct buffer *out)
{
    const char *builtin = dialects[dialect].builtin;
    buffer_printf(out, "%s" STATUS "=; \\%s eval ", dialects[dialect].line_zero, builtin);
    append_body(directory, command, builtin, out);
    buffer_append_string(out, " && for _ in; do :; done; ");
    append_wrap_up(builtin, out);
    append_report(builtin, directory, out);
}

void script_reset_parser(int last_status, struct buffer *out)
{
    if (last_status == EXIT_SYNTAX_ERROR)
        buffer_append_string(out, "\\command eval \\) && \\builtin :\n");
}

void script_run_stored(const char *directory, struct buffer *out)
{
    buffer_append_string(out, "\\builtin eval \"$(");
    append_redirection(out, "<", directory, NAME_COMMAND);
    buffer_append_string(out, ")\"\n\n");
}

void script_report_again(const char *directory, struct buffer *out)
{
    append_wrap_up("builtin", out);
    buffer_append_string(out, "; \\unset -f builtin");
    append_report("builtin", directory, out);
}
