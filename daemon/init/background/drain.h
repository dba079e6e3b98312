/* Where the output of background jobs goes once their command has ended: it is read and dropped, so that they neither
 * block nor die of SIGPIPE. It takes a shell's FIFOs, and the streams that the server hands over with CONTROL_DRAIN.
 * Runs as the caller. */
#pragma once

#define LIMIT_DRAINED_STREAMS 900

/* Takes a non-blocking descriptor. Past the limit it is closed. */
void drain_adopt(int fd);
/* What init polls, or -1; and what it calls when that is readable. */
int drain_fd(void);
void drain_discard(void);
