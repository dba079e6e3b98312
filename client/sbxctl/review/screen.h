/* The full-screen view: counts, the list, the diff, and two lines for keys and questions. */
#pragma once

#include "client/sbxctl/review/preview.h"

struct screen {
    const char *title;
    const char *message; /* replaces the keys, if not NULL */
    bool zoomed;         /* the diff has nearly all the room */
    bool filtering;
    bool stale;

    /* From screen_measure(). */
    size_t width;
    size_t list_height;
    size_t diff_height;
    size_t list_top;
};

/* terminal_restore() leaves it. */
void screen_enter(void);
void screen_measure(struct screen *screen, const struct choices *choices);
void screen_draw(const struct screen *screen, const struct choices *choices, const struct preview *preview);
