/* The shell's script. Every word is quoted or prefixed, so that the aliases, functions, options, IFS and PATH that
 * commands leave behind do not change its meaning. */
#include "backends/shell/script.h"

#include <limits.h>

#include "protocol/base/text.h"

#define STATUS VARIABLE_STATUS
#define GONE VARIABLE_GONE
#define OPTIONS "_sandboxd_options"
/* Between commands: the directory to report; "=" and the value of OLDPWD, or nothing; whether the shell left. */
#define HERE "_sandboxd_here"
#define PREVIOUS "_sandboxd_previous"
#define AWAY "_sandboxd_away"
#define SILENCED " >/dev/null 2>&1"

#define EXIT_SYNTAX_ERROR 2
#define EXIT_NO_STREAMS 125

static const struct {
    const char *builtin;   /* runs the builtin, whatever function has its name */
    const char *abandon;   /* an error that unwinds every loop, function and eval, and that the shell survives */
    const char *setup;     /* once */
    const char *line_zero; /* makes the line after the next number 1 in error messages */
    const char *describe;  /* prints what kind of command a name is */
} dialects[] = {
    [DIALECT_POSIX] = {"command", "shift 999999", "", "", "command -V"},
    /* Bash restores LINENO after a simple command, but not after the redirection of a compound one. */
    [DIALECT_BASH] = {"builtin", "builtin shift 1 2", "shopt -s expand_aliases\n",
                      "{ \\builtin :; } </dev/null${0:LINENO=-1:0}\n", "builtin type -t"},
};

void script_append_quoted(struct buffer *out, const char *text)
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
    script_append_quoted(out, directory);
    buffer_printf(out, "/%s", name);
}

static void append_aside(const struct script *script, struct buffer *out)
{
    script_append_quoted(out, script->directory);
    buffer_append_string(out, "/" NAME_ASIDE);
}

/* Follows a directory that the command renamed, through `cwd_link` because bash resolves even `cd -P .` by the old
 * name. Stays in one that it could not enter again by path, being closed or too deep. Can be repeated. */
static void append_step_aside(const struct script *script, struct buffer *out)
{
    if (!script->cwd_link)
        return;
    const char *builtin = dialects[script->dialect].builtin;
    buffer_printf(out, "; { case ${" GONE "-} in cd) \\%s unset -f cd;; esac; \\%s unset " GONE "; ", builtin, builtin);
    buffer_printf(out,
                  "case ${" HERE "+set} in '') " HERE "=${PWD-} " PREVIOUS "=${OLDPWD+=$OLDPWD}; "
                  "\\%s test . -ef \"${" HERE "##[!/]*}\" || "
                  "{ \\%s cd -P %s && \\%s test . -ef \"${PWD##/proc/*}\" && " HERE "=$PWD; };; esac; ",
                  builtin, builtin, script->cwd_link, builtin);
    buffer_printf(out, "\\%s test -x . && \\%s test \"${#" HERE "}\" -lt %d && " AWAY "= && \\%s cd -P ", builtin,
                  builtin, PATH_MAX, builtin);
    append_aside(script, out);
    buffer_printf(out, "; } || \\%s :", builtin);
}

/* The shell's own cd would take `..` from where the shell waited. This function takes it from the lost directory. */
static void append_way_out(const struct script *script, struct buffer *out)
{
    const char *builtin = dialects[script->dialect].builtin;
    cleanup_buffer struct buffer function = {0};
    buffer_append_string(&function, "cd() { case $#:${1-} in 1:.|1:..|1:./*|1:../*) "
                                    "\\command set -- \"$PWD\" \"$1/\"; "
                                    "while \\command :; do case $2 in "
                                    "./*) \\command set -- \"$1\" \"${2#*/}\";; "
                                    "../*) \\command set -- \"${1%/*}\" \"${2#*/}\";; "
                                    "*) \\command break;; esac; done; "
                                    "\\command set -- \"$1/$2\";; esac; ");
    buffer_printf(&function, "\\%s cd \"$@\" && \\%s unset -f cd && " GONE "=; }", builtin, builtin);

    buffer_printf(out, "case $(\\%s cd) in builtin|*' shell builtin') " GONE "=cd; \\%s eval ",
                  dialects[script->dialect].describe, builtin);
    script_append_quoted(out, function.data);
    buffer_append_string(out, ";; esac");
}

