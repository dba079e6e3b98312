/* Settings that go by lines: INI, TOML, YAML, Java's properties, and npm's and Yarn's own. One reader serves them all,
 * because it only has to find where a setting ends. A setting that goes takes along all that may belong to it. */

#include "backends/masks/redact.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define BLANKS " \t\r"
#define NAME_ENDS " \t\r\n\"',=[]{}"
#define GRADLE_OWN_PROPERTY "org.gradle.project."
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The end of the quoted text at `at`. A single quote that its line does not close is an apostrophe. */
static const char *skip_quoted(const char *at)
{
    const char *triple = *at == '"' ? "\"\"\"" : "'''";
    if (string_starts_with(at, triple)) {
        const char *end = strstr(at + strlen(triple), triple);
        return end ? end + strlen(triple) : strchr(at, '\0');
    }
    const char *end = at + 1;
    for (; *end && *end != *at && (*end != '\n' || *at == '"'); end++)
        end += *at == '"' && end[0] == '\\' && end[1];
    return *end == *at ? end + 1 : *at == '"' ? end : at + 1;
}

/* Appends one setting without its comments: a line, and those that a backslash, a quote or a bracket joins to it.
 * Returns where the next begins. */
static const char *read_setting(const char *at, struct buffer *out)
{
    int open_brackets = 0;
    const char *first = at + strspn(at, BLANKS);
    for (const char *start = at; *at;) {
        bool follows_blank = at == start || strchr(BLANKS "\n", at[-1]);
        const char *end = at + 1;
        if ((follows_blank && (*at == '#' || *at == ';')) || (at == first && *at == '!')) {
            at = strchrnul(at, '\n');
            continue;
        }
        if (*at == '\n' && open_brackets <= 0)
            return end;
        if (*at == '"' || *at == '\'')
            end = skip_quoted(at);
        else if (*at == '\\' && at[1 + strspn(at + 1, "\r")] == '\n')
            end = strchr(at, '\n') + 1;
        open_brackets += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        buffer_append(out, at, (size_t)(end - at));
        at = end;
    }
    return at;
}

/* Every word is taken for a name, since a value may hold options. Paths and addresses are not. */
static bool speaks_of_secret(const char *setting)
{
    for (const char *at = setting; *(at += strspn(at, NAME_ENDS));) {
        size_t size = strcspn(at, NAME_ENDS);
        const char *scheme = memmem(at, size, "://", strlen("://"));
        bool is_path = at != setting && (at[0] == '~' || (at[0] == '/' && at[1] != '/'));
        if (!is_path && redact_name_is_secret(at, scheme ? (size_t)(scheme - at) : size))
            return true;
        /* npm's names for one registry follow its address. */
        const char *suffix = scheme ? memmem(at, size, "/:", strlen("/:")) : NULL;
        if (suffix && redact_name_is_secret(suffix, size - (size_t)(suffix - at)))
            return true;
        at += scheme ? strcspn(at, " \t\r\n\"'") : size;
    }
    return false;
}

static const char *value_of(const char *setting)
{
    const char *value = setting + strcspn(setting, "=: \t");
    return value + strspn(value, "=: \t");
}

/* Such as always-auth=true. */
static bool is_switch(const char *setting)
{
    const char *value = value_of(setting);
    size_t size = strcspn(value, BLANKS);
    return !value[size + strspn(value + size, BLANKS)] &&
           ((size == strlen("true") && string_starts_with(value, "true")) ||
            (size == strlen("false") && string_starts_with(value, "false")));
}

static bool is_trusted(const struct settings_format *format, const char *setting)
{
    for (const char *const *prefix = format->trusted; prefix && *prefix; prefix++)
        if (string_starts_with(setting, *prefix) && !string_starts_with(setting, GRADLE_OWN_PROPERTY))
            return true;
    const char *value = value_of(setting);
    return !format->trusted || redact_value_is_plain(value, strlen(value));
}

/* A word alone on its line may be a token that was pasted there. */
static bool has_setting_form(const char *setting)
{
    return strpbrk(setting, "=:") || setting[0] == '[' || setting[0] == '-' || strchr(setting, '.') ||
           setting[strcspn(setting, BLANKS) + strspn(setting + strcspn(setting, BLANKS), BLANKS)];
}

bool redact_lines(const struct settings_format *format, const char *text, struct buffer *out)
{
    if (string_starts_with(text, BYTE_ORDER_MARK))
        text += strlen(BYTE_ORDER_MARK);
    bool drops_section = false;
    ssize_t dropped_indent = -1;
    bool dropped_item = false;
    while (*text) {
        cleanup_buffer struct buffer line = {0};
        text = read_setting(text, &line);
        ssize_t indent = (ssize_t)strspn(buffer_string(&line), BLANKS);
        const char *setting = buffer_string(&line) + indent;
        if (!setting[0])
            continue;
        /* YAML lets a list stand as far left as its name. */
        bool is_item = string_starts_with(setting, "- ");
        bool is_section = setting[0] == '[' && (indent == 0 || dropped_indent < 0);
        if (!is_section &&
            (drops_section || (dropped_indent >= 0 && indent + (is_item && !dropped_item) > dropped_indent)))
            continue;

        cleanup_buffer struct buffer clean = {0};
        bool is_kept = (indent > 0 || has_setting_form(setting)) &&
                       (is_switch(setting) || !speaks_of_secret(setting)) && is_trusted(format, setting) &&
                       redact_clean_value(line.data, line.size, &clean) &&
                       !content_is_secret(CONTENT_SETTINGS, buffer_string(&clean), clean.size);
        if (is_kept)
            buffer_printf(out, "%s\n", buffer_string(&clean));
        drops_section = is_section && !is_kept;
        dropped_indent = is_kept ? -1 : indent;
        dropped_item = is_item;
    }
    return true;
}
