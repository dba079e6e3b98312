/* The three streams of a shell's command. A pump moves each between its FIFO and the server's pipe, without copying.
 * Standing between the two lets init end the stream with the command, while background jobs still hold the FIFO. */
#pragma once

#include <poll.h>

#include "daemon/init/shell/fifos.h"
#include "protocol/wire/message.h"

#define STREAM_COUNT 3

struct pump {
    int from; /* -1 once the stream has ended */
    int to;
    bool blocked; /* `to` is full */
};

struct streams {
    struct pump pumps[STREAM_COUNT]; /* by descriptor number */
    bool has_input;
};

#define PUMP_CLOSED ((struct pump){.from = -1, .to = -1})
#define STREAMS_CLOSED ((struct streams){.pumps = {PUMP_CLOSED, PUMP_CLOSED, PUMP_CLOSED}})

/* What the pump waits for; the descriptor is -1 if nothing. */
struct pollfd pump_interest(const struct pump *pump);
/* Moves what it can without blocking. At the end of the stream it closes both sides. */
void pump_move(struct pump *pump);

/* Makes fresh FIFOs. If that succeeds, it takes the server's three pipes out of `pipes`. */
int streams_open(struct streams *streams, const struct fifos *fifos, struct fd_list *pipes, bool has_input);
/* Call now and then while the command runs: opening a FIFO for reading waits until somebody opens it for writing. */
void streams_offer_input(struct streams *streams, const struct fifos *fifos);
/* Whether the shell has yet to open its input. */
bool streams_await_reader(const struct streams *streams);
bool streams_have_output_open(const struct streams *streams);
/* Whether a FIFO has lost all its writers and still holds output, because the client reads slowly. */
bool streams_are_emptying(const struct streams *streams);
/* Delivers the output that is left. It waits only if the server's pipe is full and cannot grow, and no longer than
 * until the control socket `abort_fd` brings anything but a request to list the processes. */
void streams_finish(struct streams *streams, int abort_fd);
