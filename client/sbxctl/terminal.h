/* The user's terminal: raw mode, and putting everything back however the process ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* No signal tells a job that runs in the background of `fg`, so it has to look. */
#define BACKGROUND_RECHECK_MS 250

struct terminal_size {
    int rows;
    int cols;
};

/* Of the first standard descriptor that is a terminal; 24 by 80 if none is. */
struct terminal_size terminal_size(void);

/* Whether stdin is this process's controlling terminal. */
bool terminal_is_controlling(void);
/* Whether another job has that terminal. Reading it would then stop this one, and the keys belong to the other. */
bool terminal_is_taken(void);

/* Does nothing unless stdin is a terminal. */
void terminal_make_raw(void);
/* Notes output on its way to the terminal, so that terminal_restore() can leave a full-screen mode that a killed
 * program did not. */
void terminal_observe(const char *data, size_t size);
/* Whether that output has ever switched a mode, as editors, pagers and shells do. */
bool terminal_was_driven(void);
/* Whether that output stopped in the middle of a line. */
bool terminal_is_mid_line(void);
/* Safe in a signal handler, and when there is nothing to restore. */
void terminal_restore(void);
/* Undoes that: raw mode, and the modes that the output had switched. */
void terminal_resume(void);
