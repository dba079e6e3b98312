#include "protocol/json_check.h"

#include <ctype.h>
#include <stdint.h>

#include "protocol/base/path.h"
#include "protocol/base/strv.h"
#include "protocol/base/text.h"

struct scanner {
    const char *start;
    const char *at;
    const char *end;
    const struct json_bounds *bounds;
    size_t values;
    struct error *err;
};

static int fail(const struct scanner *scanner, const char *problem)
{
    size_t line = 1;
    const char *line_start = scanner->start;
    for (const char *at = scanner->start; at < scanner->at; at++) {
        if (*at == '\n') {
            line++;
            line_start = at + 1;
        }
    }
    return error_raise(scanner->err, ERROR_PARSE, "invalid JSON at line %zu, column %td: %s%s", line,
                       scanner->at - line_start + 1, problem, scanner->at == scanner->end ? ", but the text ends" : "");
}

static int peek(const struct scanner *scanner)
{
    return scanner->at < scanner->end ? (unsigned char)*scanner->at : -1;
}

static bool accept_byte(struct scanner *scanner, int byte)
{
    if (peek(scanner) != byte)
        return false;
    scanner->at++;
    return true;
}

static bool accept_word(struct scanner *scanner, const char *word)
{
    size_t length = strlen(word);
    if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, word, length) != 0)
        return false;
    scanner->at += length;
    return true;
}

static void skip_space(struct scanner *scanner)
{
    while (peek(scanner) == ' ' || peek(scanner) == '\n' || peek(scanner) == '\r' || peek(scanner) == '\t')
        scanner->at++;
}

static bool accept_digits(struct scanner *scanner)
{
    const char *first = scanner->at;
    while (isdigit(peek(scanner)))
        scanner->at++;
    return scanner->at > first;
}

static int scan_number(struct scanner *scanner)
{
    accept_byte(scanner, '-');
    if (!accept_byte(scanner, '0') && !accept_digits(scanner))
        return fail(scanner, "expected a value");
    if (accept_byte(scanner, '.') && !accept_digits(scanner))
        return fail(scanner, "expected a digit");
    if (accept_byte(scanner, 'e') || accept_byte(scanner, 'E')) {
        if (!accept_byte(scanner, '+'))
            accept_byte(scanner, '-');
        if (!accept_digits(scanner))
            return fail(scanner, "expected a digit");
    }
    return 0;
}

static int32_t scan_code_unit(struct scanner *scanner)
{
    int32_t unit = 0;
    for (int i = 0; i < 4; i++, scanner->at++) {
        int digit = peek(scanner);
        if (!isxdigit(digit))
            return fail(scanner, "expected four hexadecimal digits after \\u");
        unit = unit * 16 + (isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10);
    }
    return unit;
}

/* Reads what follows a backslash and returns its code point. */
static int32_t scan_escape(struct scanner *scanner)
{
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; letters[i]; i++)
        if (accept_byte(scanner, letters[i]))
            return (unsigned char)meanings[i];
    if (!accept_byte(scanner, 'u'))
        return fail(scanner, "expected a known escape after the backslash");

    int32_t high = scan_code_unit(scanner);
    if (high < 0xd800 || high > 0xdfff)
        return high;
    int32_t low = high < 0xdc00 && accept_word(scanner, "\\u") ? scan_code_unit(scanner) : 0;
    if (low < 0xdc00 || low > 0xdfff)
        return fail(scanner, "half a surrogate pair is not text (send bytes in a _base64 field)");
    return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

static void append_code_point(struct buffer *out, uint32_t point)
{
    unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    uint32_t lead_mark = more > 0 ? 0xff80U >> more : 0;
    buffer_append_byte(out, (char)(lead_mark | point >> (6 * more)));
    while (more-- > 0)
        buffer_append_byte(out, (char)(0x80 | ((point >> (6 * more)) & 0x3f)));
}

