/* The allow and deny lists look at the program that a request names, not at what that program goes on to run. */

#include "protocol/policy/command.h"

#include <fnmatch.h>
#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"
#include "protocol/policy/words.h"

#define OPERATORS ";&|()<>"
#define NAME_START "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"

int command_split(const char *text, struct strv *out, struct error *err)
{
    size_t count = 0;
    for (const char *at = word_skip(text, WORD_BLANKS); *at; at = word_skip(at, WORD_BLANKS)) {
        cleanup_word struct word word = {0};
        at = word_read(at, WORD_BLANKS, &word);
        if (!at)
            return error_raise(err, ERROR_INVALID_PARAMS, "the command has a quote that is never closed");
        if (++count > LIMIT_REQUEST_VALUES)
            return error_raise(err, ERROR_INVALID_PARAMS, "the command has more than %d words", LIMIT_REQUEST_VALUES);
        strv_take(out, buffer_take(&word.text));
    }
    return count > 0 ? 0 : error_raise(err, ERROR_INVALID_PARAMS, "the command is empty");
}

static bool is_one_of(const char *text, const char *const *list)
{
    while (*list && !string_equal(*list, text))
        list++;
    return *list;
}

static bool is_assignment(const char *at)
{
    size_t size = strspn(at, NAME_START) > 0 ? strspn(at, NAME_START "0123456789") : 0;
    return size > 0 && (at[size] == '=' || string_starts_with(at + size, "+="));
}

/* The length of the redirection operator at `at`, or 0. "&>" is none: sh reads it as the end of a command. */
static size_t redirection_length(const char *at)
{
    size_t digits = strspn(at, "0123456789");
    size_t arrows = strspn(at + digits, "<>");
    size_t size = digits + arrows;
    return arrows == 0 ? 0 : size + (at[size] == '&' || (at[size] == '|' && at[size - 1] == '>'));
}

/* Whether `word` tells which program runs. Shell keywords and `eval` put that off until later. */
static bool word_names_program(const struct word *word)
{
    static const char *const indirect[] = {"eval", "!", "coproc", "trap", NULL};
    const char *text = buffer_string(&word->text);
    return (!word->expands || string_equal(text, "[")) && text[0] != '-' && !is_one_of(text, indirect);
}

/* Whether `script` is one simple command. `ret_program` stays NULL when it only assigns or redirects. */
static bool script_find_program(const char *script, char **ret_program)
{
    static const char *const prefixes[] = {"exec", "command", "builtin", "time", NULL};
    const char *at = word_skip(script, WORD_BLANKS);
    for (; *at && *at != '#' && !strchr("\n;", *at); at = word_skip(at, " \t")) {
        size_t redirection = redirection_length(at);
        const char *start = word_skip(at + redirection, " \t");
        cleanup_word struct word word = {0};
        at = word_read(start, WORD_BLANKS OPERATORS, &word);
        if (!at || at == start || word.runs_code)
            return false;
        if (*ret_program || redirection > 0 || is_assignment(start) || is_one_of(buffer_string(&word.text), prefixes))
            continue;
        if (!word_names_program(&word))
            return false;
        *ret_program = buffer_take(&word.text);
    }
    at = *at == '#' ? strchrnul(at, '\n') : at + (*at == ';');
    return !*word_skip(at, WORD_BLANKS);
}

static const char *program_name(const char *program)
{
    const char *slash = strrchr(program, '/');
    return slash ? slash + 1 : program;
}

/* "/usr/bin/git" is git; "./git" is whatever the source put there. */
static bool is_installed_path(const char *program)
{
    static const char *const directories[] = {"",           "/bin/",           "/sbin/", "/usr/bin/",
                                              "/usr/sbin/", "/usr/local/bin/", NULL};
    cleanup_free char *directory = xmemdup(program, (size_t)(program_name(program) - program));
    return is_one_of(directory, directories);
}

static bool list_has(const struct strv *list, const char *text)
{
    STRV_EACH (pattern, list)
        if (string_equal(pattern, text) || fnmatch(pattern, text, FNM_PATHNAME) == 0)
            return true;
    return false;
}

static bool program_is_allowed(const struct policy *policy, const char *program, struct command_denial *ret)
{
    const char *name = program_name(program);
    bool denied = list_has(&policy->commands_deny, program) || list_has(&policy->commands_deny, name);
    bool listed = policy->commands_allow.count == 0 || list_has(&policy->commands_allow, program) ||
                  (is_installed_path(program) && list_has(&policy->commands_allow, name));
    if (listed && !denied)
        return true;

    snprintf(ret->program, sizeof(ret->program), "%s", program);
    snprintf(ret->reason, sizeof(ret->reason), "%.255s is %s the policy's commands.%s", program,
             denied ? "in" : "not in", denied ? "deny" : "allow");
    snprintf(ret->allow, sizeof(ret->allow),
             denied ? "remove \"%.255s\" from commands.deny" : "add \"%.255s\" to commands.allow",
             denied ? name : program);
    return false;
}

bool command_is_allowed(const struct policy *policy, const struct strv *argv, const char *script,
                        struct command_denial *ret)
{
    if (policy->commands_allow.count == 0 && policy->commands_deny.count == 0)
        return true;
    if (!script)
        return program_is_allowed(policy, argv->count > 0 ? argv->items[0] : "", ret);

    cleanup_free char *program = NULL;
    if (script_find_program(script, &program))
        return !program || program_is_allowed(policy, program, ret);

    snprintf(ret->program, sizeof(ret->program), "%s", script);
    snprintf(ret->reason, sizeof(ret->reason),
             "with a command list in force, a string must be one simple command: no pipes, lists or substitutions");
    snprintf(ret->allow, sizeof(ret->allow), "run one command at a time, or empty commands.allow and commands.deny");
    return false;
}
