/* The inside of a connection. */
#pragma once

#include "client/lib/sbx.h"
#include "protocol/frame.h"

struct sbx {
    int fd;
    char *path;
    int64_t last_id;

    struct buffer outgoing;
    size_t sent;
    /* How often the first request may yet go to a new daemon; while it may, it stays in `outgoing`. */
    int replays_left;

    struct frame_reader reader;
    struct json_object *message; /* the last one */

    /* Raw output: bytes taken from the reader but not yet by the caller, and how many follow those. */
    const char *held;
    size_t held_size;
    size_t output_left;
    bool splicing; /* the last large output was spliced, so reading far ahead would only cost copies */

    void (*handler)(struct sbx *, const struct sbx_message *, void *);
    void *handler_context;
};

/* One recv(2) into the reader. Returns the count, 0 at the end, or a negative errno. */
ssize_t connection_fill(struct sbx *sbx, int flags);
