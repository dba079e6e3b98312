#include "client/sbxctl/review/screen.h"

#include "client/sbxctl/changes/show.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/table.h"
#include "client/sbxctl/terminal.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define FIXED_LINES 4 /* the counts, the rule, and two for keys */
#define NARROWEST 20
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define HOME "\033[H"
#define ERASE_LINE "\033[K"

/* One frame, written at once so that it does not flicker. */
struct frame {
    struct buffer out;
    size_t width;
    size_t room; /* on the current line */
};

void screen_enter(void)
{
    terminal_make_raw();
    terminal_observe(ENTER_SCREEN, strlen(ENTER_SCREEN));
    write_all(STDOUT_FILENO, ENTER_SCREEN, strlen(ENTER_SCREEN));
}

void screen_measure(struct screen *screen, const struct choices *choices)
{
    struct terminal_size size = terminal_size();
    size_t body = (size_t)MAX(size.rows - FIXED_LINES, 2);
    screen->width = (size_t)MAX(size.cols, NARROWEST);
    screen->list_height = screen->zoomed ? 1 : MAX(MIN(choices->rows.count, body * 2 / 5), 1);
    screen->diff_height = body - screen->list_height;

    size_t last_top = choices->rows.count - MIN(choices->rows.count, screen->list_height);
    screen->list_top = MIN(MIN(screen->list_top, choices->cursor), last_top);
    if (choices->cursor >= screen->list_top + screen->list_height)
        screen->list_top = choices->cursor + 1 - screen->list_height;
}

static void put(struct frame *frame, enum style style, const char *text)
{
    cleanup_free char *escaped = text_escaped(text);
    size_t width = 0;
    size_t length = text_fit(escaped, frame->room, &width);
    frame->room -= width;
    buffer_append_string(&frame->out, style == PLAIN ? "" : print_style_code(stdout, style));
    buffer_append(&frame->out, escaped, length);
    buffer_append_string(&frame->out, style == PLAIN ? "" : print_style_code(stdout, PLAIN));
}

static void next_line(struct frame *frame)
{
    buffer_append_string(&frame->out, "\r\n" ERASE_LINE);
    frame->room = frame->width;
}

static void draw_counts(struct frame *frame, const struct screen *screen, const struct choices *choices)
{
    struct tally all = choices_tally(choices, false);
    put(frame, BOLD,
        format_phrase("%s of %s selected", format_count(choices_tally(choices, true).total).text,
                      format_count(all.total).text)
            .text);
    if (all.conflicts > 0)
        put(frame, RED, format_phrase("  %s", format_counted(all.conflicts, "conflict").text).text);
    if (all.sensitive > 0)
        put(frame, YELLOW, format_phrase("  %s sensitive", format_count(all.sensitive).text).text);
    if (choices->filter.size > 0) {
        put(frame, CYAN, format_phrase("  %s with ", format_count((int64_t)choices->rows.count).text).text);
        put(frame, CYAN, choices->filter.data);
    }
    put(frame, DIM, "  ");
    put(frame, DIM, screen->title);
}

/* A long path loses its beginning, as its end names the file. */
static void put_name(struct frame *frame, enum style style, const char *name, size_t reserved)
{
    cleanup_free char *escaped = text_escaped(name);
    size_t room = MAX(frame->room - MIN(reserved, frame->room), frame->room / 2);
    size_t width = 0;
    text_fit(escaped, SIZE_MAX, &width);
    size_t skipped = 0;
    if (width > room) {
        put(frame, style, "...");
        skipped = text_fit(escaped, width - room + strlen("..."), &width);
    }
    put(frame, style, escaped + skipped);
}

static void describe_git_state(const struct choices *choices, struct row row, struct row_text *ret)
{
    bool is_sensitive = false;
    for (size_t i = row.first; i < row.first + row.count; i++)
        is_sensitive |= choices->list.items[i].sensitive;
    *ret = (struct row_text){'M', YELLOW, xasprintf("git: %s", choices->git_summary),
                             xstrdup(is_sensitive ? "(sensitive)" : ""), YELLOW};
}

