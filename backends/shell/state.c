/* The dump runs in a subshell, among the aliases, functions and options that it describes, so every command is
 * prefixed. Its output restores functions, aliases and options last, and prefixes its own commands from then on. */
#include "backends/shell/state.h"

#include "backends/shell/script.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define DUMP_END "} 2>/dev/null"
#define NAME_START "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"

#define SANDBOX_VARIABLES \
    "HOME TMPDIR TMP TEMP PWD http_proxy https_proxy ftp_proxy all_proxy no_proxy HTTP_PROXY HTTPS_PROXY FTP_PROXY " \
    "ALL_PROXY NO_PROXY NODE_USE_ENV_PROXY"
#define SHELL_VARIABLES "_ LINENO PPID SHLVL"
#define BASH_VARIABLES \
    "BASH BASHPID BASH_ALIASES BASH_ARGC BASH_ARGV BASH_ARGV0 BASH_CMDS BASH_COMMAND BASH_EXECUTION_STRING " \
    "BASH_LINENO BASH_MONOSECONDS BASH_REMATCH BASH_SOURCE BASH_SUBSHELL BASH_VERSION BASH_XTRACEFD COMP_WORDBREAKS " \
    "DIRSTACK EPOCHREALTIME EPOCHSECONDS FUNCNAME GROUPS HISTCMD PIPESTATUS RANDOM SECONDS SRANDOM " \
    "BASHOPTS BASH_VERSINFO EUID SHELLOPTS UID"

/* Bash turns errexit off in a command substitution, so that option is read from $-. Setting a compat option would
 * define BASH_COMPAT, which holds the level anyway. Unsetting extdebug resets two of set's options, so those follow. */
#define DUMP_BASH \
    "_sandboxd_flags=$-\n" \
    "\\builtin set +e\n" \
    "_sandboxd_options=$(\\builtin shopt -p; \\builtin set +o)\n" \
    "\\builtin set +a +u +o posix; \\builtin shopt -u nocasematch; \\builtin trap - ERR DEBUG RETURN\n" \
    "\\builtin declare -p | while IFS=' =' \\builtin read -r _sandboxd_word _sandboxd_kind _sandboxd_name _; do\n" \
    "  case $_sandboxd_word:$_sandboxd_kind in declare:-*) ;; *) \\builtin continue;; esac\n" \
    "  case $_sandboxd_name in _sandboxd_*|*[!A-Za-z0-9_]*) \\builtin continue;; esac\n" \
    "  case ' " SANDBOX_VARIABLES " " SHELL_VARIABLES " " BASH_VARIABLES " ' in\n" \
    "    *\" $_sandboxd_name \"*) \\builtin continue;; esac\n" \
    "  case $_sandboxd_kind in *r*) _sandboxd_word=$(\\builtin declare -p \"$_sandboxd_name\") || \\builtin " \
    "continue\n" \
    "    _sandboxd_kind=${_sandboxd_kind/r/}; \\builtin test \"$_sandboxd_kind\" != - || _sandboxd_kind=--\n" \
    "    \\builtin printf 'unset -v %s\\ndeclare %s %s\\n' \"$_sandboxd_name\" \"$_sandboxd_kind\" " \
    "\"${_sandboxd_word#* -* }\"\n" \
    "    \\builtin continue;; esac\n" \
    "  \\builtin printf 'unset -v %s\\n' \"$_sandboxd_name\"; \\builtin declare -p \"$_sandboxd_name\"\n" \
    "done\n" \
    "\\builtin printf 'shopt -s extglob\\n'\n" \
    "\\builtin declare -F | while IFS=' ' \\builtin read -r _ _sandboxd_kind _sandboxd_name; do\n" \
    "  case $_sandboxd_name in _sandboxd_*) \\builtin continue;; esac\n" \
    "  \\builtin declare -f -- \"$_sandboxd_name\"\n" \
    "  \\builtin test \"$_sandboxd_kind\" = -f ||\n" \
    "    \\builtin printf '\\\\builtin declare %s -- %q\\n' \"$_sandboxd_kind\" \"$_sandboxd_name\"\n" \
    "done\n" \
    "for _sandboxd_name in \"${!BASH_ALIASES[@]}\"; do\n" \
    "  \\builtin printf '\\\\builtin alias -- %q\\n' \"$_sandboxd_name=${BASH_ALIASES[$_sandboxd_name]}\"\n" \
    "done\n" \
    "\\builtin printf '\\\\builtin '; \\builtin umask -p\n" \
    "\\builtin printf '{\\n'\n" \
    "\\builtin printf '%s\\n' \"$_sandboxd_options\" | while IFS= \\builtin read -r _sandboxd_word; do\n" \
    "  case $_sandboxd_word in *' compat'*) ;; *) \\builtin printf '\\\\builtin %s\\n' \"$_sandboxd_word\";; esac\n" \
    "done\n" \
    "case $_sandboxd_flags in *e*) \\builtin printf '\\\\builtin set -e\\n';; esac\n"

