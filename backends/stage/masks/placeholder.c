/* A line of a secret can look like an assignment (base64 ends in '='), so quoted values are followed to their end,
 * and one line that is not an assignment makes the whole file opaque. */

#include "backends/stage/masks/placeholder.h"

#include "protocol/base/text.h"

#define NAME_BYTES 128
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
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

/* Whether `name` followed by `value` could as well be the padded end of a base64 text. */
static bool looks_like_base64(const char *name, size_t size, const char *value)
{
    bool has_lower_case = false;
    for (size_t i = 0; i < size; i++)
        has_lower_case |= name[i] >= 'a' && name[i] <= 'z';
    value += strspn(value, "=" BLANKS);
    return has_lower_case && (!*value || *value == '\n');
}

/* Returns the end of the assignment at `at`, or NULL when there is none. */
static const char *render_assignment(const char *at, struct buffer *out)
{
    bool exported = string_starts_with(at, "export ");
    if (exported)
        at += strlen("export") + strspn(at + strlen("export"), BLANKS);
    size_t size = strspn(at, LETTERS) > 0 ? strspn(at, LETTERS "0123456789.") : 0;
    const char *equals = at + size + strspn(at + size, BLANKS);
    if (size == 0 || size > NAME_BYTES || *equals != '=')
        return NULL;
    if (!looks_like_base64(at, size, equals + 1))
        buffer_printf(out, "%s%.*s=" PLACEHOLDER_VALUE "\n", exported ? "export " : "", (int)size, at);
    return skip_value(equals + 1);
}

void placeholder_render(const char *content, size_t size, struct buffer *out)
{
    cleanup_buffer struct buffer text = {0};
    buffer_append(&text, content, size);
    const char *at = strlen(buffer_string(&text)) == size ? buffer_string(&text) : NULL;
    if (at && string_starts_with(at, BYTE_ORDER_MARK))
        at += strlen(BYTE_ORDER_MARK);

    cleanup_buffer struct buffer names = {0};
    while (at && *at) {
        at += strspn(at, BLANKS "\n");
        at = !*at || *at == '#' ? strchrnul(at, '\n') : render_assignment(at, &names);
    }
    buffer_append_string(out, at && names.size > 0 ? names.data : "# " PLACEHOLDER_VALUE ": this file is masked\n");
}
