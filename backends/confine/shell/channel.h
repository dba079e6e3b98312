/* Init's end of the FIFOs that it shares with the shell, in a private directory that both can reach. Commands can reach
 * it too, so nothing found there is trusted, and a channel that was damaged can move. Never blocks. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

#include <stdbool.h>

struct channel {
    const char *parent;
    char *directory;
    int directory_fd;
    int script_fd;
    int report_fd;
    struct buffer script; /* append, then channel_flush() */
    size_t script_sent;
    struct buffer report;
};

int channel_open(struct channel *channel, const char *parent, struct error *err);
/* Makes a new directory and report FIFO. The shell keeps the script FIFO that it has open. */
int channel_move(struct channel *channel, struct error *err);
/* Removes the directory. */
void channel_remove(struct channel *channel);

/* Makes a FIFO that no earlier command has open. */
int channel_make_fifo(const struct channel *channel, const char *name);
int channel_open_fifo(const struct channel *channel, const char *name, int access_mode);

/* Leaves `text` in the file NAME_COMMAND. */
int channel_store_command(const struct channel *channel, const struct buffer *text);

void channel_flush(struct channel *channel);
bool channel_has_unsent(const struct channel *channel);
/* Whether the shell has read all that there is. Bash reads a FIFO no further than the line that it runs. */
bool channel_is_exhausted(const struct channel *channel);
/* Whether a whole report has come. `ret_cwd` is a new string. */
bool channel_take_report(struct channel *channel, int *ret_number, char **ret_cwd);
