/* What the methods that start a run have in common: their params, streaming, yielding, and the reply. */
#pragma once

#include "daemon/server/methods/request.h"
#include "daemon/server/run/run.h"

#define LONGEST_WAIT_MS (3650L * 24 * 3600 * 1000)

struct run_request {
    struct run_spec spec;
    struct json_object *metadata; /* borrowed, until run_request_check() has put it into the spec */
    bool stream;
    bool raw_output;
    bool detach;
    int64_t yield_ms; /* -1: reply at the end */
};

/* With the protocol's defaults. */
struct run_request run_request_new(const struct request *request);
void run_request_free(struct run_request *asked);

/* The fields to put among the method's own, for a `struct run_request *`. */
#define RUN_REQUEST_FIELDS(asked) \
    FIELD_BYTES("stdin", &(asked)->spec.input), FIELD_BOOL("open_stdin", &(asked)->spec.open_stdin), \
        FIELD_INT("timeout_ms", &(asked)->spec.timeout_ms, 0, LONGEST_WAIT_MS), \
        FIELD_INT("max_output_bytes", &(asked)->spec.max_output_bytes, 0, INT64_MAX), \
        FIELD_BOOL("stream", &(asked)->stream), FIELD_BOOL("raw_output", &(asked)->raw_output), \
        FIELD_INT("yield_ms", &(asked)->yield_ms, 0, LONGEST_WAIT_MS), FIELD_BOOL("detach", &(asked)->detach), \
        FIELD_BOOL("merge_stderr", &(asked)->spec.attributes.merges_stderr), \
        FIELD_OBJECT("metadata", &(asked)->metadata)

/* After decoding, and before the first wait. */
int run_request_check(struct request *request, struct run_request *asked, struct error *err);

/* Call it straight after run_start(). Waits until the reply is due, and fills the request's result. */
int run_request_serve(struct request *request, const struct run_request *asked, struct run *run, struct error *err);

/* A `tty` object, or the same two members elsewhere. */
#define TERMINAL_SIZE_FIELDS(rows, cols, ...) \
    FIELD_INT("rows", rows, 1, UINT16_MAX, __VA_ARGS__), FIELD_INT("cols", cols, 1, UINT16_MAX, __VA_ARGS__)

/* The method `execute`. */
int execute(struct request *request, struct error *err);