/* Starts after the opening quote. Only keys are decoded, into `key`. */
static int scan_string(struct scanner *scanner, struct buffer *key)
{
    while (!accept_byte(scanner, '"')) {
        int byte = peek(scanner);
        if (byte < 0x20)
            return fail(scanner, byte < 0 ? "expected a closing quote" : "a control character must be escaped");

        if (accept_byte(scanner, '\\')) {
            int32_t point = scan_escape(scanner);
            if (point < 0)
                return point;
            if (key && point == 0)
                return fail(scanner, "a key cannot hold NUL");
            if (key)
                append_code_point(key, (uint32_t)point);
            continue;
        }

        size_t length = byte < 0x80 ? 1 : utf8_char_length(scanner->at, (size_t)(scanner->end - scanner->at));
        if (length == 0)
            return fail(scanner, "the text is not UTF-8");
        if (key)
            buffer_append(key, scanner->at, length);
        scanner->at += length;
    }
    return 0;
}

static int check_keys_differ(struct scanner *scanner, struct strv *keys)
{
    path_table_sort(keys->items, keys->count, sizeof(char *));
    for (size_t i = 1; i < keys->count; i++) {
        if (strcmp(keys->items[i - 1], keys->items[i]) == 0) {
            cleanup_buffer struct buffer problem = {0};
            buffer_printf(&problem, "duplicate key \"%.100s\" in the object that ends here", keys->items[i]);
            scanner->at--;
            return fail(scanner, problem.data);
        }
    }
    return 0;
}

static int scan_key(struct scanner *scanner, struct strv *keys)
{
    skip_space(scanner);
    if (!accept_byte(scanner, '"'))
        return fail(scanner, "expected a key in double quotes");
    cleanup_buffer struct buffer key = {0};
    int r = scan_string(scanner, &key);
    if (r < 0)
        return r;
    strv_take(keys, buffer_take(&key));
    skip_space(scanner);
    return accept_byte(scanner, ':') ? 0 : fail(scanner, "expected ':'");
}

static int scan_value(struct scanner *scanner, size_t depth);

/* Starts after the opening bracket. */
static int scan_container(struct scanner *scanner, size_t depth, char closer)
{
    if (depth > scanner->bounds->depth)
        return error_raise(scanner->err, ERROR_LIMIT_EXCEEDED, "the JSON is nested more than %zu levels deep",
                           scanner->bounds->depth);
    skip_space(scanner);
    if (accept_byte(scanner, closer))
        return 0;

    cleanup_strv struct strv keys = {0};
    do {
        int r = closer == '}' ? scan_key(scanner, &keys) : 0;
        if (r == 0)
            r = scan_value(scanner, depth);
        if (r < 0)
            return r;
        skip_space(scanner);
    } while (accept_byte(scanner, ','));

    if (!accept_byte(scanner, closer))
        return fail(scanner, closer == '}' ? "expected ',' or '}'" : "expected ',' or ']'");
    return check_keys_differ(scanner, &keys);
}

static int scan_value(struct scanner *scanner, size_t depth)
{
    if (++scanner->values > scanner->bounds->values)
        return error_raise(scanner->err, ERROR_LIMIT_EXCEEDED, "the JSON holds more than %zu values",
                           scanner->bounds->values);
    skip_space(scanner);
    if (accept_byte(scanner, '"'))
        return scan_string(scanner, NULL);
    if (accept_byte(scanner, '{'))
        return scan_container(scanner, depth + 1, '}');
    if (accept_byte(scanner, '['))
        return scan_container(scanner, depth + 1, ']');
    if (accept_word(scanner, "true") || accept_word(scanner, "false") || accept_word(scanner, "null"))
        return 0;
    return scan_number(scanner);
}

int json_check(const char *text, size_t size, const struct json_bounds *bounds, struct error *err)
{
    struct scanner scanner = {.start = text, .at = text, .end = text + size, .bounds = bounds, .err = err};
    int r = scan_value(&scanner, 0);
    if (r < 0)
        return r;
    skip_space(&scanner);
    return scanner.at == scanner.end ? 0 : fail(&scanner, "more text follows the document");
}
