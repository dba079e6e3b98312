#include "client/sbxctl/filter/allowed.h"

#include "protocol/base/text.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool has_only(const char *text, const char *characters)
{
    return text[strspn(text, characters)] == '\0';
}

static bool is_among(const char *word, const char *const *words)
{
    return names_find(words, word) >= 0;
}

bool escape_is_allowed(const char *body)
{
    /* Cursor movement, tab stops, keypad modes, shifts, device attributes, the reset, and screen's visual bell. */
    if (body[1] == '\0')
        return strchr("6789<=>DEFHMNOZcglmno|}~", body[0]);
    /* Character sets and line sizes. A terminal that left UTF-8 would find controls inside of characters. */
    return strchr("()*+-./#", body[0]) || string_equal(body, "%G");
}

/* Reports of the window's state and size, and the stack of titles. 20 and 21 would type the title, and some terminals
 * take every parameter for an operation. */
static bool window_operation_is_allowed(const char *body)
{
    static const char *const operations[] = {"11", "13", "14", "15", "16", "18", "19", "22", "23", NULL};
    char operation[3] = {body[0], body[1]};
    if (!is_among(operation, operations))
        return false;
    const char *rest = body + 2;
    while (rest[0] == ';' && rest[1] >= '0' && rest[1] <= '2')
        rest += 2;
    return string_equal(rest, "t");
}

bool control_is_allowed(const char *body)
{
    static const char *const with_intermediate[] = {
        " q", " @",  " A",                          /* the cursor's shape; scrolling sideways */
        "!p", "\"p", "\"q",                         /* the soft reset; the conformance level; protection */
        "$p",                                       /* whether a mode is set */
        "$r", "$t",  "$v",  "$x", "$z", "${", "*x", /* rectangles */
        "'}", "'~",  "$}",  "$~",                   /* columns; the status line */
        "#{", "#}",  "#p",  "#q", "#P", "#Q",       /* stacks of attributes and colours */
        NULL,
    };
    const char *end = body + (strchr("<=>?", body[0]) ? 1 : 0);
    end += strspn(end, DIGITS ":;");
    if (end[1] != '\0')
        return is_among(end, with_intermediate);
    if (end[0] == 't')
        return window_operation_is_allowed(body);
    /* Not i, which prints through a program, nor p, which some terminals take for the definition of a key. */
    return strchr("@ABCDEFGHIJKLMPSTUVWXYZ^`abcdefghjklmnqrsux", end[0]) || (end[0] == 'p' && body[0] == '>');
}

/* A question must hold nothing but numbers that the answer could repeat. */
static bool colours_are_allowed(const char *arguments)
{
    return has_only(arguments, DIGITS ";?") || has_only(arguments, DIGITS LETTERS ";:/#. ");
}

static bool system_command_is_allowed(const char *body)
{
    static const char *const titles_and_links[] = {"0", "1", "2", "8", NULL};
    static const char *const colours[] = {"4",   "5",   "10",  "11",  "12",  "17",  "19", "104",
                                          "105", "110", "111", "112", "117", "119", NULL};
    char number[4] = "";
    size_t length = strcspn(body, ";");
    if (length >= sizeof(number))
        return false;
    memcpy(number, body, length);
    if (is_among(number, colours))
        return colours_are_allowed(body + length);
    /* A progress bar. Other forms of 9 start programs. */
    return is_among(number, titles_and_links) || (string_starts_with(body, "9;4;") && has_only(body, DIGITS ";"));
}

bool string_is_allowed(char introducer, const char *body)
{
    /* k names a window of screen or tmux. */
    return introducer == 'k' || (introducer == ']' && system_command_is_allowed(body));
}
