/* The shell's script. Every word is quoted or prefixed, so that the aliases, functions, options, IFS and PATH that
 * commands leave behind do not change its meaning. */
#include "backends/confine/shell/script.h"

/* Empty while a command runs, its status until that is reported, and unset otherwise. */
#define STATUS "_sandboxd_status"
#define TAKE_STATUS STATUS "=${" STATUS "+${" STATUS ":-$?}}\n"

static const struct {
    const char *builtin;    /* runs the builtin, whatever function has its name */
    const char *abandon;    /* an error that unwinds every loop, function and eval, and that the shell survives */
    const char *setup;      /* once */
    const char *first_line; /* makes the next line number 1 in error messages */
} dialects[] = {
    [DIALECT_POSIX] = {"command", "shift 999999", "", ""},
    /* Bash restores LINENO after a simple command, but not after the redirection of a compound one. */
    [DIALECT_BASH] = {"builtin", "builtin shift 1 2", "shopt -s expand_aliases\n",
                      "{ \\builtin :; } </dev/null${0:LINENO=0:0}\n"},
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

/* With its own streams closed, the shell has none to save while a command runs, which leaves every descriptor number
 * to the commands; and what `set -x` or a DEBUG trap prints about these lines goes nowhere. */
void script_setup(enum dialect dialect, struct buffer *out)
{
    buffer_printf(out, "trap 'case ${" STATUS "-idle} in \"\") " STATUS "=$?; \\%s 2>/dev/null;; esac' URG\n",
                  dialects[dialect].abandon);
    buffer_printf(out, "%sexec <&- >&- 2>&-\n", dialects[dialect].setup);
}

/* The empty line at the end is read only once the report was attempted: see channel_is_exhausted(). */
static void append_report(const char *builtin, const char *directory, struct buffer *out)
{
    buffer_printf(out, "\\%s printf '%%s %%s\\0' \"${" STATUS "-}\" \"${PWD-}\"", builtin);
    append_redirection(out, ">|", directory, NAME_REPORT);
    buffer_printf(out, " && \\%s unset " STATUS " || \\%s :\n\n", builtin, builtin);
}

void script_command(enum dialect dialect, const char *directory, const struct script_command *command,
                    struct buffer *out)
{
    const char *builtin = dialects[dialect].builtin;

    buffer_printf(out, "%s" STATUS "=; ", dialects[dialect].first_line);
    if (command->last_status != 0)
        buffer_printf(out, "(\\%s exit %d) && \\%s :; ", builtin, command->last_status, builtin);

    /* Inside eval, an open quote or here-document ends with the text. */
    buffer_printf(out, "\\%s eval ", builtin);
    if (command->text[0] == '-')
        buffer_append_string(out, "' '");
    append_quoted(out, command->text);
    if (command->has_input)
        append_redirection(out, "<", directory, NAME_STDIN);
    else
        buffer_append_string(out, " </dev/null");
    append_redirection(out, ">|", directory, NAME_STDOUT);
    append_redirection(out, "2>|", directory, NAME_STDERR);

    /* Behind the prefix, `&&` keeps `set -e` from judging eval's status a second time, yet leaves it in force inside.
     */
    buffer_printf(out, " && \\%s :\n" TAKE_STATUS, builtin);
    append_report(builtin, directory, out);
}

void script_run_stored(const char *directory, struct buffer *out)
{
    buffer_append_string(out, "\\builtin eval \"$(");
    append_redirection(out, "<", directory, NAME_COMMAND);
    buffer_append_string(out, ")\"\n\n");
}

void script_report_again(enum dialect dialect, const char *directory, struct buffer *out)
{
    buffer_printf(out, TAKE_STATUS "\\unset -f %s\n", dialects[dialect].builtin);
    append_report(dialects[dialect].builtin, directory, out);
}
