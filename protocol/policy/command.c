/* Reads shell text one word at a time, by POSIX quoting and with nothing expanded, to find the program that a request
 * names. The allow and deny lists look at that, not at what it goes on to run. */

#include "protocol/policy/command.h"

#include <fnmatch.h>
#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

#define WORD_BLANKS " \t\n"
#define ANY_COMMAND_OPTION "--any-command"
#define OPERATORS ";&|()<>"
#define NAME_START "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"

struct word {
    struct buffer text; /* with quotes removed */
    bool expands;       /* a shell might make something else of it */
    bool runs_code;     /* it has a command substitution, or quoting that only some shells know */
};

/* Skips `blanks` and escaped newlines. */
static const char *word_skip(const char *at, const char *blanks)
{
    for (at += strspn(at, blanks); at[0] == '\\' && at[1] == '\n';)
        at += 2 + strspn(at + 2, blanks);
    return at;
}

/* Notes what a shell makes of the byte at `at`, which is not escaped and not in single quotes. */
static void note_expansion(const char *at, bool quoted, struct word *word)
{
    if (*at == '$') {
        char next = *word_skip(at + 1, "");
        word->expands = true;
        word->runs_code |= next == '(' || next == '[' || (next == '\'' && !quoted);
        /* Quotes nest inside braces, which this reader does not follow. */
        word->runs_code |= next == '{' && at[1 + strcspn(at + 1, "}'\"\\$")] != '}';
    }
    word->runs_code |= *at == '`';
    word->expands |= !quoted && strchr("*?[{", *at);
}

/* Both take the byte after the opening quote, and return the closing one or NULL. */
static const char *read_single_quoted(const char *at, struct word *word)
{
    const char *close = strchr(at, '\'');
    if (close)
        buffer_append(&word->text, at, (size_t)(close - at));
    return close;
}

static const char *read_double_quoted(const char *at, struct word *word)
{
    for (; *at != '"'; at++) {
        if (!*at)
            return NULL;
        if (at[0] == '\\' && at[1] && strchr("$`\"\\\n", at[1])) {
            if (*++at == '\n')
                continue;
        } else if (!word->runs_code) {
            note_expansion(at, true, word);
        }
        buffer_append_byte(&word->text, *at);
    }
    return at;
}

/* Reads up to the first unquoted byte of `stops`, and returns where that is; NULL when a quote is left open. */
static const char *word_read(const char *at, const char *stops, struct word *out)
{
    for (; *at && !strchr(stops, *at); at++) {
        if (*at == '\'' || *at == '"') {
            at = *at == '"' ? read_double_quoted(at + 1, out) : read_single_quoted(at + 1, out);
            if (!at)
                return NULL;
        } else if (at[0] == '\\' && at[1]) {
            if (*++at != '\n')
                buffer_append_byte(&out->text, *at);
        } else {
            if (!out->runs_code)
                note_expansion(at, false, out);
            buffer_append_byte(&out->text, *at);
        }
    }
    return at;
}

static void word_free(struct word *word)
{
    buffer_free(&word->text);
}

int command_split(const char *text, struct strv *out, struct error *err)
{
    size_t count = 0;
    for (const char *at = word_skip(text, WORD_BLANKS); *at; at = word_skip(at, WORD_BLANKS)) {
        CLEANUP(word_free) struct word word = {0};
        at = word_read(at, WORD_BLANKS, &word);
        if (!at)
            return error_raise(err, ERROR_INVALID_PARAMS, "the command has a quote that is never closed");
        if (++count > LIMIT_REQUEST_VALUES)
            return error_raise(err, ERROR_INVALID_PARAMS, "the command has more than %d words", LIMIT_REQUEST_VALUES);
        strv_take(out, buffer_take(&word.text));
    }
    return count > 0 ? 0 : error_raise(err, ERROR_INVALID_PARAMS, "the command is empty");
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
    return (!word->expands || string_equal(text, "[")) && text[0] != '-' && names_find(indirect, text) < 0;
}

/* Whether `script` is one simple command. `ret_program` stays NULL when it only assigns or redirects. */
static bool script_find_program(const char *script, char **ret_program)
{
    static const char *const prefixes[] = {"exec", "command", "builtin", "time", NULL};
    const char *at = word_skip(script, WORD_BLANKS);
    for (; *at && *at != '#' && !strchr("\n;", *at); at = word_skip(at, " \t")) {
        size_t redirection = redirection_length(at);
        const char *start = word_skip(at + redirection, " \t");
        CLEANUP(word_free) struct word word = {0};
        at = word_read(start, WORD_BLANKS OPERATORS, &word);
        if (!at || at == start || word.runs_code)
            return false;
        if (*ret_program || redirection > 0 || is_assignment(start) ||
            names_find(prefixes, buffer_string(&word.text)) >= 0)
            continue;
        if (!word_names_program(&word))
            return false;
        *ret_program = buffer_take(&word.text);
    }
    at = *at == '#' ? strchrnul(at, '\n') : at + (*at == ';');
    return !*word_skip(at, WORD_BLANKS);
}

/* "/usr/bin/git" is git; "./git" is whatever the source put there. */
static bool is_installed_path(const char *program)
{
    static const char *const directories[] = {"",           "/bin/",           "/sbin/", "/usr/bin/",
                                              "/usr/sbin/", "/usr/local/bin/", NULL};
    cleanup_free char *directory = xmemdup(program, (size_t)(path_name(program) - program));
    return names_find(directories, directory) >= 0;
}

static bool pattern_matches(const char *pattern, const char *text)
{
    return string_equal(pattern, text) || fnmatch(pattern, text, FNM_PATHNAME) == 0;
}

bool command_pattern_denies(const char *pattern, const char *program)
{
    return pattern_matches(pattern, program) || pattern_matches(pattern, path_name(program));
}

static bool list_has(const struct strv *list, const char *text)
{
    STRV_EACH (pattern, list)
        if (pattern_matches(pattern, text))
            return true;
    return false;
}

static bool program_is_allowed(const struct policy *policy, const char *program, struct command_denial *ret)
{
    const char *name = path_name(program);
    bool denied = false;
    STRV_EACH (pattern, &policy->commands_deny)
        denied = denied || command_pattern_denies(pattern, program);
    bool listed = policy->commands_allow.count == 0 || list_has(&policy->commands_allow, program) ||
                  (is_installed_path(program) && list_has(&policy->commands_allow, name));
    if (listed && !denied)
        return true;

    snprintf(ret->program, sizeof(ret->program), "%s", program);
    snprintf(ret->reason, sizeof(ret->reason), "%.255s is %s the policy's commands.%s", program,
             denied ? "in" : "not in", denied ? "deny" : "allow");
    /* What a list cannot hold, or the field, only empty lists let through. */
    const char *entry = !denied && is_installed_path(program) ? name : program;
    cleanup_free char *word = text_shell_word(entry);
    bool can_be_listed =
        entry[0] && (strchr(entry, '/') || !strpbrk(entry, " \t\r\n")) && utf8_is_valid(entry, strlen(entry));
    if (!can_be_listed ||
        snprintf(ret->allow, sizeof(ret->allow), "--allow-command %s", word) >= (int)sizeof(ret->allow))
        snprintf(ret->allow, sizeof(ret->allow), ANY_COMMAND_OPTION);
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
    snprintf(ret->allow, sizeof(ret->allow), ANY_COMMAND_OPTION);
    return false;
}
