/* Init's end of the FIFOs that it shares with the shell, in a private directory that both can reach. Commands can reach
 * it too, so nothing found there is trusted, and FIFOs that were damaged can be made anew elsewhere. Never blocks. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

#include <stdbool.h>

struct fifos {
    const char *parent;
    char *directory;
    int directory_fd;
    int script_fd;
    int report_fd;
    struct buffer script; /* append, then fifos_flush() */
    size_t script_sent;
    struct buffer report;
};

int fifos_open(struct fifos *fifos, const char *parent, struct error *err);
/* Makes a new directory and report FIFO. The shell keeps the script FIFO that it has open. */
int fifos_move(struct fifos *fifos, struct error *err);
/* Removes the directory. */
void fifos_remove(struct fifos *fifos);

/* Makes a FIFO that no earlier command has open. */
int fifos_make_fifo(const struct fifos *fifos, const char *name);
int fifos_open_fifo(const struct fifos *fifos, const char *name, int access_mode);

/* Leaves `text` in the file NAME_COMMAND. */
int fifos_store_command(const struct fifos *fifos, const struct buffer *text);

void fifos_flush(struct fifos *fifos);
bool fifos_has_unsent(const struct fifos *fifos);
/* Whether the shell has read all that there is. Bash reads a FIFO no further than the line that it runs. */
bool fifos_is_exhausted(const struct fifos *fifos);
/* Whether a whole report has come. `ret_cwd` is a new string. */
bool fifos_take_report(struct fifos *fifos, int *ret_number, char **ret_cwd);
