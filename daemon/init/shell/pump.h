/* Moves one stream of a shell's command between its FIFO and the daemon's pipe, without copying. Standing between the
 * two lets init end the stream with the command, while background jobs still hold the FIFO. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

struct pump {
    int from; /* -1 once the stream has ended */
    int to;
    bool blocked; /* `to` is full */
};

#define PUMP_CLOSED ((struct pump){.from = -1, .to = -1})

/* What the pump waits for; the descriptor is -1 if nothing. */
struct pollfd pump_interest(const struct pump *pump);
/* Moves what it can without blocking. At the end of the stream it closes both sides. */
void pump_move(struct pump *pump);
void pump_close(struct pump *pump);

/* Delivers what the FIFO holds now, closes the daemon's side, and leaves the rest to the drain. It waits only if the
 * daemon's pipe is full and cannot grow, and no longer than until the control socket `abort_fd` brings anything but a
 * request to list the processes. */
void pump_finish(struct pump *pump, int abort_fd);