/* A read-only OLDPWD makes cd fail although it has changed the directory, and must not be assigned to. */
static void append_step_back(const struct script *script, const char *cwd, struct buffer *out)
{
    if (!script->cwd_link)
        return;
    const char *builtin = dialects[script->dialect].builtin;
    buffer_append_string(out, "{ " HERE "=");
    script_append_quoted(out, cwd);
    buffer_printf(out,
                  "; case ${" AWAY "+set} in set) \\%s cd -L \"$" HERE "\" || \\%s test . -ef \"$" HERE "\" || "
                  "{ " GONE "=; \\%s cd -P ",
                  builtin, builtin, builtin);
    append_aside(script, out);
    buffer_printf(out, "; \\%s export \"PWD=$" HERE "\"; ", builtin);
    append_way_out(script, out);
    buffer_printf(out,
                  "; };; esac; \\%s test \"${OLDPWD+=$OLDPWD}\" = \"${" PREVIOUS "-}\" || case ${" PREVIOUS "-} in "
                  "'') \\%s unset OLDPWD;; *) OLDPWD=${" PREVIOUS "#=};; esac; "
                  "\\%s unset " HERE " " PREVIOUS " " AWAY "; } || \\%s :\n",
                  builtin, builtin, builtin, builtin);
}

static void append_notice_if_gone(const char *builtin, const char *cwd, struct buffer *out)
{
    cleanup_free char *shown = text_escaped(cwd);
    buffer_printf(out,
                  "; { case ${" GONE "+set} in set) \\%s printf 'sandboxd: the directory %%s is gone, so this command "
                  "runs in an empty one; cd to another\\n' ",
                  builtin);
    script_append_quoted(out, shown);
    buffer_append_string(out, ";; esac; } >&2 2>/dev/null");
}

void script_bootstrap(const char *directory, struct buffer *out)
{
    buffer_append_string(out, "cd ");
    script_append_quoted(out, directory);
    buffer_append_string(out, " || exit\n"
                              "[ -z \"$BASH_VERSION\" ] || exec -a bash \"$BASH\" " NAME_BASH_SCRIPT " \"$OLDPWD\"\n"
                              "exec sh " NAME_SH_SCRIPT " \"$OLDPWD\"\n");
}

void script_greeting(const struct script *script, const char *resume, struct buffer *out)
{
    buffer_append_string(out, "cd \"$1\" || exit; set --\n");
    if (resume) {
        buffer_append_string(out, "cd ");
        script_append_quoted(out, resume);
        buffer_append_string(out, " 2>/dev/null\n");
    }
    buffer_append_string(out, "unset OLDPWD");
    append_step_aside(script, out);
    buffer_append_string(out, "; printf '%d %s\\0' \"0${BASH_VERSION:+1}\" \"${" HERE "-$PWD}\"");
    append_redirection(out, ">|", script->directory, NAME_REPORT);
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

/* The empty line at the end is read only once the report was attempted: see fifos_is_exhausted(). */
static void append_report(const struct script *script, struct buffer *out)
{
    const char *builtin = dialects[script->dialect].builtin;
    append_step_aside(script, out);
    buffer_printf(out, "; \\%s printf '%%s %%s\\0' \"$" STATUS "\" \"${" HERE "-${PWD-}}\"", builtin);
    append_redirection(out, ">|", script->directory, NAME_REPORT);
    buffer_printf(out, " && \\%s unset " STATUS " " OPTIONS " || \\%s :\n\n", builtin, builtin);
}

/* The streams are opened with exec, not as redirections of eval, so that an EXIT trap still has them. */
static void append_body(const struct script *script, const struct script_command *command, struct buffer *out)
{
    const char *builtin = dialects[script->dialect].builtin;
    const char *directory = script->directory;
    cleanup_buffer struct buffer body = {0};
    buffer_append_string(&body, "\\command exec");
    if (command->has_input)
        append_redirection(&body, "<", directory, NAME_STDIN);
    else
        buffer_append_string(&body, " </dev/null");
    append_redirection(&body, ">|", directory, NAME_STDOUT);
    if (command->merges_stderr)
        buffer_append_string(&body, " 2>&1");
    else
        append_redirection(&body, "2>|", directory, NAME_STDERR);
    buffer_printf(&body, " || \\%s exit %d", builtin, EXIT_NO_STREAMS);
    if (script->cwd_link)
        append_notice_if_gone(builtin, command->cwd, &body);
    if (command->last_status != 0)
        buffer_printf(&body, "; { (\\%s exit %d) && \\%s :; }" SILENCED, builtin, command->last_status, builtin);
    buffer_printf(&body, "\n%s", command->text);
    script_append_quoted(out, body.data);
}

/* Inside eval, an open quote or here-document ends with the text. Behind the prefix, `&&` keeps `set -e` from judging
 * eval's status a second time, yet leaves it in force inside; the loop over nothing is a command that is not traced. */
void script_command(const struct script *script, const struct script_command *command, struct buffer *out)
{
    const char *builtin = dialects[script->dialect].builtin;
    append_step_back(script, command->cwd, out);
    buffer_printf(out, "%s" STATUS "=; \\%s eval ", dialects[script->dialect].line_zero, builtin);
    append_body(script, command, out);
    buffer_append_string(out, " && for _ in; do :; done; ");
    append_wrap_up(builtin, out);
    append_report(script, out);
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

void script_report_again(const struct script *script, struct buffer *out)
{
    append_wrap_up("builtin", out);
    buffer_append_string(out, "; \\unset -f builtin");
    append_report(script, out);
}
