#include "client/sbxctl/print.h"

#include "client/sbxctl/format.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define JSON_INDENT 2

static enum colour_choice colour_choice;
static bool owes_newline;

void print_choose_colour(enum colour_choice choice)
{
    colour_choice = choice;
}

bool print_is_terminal(FILE *out)
{
    static bool known[2];
    static bool answer[2];
    bool which = out == stderr;
    if (!known[which])
        answer[which] = isatty(fileno(out));
    known[which] = true;
    return answer[which];
}

bool print_has_colour(FILE *out)
{
    if (colour_choice != COLOUR_AUTO)
        return colour_choice == COLOUR_ALWAYS;
    if (!print_is_terminal(out))
        return false;
    const char *no_colour = getenv("NO_COLOR");
    return !(no_colour && *no_colour) && !string_equal(getenv("TERM"), "dumb");
}

const char *print_style_code(FILE *out, enum style style)
{
    static const char *const codes[] = {
        [PLAIN] = "\033[0m",  [BOLD] = "\033[1m",    [DIM] = "\033[2m",   [RED] = "\033[31m",
        [GREEN] = "\033[32m", [YELLOW] = "\033[33m", [CYAN] = "\033[36m",
    };
    return print_has_colour(out) ? codes[style] : "";
}

static void print_escaped(FILE *out, enum style style, const char *data, size_t size, bool keep_layout)
{
    cleanup_buffer struct buffer text = {0};
    if (style != PLAIN)
        buffer_append_string(&text, print_style_code(out, style));
    text_escape(&text, data, size, keep_layout);
    if (style != PLAIN)
        buffer_append_string(&text, print_style_code(out, PLAIN));
    /* Keeps the order when both streams lead to one place. */
    if (out == stderr)
        fflush(stdout);
    if (out == stderr && owes_newline) {
        print_newline(out);
        owes_newline = false;
    }
    fputs(buffer_string(&text), out);
}

PRINTF_LIKE(3, 0) static void print_formatted(FILE *out, enum style style, const char *format, va_list args)
{
    cleanup_free char *text = xvasprintf(format, args);
    print_escaped(out, style, text, strlen(text), false);
}

void print(FILE *out, enum style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_formatted(out, style, format, args);
    va_end(args);
}

void print_line(FILE *out, enum style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_formatted(out, style, format, args);
    va_end(args);
    print_newline(out);
}

void print_tagged(FILE *out, enum style style, const char *tag, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    cleanup_free char *text = xvasprintf(format, args);
    va_end(args);
    print(out, style, "%s", tag);
    print_line(out, PLAIN, " %s", text);
}

void print_newline(FILE *out)
{
    fputc('\n', out);
}

void print_start_fresh_line(void)
{
    owes_newline = true;
}

void print_text(FILE *out, enum style style, const char *data, size_t size)
{
    print_escaped(out, style, data, size, true);
}

static void print_json_text(const char *text)
{
    /* JSON leaves DEL, C1 controls and direction overrides as they are. They occur only in strings, where the \u
     * form that text_escape() gives all but DEL means the same. */
    for (const char *rest = text; *rest;) {
        size_t length = strcspn(rest, "\x7f");
        print_text(stdout, PLAIN, rest, length);
        rest += length;
        if (*rest && *rest++ == '\x7f')
            fputs("\\u007f", stdout);
    }
    print_newline(stdout);
}

void print_json(struct json_object *value)
{
    cleanup_free char *text = json_to_text(value);
    print_json_text(text);
}

/* A member or an item a line. json-c's own layout spends two lines on each empty list. */
static void write_indented(struct buffer *out, struct json_object *value, int indent)
{
    const char *separator = "";
    if (json_object_is_type(value, json_type_object) && json_object_object_length(value) > 0) {
        buffer_append_byte(out, '{');
        json_object_object_foreach (value, key, member) {
            buffer_printf(out, "%s\n%*s", separator, indent + JSON_INDENT, "");
            json_write_string(out, key, strlen(key));
            buffer_append_string(out, ": ");
            write_indented(out, member, indent + JSON_INDENT);
            separator = ",";
        }
        buffer_printf(out, "\n%*s}", indent, "");
    } else if (json_length(value) > 0) {
        buffer_append_byte(out, '[');
        for (size_t i = 0; i < json_length(value); i++) {
            buffer_printf(out, "%s\n%*s", i > 0 ? "," : "", indent + JSON_INDENT, "");
            json_write(out, json_object_array_get_idx(value, i));
        }
        buffer_printf(out, "\n%*s]", indent, "");
    } else {
        json_write(out, value);
    }
}

void print_json_indented(struct json_object *value)
{
    cleanup_buffer struct buffer text = {0};
    write_indented(&text, value, 0);
    print_json_text(buffer_string(&text));
}

/* A message has room for a few paths; the rest are in its data. */
static void print_error_paths(const struct error *err, struct json_object *data)
{
    struct json_object *conflicts = json_get(data, "conflicts");
    struct json_object *items = conflicts ? conflicts : json_get(data, "paths");
    JSON_EACH (item, items) {
        cleanup_free char *path =
            conflicts ? json_get_path(item, "path") : xstrdup_or_null(json_object_get_string(item));
        if (!path || (json_length(items) == 1 && strstr(err->message, path)))
            continue;
        print(stderr, BOLD, "  %s", path);
        print_line(stderr, PLAIN, "%s%s", conflicts ? ": " : "", format_member(item, "reason", ""));
    }
}

void print_error(const struct error *err, struct json_object *data)
{
    print_tagged(stderr, RED, "sbxctl:", "%s", err->message);
    print_error_paths(err, data);
    print_hint("%s", error_advice(err));
}

void print_warnings(FILE *out, struct json_object *result)
{
    struct json_object *warnings = json_get(result, "warnings");
    for (size_t i = 0; i < json_length(warnings); i++)
        print_tagged(out, YELLOW, "warning:", "%s", format_item(warnings, i));
}
