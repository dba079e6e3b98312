#include "client/sbxctl/review/chooser.h"

#include <signal.h>

#include "client/sbxctl/format.h"
#include "client/sbxctl/review/keys.h"
#include "client/sbxctl/review/screen.h"
#include "client/sbxctl/signals.h"
#include "client/sbxctl/terminal.h"
#include "protocol/base/alloc.h"

#define LIMIT_FILTER_BYTES 256
#define FAR INT32_MAX

struct chooser {
    struct cli *cli;
    struct choices *choices;
    struct screen screen;
    struct preview preview;
    enum decision proposed; /* waits for a yes */
    struct phrase question;
};

static void edit_filter(struct chooser *chooser, int key)
{
    struct buffer *filter = &chooser->choices->filter;
    chooser->screen.filtering = key != KEY_ENTER && key != KEY_ESCAPE;
    if (key == KEY_ESCAPE || key == KEY_CONTROL('U')) {
        buffer_truncate(filter, 0);
    } else if (key == KEY_BACKSPACE && filter->size > 0) {
        size_t size = filter->size - 1;
        while (size > 0 && (filter->data[size] & 0xc0) == 0x80)
            size--;
        buffer_truncate(filter, size);
    } else if (key >= ' ' && key < KEY_UP && key != KEY_BACKSPACE && filter->size < LIMIT_FILTER_BYTES) {
        buffer_append_byte(filter, (char)key);
    } else {
        return;
    }
    choices_arrange(chooser->choices);
}

static void propose(struct chooser *chooser, enum decision decision)
{
    struct tally tally = choices_tally(chooser->choices, decision == DECISION_APPLY_SELECTION);
    struct phrase changes = format_counted(tally.total, "change");
    if (tally.partial > 0)
        changes = format_phrase("%s (%s in part)", changes.text, format_count(tally.partial).text);
    chooser->screen.message = chooser->question.text;
    if (tally.total == 0) {
        chooser->question = format_phrase("Nothing is selected.");
        return;
    }
    if (tally.conflicts > 0 && decision != DECISION_DISCARD) {
        chooser->question = format_phrase("Conflicts cannot be applied here: leave them out, or use 'sbxctl resolve'.");
        return;
    }

    chooser->proposed = decision;
    if (decision == DECISION_DISCARD)
        chooser->question = format_phrase("Discard the workspace and its %s for good? [y/N]", changes.text);
    else if (tally.sensitive > 0)
        chooser->question =
            format_phrase("Apply %s, %s of them SENSITIVE? [y/N]", changes.text, format_count(tally.sensitive).text);
    else
        chooser->question = format_phrase("Apply %s? [y/N]", changes.text);
}

/* Up and down move through the diff while it fills the screen, and otherwise through the list. */
static void move(struct chooser *chooser, int64_t steps)
{
    if (chooser->screen.zoomed)
        preview_scroll(&chooser->preview, steps, chooser->screen.diff_height);
    else
        choices_move(chooser->choices, steps);
}

static void navigate(struct chooser *chooser, int key)
{
    struct screen *screen = &chooser->screen;
    int64_t page = (int64_t)screen->diff_height;
    if (key == 'j' || key == KEY_DOWN)
        move(chooser, 1);
    else if (key == 'k' || key == KEY_UP)
        move(chooser, -1);
    else if (key == 'g' || key == KEY_HOME)
        move(chooser, -FAR);
    else if (key == 'G' || key == KEY_END)
        move(chooser, FAR);
    else if (key == 'n' || key == 'p')
        choices_move(chooser->choices, key == 'n' ? 1 : -1);
    else if (key == 'f' || key == KEY_PAGE_DOWN)
        preview_scroll(&chooser->preview, page, screen->diff_height);
    else if (key == 'b' || key == KEY_PAGE_UP)
        preview_scroll(&chooser->preview, -page, screen->diff_height);
    else if (key == KEY_ENTER || key == KEY_RIGHT)
        screen->zoomed = !choices_unfold(chooser->choices) && (key == KEY_RIGHT || !screen->zoomed);
    else if ((key == KEY_ESCAPE || key == KEY_LEFT) && screen->zoomed)
        screen->zoomed = false;
    else if (key == KEY_ESCAPE || key == KEY_LEFT)
        edit_filter(chooser, KEY_ESCAPE);
}