/* An alias's value can span lines, so the listing only suggests names. */
#define DUMP_POSIX \
    "\\command unset " SANDBOX_VARIABLES " " SHELL_VARIABLES " " VARIABLE_STATUS " " VARIABLE_GONE "\n" \
    "\\command set; \\command export -p\n" \
    "\\command alias | while IFS== \\command read -r _sandboxd_name _; do\n" \
    "  _sandboxd_word=$(\\command alias \"$_sandboxd_name\") || \\command continue\n" \
    "  \\command printf '\\\\command alias %s\\n' \"$_sandboxd_word\"\n" \
    "done\n" \
    "\\command printf '\\\\command umask '; \\command umask\n" \
    "\\command printf '{\\n'\n" \
    "\\command set +o | while IFS= \\command read -r _sandboxd_word; do\n" \
    "  \\command printf '\\\\command %s\\n' \"$_sandboxd_word\"\n" \
    "done\n"

/* Both dialects leave a group open around the options, which keeps `set -x` from tracing the rest of them. */
const char shell_state_dump_script[] = "(\n"
                                       "case ${" VARIABLE_GONE "-} in cd) \\command unset -f cd;; esac\n"
                                       "case ${BASH_VERSION-} in ?*)\n" DUMP_BASH ";; *)\n" DUMP_POSIX ";; esac\n"
                                       "\\command printf '" DUMP_END "\\n'\n"
                                       ") 2>/dev/null\n";

static bool is_variable_name(const char *name)
{
    return strspn(name, NAME_START) > 0 && name[strspn(name, NAME_START "0123456789")] == '\0';
}

void shell_state_note_unset(const struct strv *env, struct buffer *out)
{
    STRV_EACH (entry, env) {
        cleanup_free char *name = xmemdup(entry, strcspn(entry, "="));
        if (is_variable_name(name))
            buffer_printf(out, "case ${%s+set} in '') \\command printf 'unset -v %s\\n';; esac\n", name, name);
    }
}

bool shell_state_is_whole(const struct buffer *dump)
{
    size_t size = strlen(DUMP_END "\n");
    return dump->size >= size && memcmp(dump->data + dump->size - size, DUMP_END "\n", size) == 0;
}

/* Only builtins: the sandbox may have no `cat`, and a here-document could be a file. */
const char shell_state_restore_script[] =
    "_sandboxd_dump=\n"
    "case ${BASH_VERSION-} in ?*) IFS= \\command read -r -d '' _sandboxd_dump || \\command :;;\n"
    "*) while IFS= \\command read -r _sandboxd_word; do _sandboxd_dump=\"$_sandboxd_dump$_sandboxd_word\n"
    "\"; done;; esac\n"
    "\\command eval \"\\command unset _sandboxd_dump _sandboxd_word; $_sandboxd_dump\" || \\command exit\n";

void shell_state_set_variable(const char *name, const char *value, struct buffer *out)
{
    if (!is_variable_name(name))
        return;
    if (!value) {
        buffer_printf(out, "\\command unset -v %s || \\command :\n", name);
        return;
    }
    buffer_printf(out, "\\command export %s=", name);
    script_append_quoted(out, value);
    buffer_append_string(out, " || \\command :\n");
}

void shell_state_set_status(int status, struct buffer *out)
{
    buffer_printf(out, "(\\command exit %d) && \\command :\n", status);
}
