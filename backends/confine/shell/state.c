/* The dump runs in a subshell, among the aliases, functions and options that it describes, so every command is
 * prefixed. Its output restores functions, aliases and options last, and prefixes its own commands from then on. */
#include "backends/confine/shell/state.h"

#include "backends/confine/shell/script.h"

#define SANDBOX_VARIABLES \
    "HOME TMPDIR TMP TEMP PWD http_proxy https_proxy ftp_proxy all_proxy no_proxy HTTP_PROXY HTTPS_PROXY FTP_PROXY " \
    "ALL_PROXY NO_PROXY NODE_USE_ENV_PROXY"
#define SHELL_VARIABLES "_ LINENO PPID SHLVL"
#define BASH_VARIABLES \
    "BASH BASHPID BASH_ALIASES BASH_ARGC BASH_ARGV BASH_ARGV0 BASH_CMDS BASH_COMMAND BASH_EXECUTION_STRING " \
    "BASH_LINENO BASH_MONOSECONDS BASH_REMATCH BASH_SOURCE BASH_SUBSHELL BASH_VERSION BASH_XTRACEFD COMP_WORDBREAKS " \
    "DIRSTACK EPOCHREALTIME EPOCHSECONDS FUNCNAME GROUPS HISTCMD PIPESTATUS RANDOM SECONDS SRANDOM"

/* Bash turns errexit off in a command substitution, so that option is read from $-. Setting a compat option would
 * define BASH_COMPAT, which holds the level anyway. Unsetting extdebug resets two of set's options, so those follow. */
#define DUMP_BASH \
    "_sandboxd_flags=$-\n" \
    "\\builtin set +e\n" \
    "_sandboxd_options=$(\\builtin shopt -p; \\builtin set +o)\n" \
    "\\builtin set +a +u +o posix; \\builtin shopt -u nocasematch; \\builtin trap - ERR DEBUG RETURN\n" \
    "\\builtin declare -p | while IFS=' =' \\builtin read -r _sandboxd_word _sandboxd_kind _sandboxd_name _; do\n" \
    "  case $_sandboxd_word:$_sandboxd_kind in declare:-*r*) \\builtin continue;; declare:-*) ;;\n" \
    "    *) \\builtin continue;; esac\n" \
    "  case $_sandboxd_name in _sandboxd_*|*[!A-Za-z0-9_]*) \\builtin continue;; esac\n" \
    "  case ' " SANDBOX_VARIABLES " " SHELL_VARIABLES " " BASH_VARIABLES " ' in\n" \
    "    *\" $_sandboxd_name \"*) \\builtin continue;; esac\n" \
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
const char *shell_state_dump_script(void)
{
    return "(\n"
           "case ${" VARIABLE_GONE "-} in cd) \\command unset -f cd;; esac\n"
           "case ${BASH_VERSION-} in ?*)\n" DUMP_BASH ";; *)\n" DUMP_POSIX ";; esac\n"
           "\\command printf '} 2>/dev/null\\n'\n"
           ") 2>/dev/null\n";
}
