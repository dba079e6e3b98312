#include "daemon/server/config/ini_file.h"

#include <ini.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r\v\f"

struct reading {
    const char *next;
    const char *end;
    int line;
    ini_visitor *visit;
    void *context;
    int result;
    struct error *err;
};

static int visit_section(struct reading *reading, const char *line)
{
    const char *close = strchr(line, ']');
    if (!close)
        return error_raise(reading->err, ERROR_INVALID_PARAMS, "the section's name lacks its ']'");
    const char *rest = close + 1 + strspn(close + 1, BLANKS);
    if (*rest && *rest != '#' && *rest != ';')
        return error_raise(reading->err, ERROR_INVALID_PARAMS, "a section's name must stand alone on its line");

    cleanup_free char *name = xmemdup(line + 1, close - line - 1);
    return reading->visit(reading->context, name, NULL, NULL, reading->err);
}

static int copy_line(struct reading *reading, char *out, size_t limit)
{
    const char *start = reading->next;
    const char *stop = memchr(start, '\n', reading->end - start) ?: reading->end;
    reading->next = stop < reading->end ? stop + 1 : stop;
    reading->line++;

    if (memchr(start, '\0', stop - start))
        return error_raise(reading->err, ERROR_INVALID_PARAMS, "the line holds a NUL: save the file as UTF-8");
    start += strspn(start, BLANKS);
    while (stop > start && strchr(BLANKS, stop[-1]))
        stop--;
    size_t length = stop - start;
    /* With CR alone as the line ending, one comment would swallow every setting. */
    if (memchr(start, '\r', length))
        return error_raise(reading->err, ERROR_INVALID_PARAMS, "lines must end with LF or CRLF, not CR alone");
    if (length > limit)
        return error_raise(reading->err, ERROR_INVALID_PARAMS,
                           "the line is longer than %zu bytes; a list can go on by repeating its key", limit);

    memcpy(out, start, length);
    out[length] = '\0';
    return out[0] == '[' ? visit_section(reading, out) : 0;
}

static char *on_read(char *out, int size, void *stream)
{
    struct reading *reading = stream;
    if (reading->result < 0 || reading->next == reading->end)
        return NULL;
    reading->result = copy_line(reading, out, MIN(size - 3, INI_LINE_BYTES));
    return reading->result < 0 ? NULL : out;
}

static int on_pair(void *user, const char *section, const char *key, const char *value)
{
    struct reading *reading = user;
    reading->result = reading->visit(reading->context, section, key, value, reading->err);
    return reading->result >= 0;
}

int ini_file_parse(const struct buffer *file, ini_visitor *visit, void *context, struct error *err)
{
    const char *text = buffer_string(file);
    struct reading reading = {.next = text, .end = text + file->size, .visit = visit, .context = context, .err = err};
    if (string_starts_with(text, BYTE_ORDER_MARK))
        reading.next += strlen(BYTE_ORDER_MARK);

#ifdef HAVE_INI_RUNTIME_OPTIONS
    ini_max_line = INI_LINE_BYTES + 3;
    ini_inline_comment_prefixes = ";#";
#endif
    int first_bad_line = ini_parse_stream(on_read, &reading, on_pair, &reading);
    if (first_bad_line < 0)
        out_of_memory();
    if (first_bad_line > 0 && (reading.result >= 0 || first_bad_line < reading.line)) {
        reading.line = first_bad_line;
        reading.result = error_raise(err, ERROR_INVALID_PARAMS, "expected 'key = value', '[section]' or a comment");
    }
    if (reading.result >= 0)
        return 0;
    error_prefix(err, "line %d", reading.line);
    return reading.result;
}

int ini_split_list(const char *value, struct strv *out, struct error *err)
{
    const char *separators = ", \t";
    for (value += strspn(value, separators); *value; value += strspn(value, separators)) {
        bool quoted = *value == '"' || *value == '\'';
        const char *start = value + quoted;
        const char *stop = quoted ? strchr(start, *value) : start + strcspn(start, separators);
        if (!stop)
            return error_raise(err, ERROR_INVALID_PARAMS, "a quote is not closed");
        strv_take(out, xmemdup(start, stop - start));
        value = stop + quoted;
    }
    return 0;
}
