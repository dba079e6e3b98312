/* What is kept of one output stream: everything up to a cap, and past it the head and the tail. */
#pragma once

#include "daemon/server/db/db.h"
#include "protocol/json.h"

struct output {
    size_t cap;         /* the only member to set */
    struct buffer kept; /* the only member to free */
    size_t head_size;   /* once bytes have been dropped, the rest of `kept` is a ring... */
    size_t oldest;      /* ...which begins this far in */
    int64_t total;
};

void output_append(struct output *output, const char *data, size_t size);
/* Keeps no more than it holds now, or `floor` bytes. */
void output_stop_growing(struct output *output, size_t floor);
/* Whether output_describe() of a live stream would give anything from `from` on. */
bool output_has_news(const struct output *output, int64_t from);

/* Sets `name`, `name`_truncated, `name`_bytes and `name`_omitted from what was written at and after `from`, and
 * returns where the next read should begin. While `more_follows`, half a character at the end is left for that read. */
int64_t output_describe(const struct output *output, const char *name, int64_t from, bool more_follows,
                        struct json_object *out);

void output_to_stored(const struct output *output, struct stored_stream *out);
/* Takes the content of `stored`. */
void output_from_stored(struct stored_stream *stored, struct output *out);