static void update_preview(struct chooser *chooser)
{
    struct screen *screen = &chooser->screen;
    screen_measure(screen, chooser->choices);
    screen->stale |= !preview_update(&chooser->preview, chooser->cli, chooser->choices, screen->width);
}

static void handle_hunk_key(struct chooser *chooser, int key)
{
    struct preview *preview = &chooser->preview;
    /* After keys that came at once, it may still be that of another row. */
    update_preview(chooser);
    if (preview->hunks.count == 0)
        chooser->screen.message = "This row has no hunks to choose from: Space toggles it whole.";
    else if (key == 'x')
        choices_toggle_hunk(chooser->choices, preview->hunk, preview->hunks.count);
    else
        preview_move_hunk(preview, key == ']' ? 1 : -1);
}

static enum decision handle_command(struct chooser *chooser, int key)
{
    switch (key) {
    case 'q':
        return DECISION_KEEP;
    case 'r':
        return DECISION_RELOAD;
    case ' ':
        choices_toggle_current(chooser->choices);
        break;
    case 'a':
        choices_toggle_all(chooser->choices);
        break;
    case '[':
    case ']':
    case 'x':
        handle_hunk_key(chooser, key);
        break;
    case '/':
        chooser->screen.filtering = true;
        chooser->screen.zoomed = false;
        break;
    case 's':
        propose(chooser, DECISION_APPLY_SELECTION);
        break;
    case 'A':
        propose(chooser, DECISION_APPLY_ALL);
        break;
    case 'D':
        propose(chooser, DECISION_DISCARD);
        break;
    default:
        navigate(chooser, key);
    }
    return DECISION_NONE;
}

static enum decision handle_key(struct chooser *chooser, int key)
{
    if (key == KEY_HANGUP)
        return DECISION_KEEP;
    if (key == KEY_CONTROL('C') || key == KEY_CONTROL('Z'))
        raise(key == KEY_CONTROL('C') ? SIGINT : SIGTSTP);
    if (key == KEY_NONE || key == KEY_CONTROL('C') || key == KEY_CONTROL('Z'))
        return DECISION_NONE;

    enum decision proposed = chooser->proposed;
    chooser->proposed = DECISION_NONE;
    chooser->screen.message = NULL;
    if (proposed != DECISION_NONE)
        return key == 'y' || key == 'Y' ? proposed : DECISION_NONE;
    if (!chooser->screen.filtering)
        return handle_command(chooser, key);
    edit_filter(chooser, key);
    return DECISION_NONE;
}

/* Any other signal that ends the process restores the terminal by itself, and SIGWINCH needs only the next frame. */
static void handle_signals(void)
{
    for (int number; (number = signals_take()) != 0;) {
        if (number == SIGTSTP) {
            terminal_restore();
            signals_suspend();
            screen_enter();
        } else if (number == SIGINT) {
            signals_die(number);
        }
    }
}

static void refresh(struct chooser *chooser)
{
    update_preview(chooser);
    preview_scroll(&chooser->preview, 0, chooser->screen.diff_height);
    preview_mark_hunks(&chooser->preview, chooser->choices);
    screen_draw(&chooser->screen, chooser->choices, &chooser->preview);
}

enum decision chooser_run(struct cli *cli, struct choices *choices)
{
    static const int numbers[] = {SIGINT, SIGTSTP, SIGWINCH};
    signals_catch(cli, numbers, ARRAY_SIZE(numbers));

    cleanup_free char *title = xasprintf("%s of %s", target_label(cli), cli->target.source);
    struct chooser chooser = {.cli = cli, .choices = choices, .screen.title = title};
    enum decision decision = DECISION_NONE;
    screen_enter();
    refresh(&chooser);
    while (decision == DECISION_NONE) {
        decision = handle_key(&chooser, key_read());
        handle_signals();
        /* A key that is held down must not fetch every diff that it passes. */
        if (decision == DECISION_NONE && !key_is_waiting())
            refresh(&chooser);
    }
    terminal_restore();
    signals_release();
    preview_free(&chooser.preview);
    return decision;
}