static void draw_row(struct frame *frame, const struct choices *choices, size_t index)
{
    struct row row = choices->rows.items[index];
    CLEANUP(row_text_free) struct row_text text;
    if (choices->list.items[row.first].is_git_state)
        describe_git_state(choices, row, &text);
    else
        row_describe(&choices->list, row, &text);
    enum style style = index == choices->cursor ? BOLD : PLAIN;

    put(frame, style, index == choices->cursor ? "> " : "  ");
    put(frame, style, format_phrase("[%c] ", choices_mark(choices, row)).text);
    put(frame, text.style, (char[]){text.letter, ' ', '\0'});
    put_name(frame, style, text.name, *text.note ? strlen(text.note) + 2 : 0);
    put(frame, PLAIN, "  ");
    put(frame, text.note_style, text.note);
}

static void draw_rule(struct frame *frame, const struct screen *screen, const struct choices *choices,
                      const struct preview *preview)
{
    put(frame, DIM,
        format_phrase("-- %zu/%zu ", choices->cursor + (choices->rows.count > 0), choices->rows.count).text);
    if (preview->count > screen->diff_height)
        put(frame, DIM,
            format_phrase("-- lines %zu-%zu of %zu (PgUp, PgDn) ", preview->top + 1,
                          MIN(preview->top + screen->diff_height, preview->count), preview->count)
                .text);
    cleanup_buffer struct buffer dashes = {0};
    while (dashes.size < frame->room)
        buffer_append_byte(&dashes, '-');
    put(frame, DIM, buffer_string(&dashes));
}

/* `keys` alternates a key and what it does, and ends with NULL. */
static void draw_keys(struct frame *frame, const char *const *keys)
{
    for (; *keys; keys += 2) {
        put(frame, CYAN, keys[0]);
        put(frame, PLAIN, format_phrase(" %s  ", keys[1]).text);
    }
}

static void draw_footer(struct frame *frame, const struct screen *screen, const struct choices *choices,
                        const struct preview *preview)
{
    static const char *const hunks[] = {"] [ x", "hunks", NULL};
    static const char *const browsing[] = {"j/k", "move",   "Space", "toggle", "a", "toggle all",
                                           "/",   "filter", "Enter", "open",   NULL};
    static const char *const reading[] = {"j/k",   "scroll", "n/p", "next, previous", "Space", "toggle",
                                          "Enter", "back",   NULL};
    static const char *const settling[] = {"s", "apply selection", "A", "apply all", "D", "discard all",
                                           "q", "keep and quit",   NULL};
    static const char *const filtering[] = {"Enter", "done", "Esc", "clear", NULL};

    if (screen->filtering) {
        put(frame, BOLD, "Filter: ");
        put(frame, PLAIN, buffer_string(&choices->filter));
    } else if (screen->stale) {
        put(frame, RED, "The workspace has changed since this list was made: r reloads it.");
    } else if (!screen->message) {
        draw_keys(frame, screen->zoomed ? reading : browsing);
        if (preview->hunks.count > 0)
            draw_keys(frame, hunks);
    }
    next_line(frame);
    if (screen->message)
        put(frame, YELLOW, screen->message);
    else
        draw_keys(frame, screen->filtering ? filtering : settling);
}

void screen_draw(const struct screen *screen, const struct choices *choices, const struct preview *preview)
{
    struct frame frame = {.width = screen->width, .room = screen->width};
    buffer_append_string(&frame.out, HOME ERASE_LINE);
    draw_counts(&frame, screen, choices);
    for (size_t i = screen->list_top; i < screen->list_top + screen->list_height; i++) {
        next_line(&frame);
        if (i < choices->rows.count)
            draw_row(&frame, choices, i);
    }
    next_line(&frame);
    draw_rule(&frame, screen, choices, preview);
    for (size_t i = preview->top; i < preview->top + screen->diff_height; i++) {
        next_line(&frame);
        if (i < preview->count)
            put(&frame, preview->items[i].style, preview->items[i].text);
    }
    next_line(&frame);
    draw_footer(&frame, screen, choices, preview);
    write_all(STDOUT_FILENO, frame.out.data, frame.out.size);
    buffer_free(&frame.out);
}
