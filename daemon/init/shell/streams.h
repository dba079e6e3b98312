/* The three streams of a shell's command. */
#pragma once

#include "daemon/init/shell/fifos.h"
#include "daemon/init/shell/pump.h"
#include "protocol/wire/message.h"

#define STREAM_COUNT 3

struct streams {
    struct pump pumps[STREAM_COUNT]; /* by descriptor number */
    bool has_input;
};

#define STREAMS_CLOSED ((struct streams){.pumps = {PUMP_CLOSED, PUMP_CLOSED, PUMP_CLOSED}})

/* Makes fresh FIFOs. If that succeeds, it takes the daemon's three pipes out of `pipes`. */
int streams_open(struct streams *streams, const struct fifos *fifos, struct fd_list *pipes, bool has_input);
/* Call now and then while the command runs: opening a FIFO for reading waits until somebody opens it for writing. */
void streams_offer_input(struct streams *streams, const struct fifos *fifos);
/* Whether the shell has yet to open its input. */
bool streams_await_reader(const struct streams *streams);
bool streams_have_output_open(const struct streams *streams);
/* Whether a FIFO has lost all its writers and still holds output, because the client reads slowly. */
bool streams_are_emptying(const struct streams *streams);
/* See pump_finish(). */
void streams_finish(struct streams *streams, int abort_fd);
