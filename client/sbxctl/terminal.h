/* The user's terminal: raw mode, and putting everything back however the process ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct terminal_size {
    int rows;
    int cols;
};

/* Of the first standard descriptor that is a terminal; 24 by 80 if none is. */
struct terminal_size terminal_size(void);

/* Does nothing unless stdin is a terminal. */
void terminal_make_raw(void);
/* Notes output on its way to the terminal, so that terminal_restore() can leave a full-screen mode that a killed
 * program did not. */
void terminal_observe(const char *data, size_t size);
/* Whether that output stopped in the middle of a line. */
bool terminal_is_mid_line(void);
/* Safe in a signal handler, and when there is nothing to restore. */
void terminal_restore(void);
