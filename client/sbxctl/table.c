#include "client/sbxctl/table.h"

#include <limits.h>
#include <locale.h>
#include <stdarg.h>
#include <wchar.h>

#include "client/sbxctl/terminal.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define GAP 2
#define NARROWEST_COLUMN 20

/* Loading a locale takes longer than a run does, so it waits for the first character that needs one. */
static size_t character_width(const char *text, size_t length)
{
    static locale_t utf8;
    if (length == 1)
        return 1;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t previous = uselocale(utf8);
    wchar_t character = 0;
    int width = mbrtowc(&character, text, length, &(mbstate_t){0}) == length ? wcwidth(character) : 1;
    uselocale(previous);
    return width < 0 ? 1 : (size_t)width;
}

size_t text_fit(const char *text, size_t columns, size_t *ret_width)
{
    size_t at = 0;
    *ret_width = 0;
    while (text[at]) {
        size_t length = MAX(utf8_char_length(text + at, strnlen(text + at, MB_LEN_MAX)), 1);
        size_t width = character_width(text + at, length);
        if (width > columns - *ret_width)
            break;
        *ret_width += width;
        at += length;
    }
    return at;
}

void table_begin(struct table *table, const char *heading, ...)
{
    va_list args;
    va_start(args, heading);
    for (; heading && table->columns < TABLE_MAX_COLUMNS; heading = va_arg(args, const char *)) {
        table->columns++;
        table_add(table, DIM, heading);
    }
    va_end(args);
}

void table_add(struct table *table, enum style style, const char *text)
{
    size_t column = table->count % table->columns;
    const struct styled_text *cell = ARRAY_APPEND(table, (struct styled_text){text_escaped(text), style});
    size_t width = 0;
    text_fit(cell->text, SIZE_MAX, &width);
    table->widths[column] = MAX(table->widths[column], width);
}

static size_t room_for_last_column(const struct table *table)
{
    if (!table->fit_terminal || !print_is_terminal(stdout))
        return SIZE_MAX;
    size_t used = 0;
    for (size_t column = 0; column + 1 < table->columns; column++)
        used += table->widths[column] + GAP;
    return MAX((size_t)terminal_size().cols, used + NARROWEST_COLUMN) - used;
}

void table_finish(struct table *table)
{
    size_t room = room_for_last_column(table);
    for (size_t i = 0; i < table->count; i++) {
        const struct styled_text *cell = &table->items[i];
        size_t column = i % table->columns;
        size_t width = 0;
        text_fit(cell->text, SIZE_MAX, &width);
        if (column + 1 < table->columns) {
            print(stdout, cell->style, "%s", cell->text);
            printf("%*s", (int)(table->widths[column] - width + GAP), "");
        } else if (width <= room) {
            print_line(stdout, cell->style, "%s", cell->text);
        } else {
            print_line(stdout, cell->style, "%.*s...", (int)text_fit(cell->text, room - 3, &width), cell->text);
        }
        free(cell->text);
    }
    free(table->items);
    *table = (struct table){0};
}
