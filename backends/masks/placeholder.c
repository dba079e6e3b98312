/* A line of a secret can look like an assignment (base32 and base64 end in '='), so quoted values are followed to
 * their end, and one line that is not an assignment makes the whole file opaque. */

#include "backends/masks/placeholder.h"

#include "protocol/base/text.h"

#define NAME_BYTES 128
#define WORD_BYTES 14
#define DIGITS "0123456789"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LETTERS UPPER_CASE "abcdefghijklmnopqrstuvwxyz_"
#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Returns the end of the value's last line, or NULL when a quote is never closed. */
static const char *skip_value(const char *at)
{
    at += strspn(at, BLANKS);
    char quote = *at;
    if (quote == '"' || quote == '\'' || quote == '`') {
        for (at++; *at != quote; at++) {
            if (!*at)
                return NULL;
            at += quote != '\'' && at[0] == '\\' && at[1];
        }
    }
    for (; *at && *at != '\n'; at++)
        if (*at == '\\' && at[1 + strspn(at + 1, "\r")] == '\n')
            at = strchr(at, '\n');
    return at;
}

/* Whether nothing is assigned at `equals`, which may then be the padding of an encoded secret, with a label after. */
static bool value_is_empty(const char *equals)
{
    const char *value = equals + 1;
    if (strchr(BLANKS, equals[-1]))
        value += strspn(value, BLANKS);
    return !*value || strchr("=#\n" BLANKS, *value);
}

/* Upper-case words joined by '_', or one short word. Padding would bring base32 and base64 to a multiple of four. */
static bool is_plainly_a_name(const char *name, size_t size, const char *equals)
{
    if (equals[1] == '=' || strspn(name, UPPER_CASE DIGITS "_") != size)
        return false;
    for (size_t at = 0, word = 0; at < size; at += word + 1) {
        word = strspn(name + at, UPPER_CASE DIGITS);
        if (word > WORD_BYTES)
            return false;
    }
    return memchr(name, '_', size) || (strspn(name, UPPER_CASE) == size && (size + 1) % 4 != 0);
}

/* Returns the end of the assignment at `at`, or NULL when there is none. */
static const char *render_assignment(const char *at, struct buffer *out)
{
    bool exported = string_starts_with(at, "export ");
    if (exported)
        at += strlen("export") + strspn(at + strlen("export"), BLANKS);
    size_t size = strspn(at, LETTERS) > 0 ? strspn(at, LETTERS DIGITS ".") : 0;
    const char *equals = at + size + strspn(at + size, BLANKS);
    if (size == 0 || size > NAME_BYTES || *equals != '=')
        return NULL;
    if (!value_is_empty(equals) || is_plainly_a_name(at, size, equals))
        buffer_printf(out, "%s%.*s=" PLACEHOLDER_VALUE "\n", exported ? "export " : "", (int)size, at);
    return skip_value(equals + 1);
}

void placeholder_render(const char *content, size_t size, struct buffer *out)
{
    const char *at = strlen(content) == size ? content : NULL;
    if (at && string_starts_with(at, BYTE_ORDER_MARK))
        at += strlen(BYTE_ORDER_MARK);

    cleanup_buffer struct buffer names = {0};
    while (at && *at) {
        at += strspn(at, BLANKS "\n");
        at = !*at || *at == '#' ? strchrnul(at, '\n') : render_assignment(at, &names);
    }
    buffer_append_string(out, at && names.size > 0 ? names.data : "# " PLACEHOLDER_VALUE ": this file is masked\n");
}
