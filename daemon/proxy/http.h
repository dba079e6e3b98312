/* As much of HTTP/1.1 as a forward proxy needs. Pure. Whatever two parsers could read differently is refused, and a
 * head is always written anew, so the next hop sees only what was understood here. */
#pragma once

#include <sys/types.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"
#include "protocol/policy/host_rule.h"

#define LIMIT_HTTP_HEAD_BYTES 65536

enum http_body_state {
    BODY_DONE,
    BODY_COUNTED,    /* `remaining` bytes, then the end */
    BODY_CHUNK_SIZE, /* the line before a chunk */
    BODY_CHUNK,      /* `remaining` bytes of one */
    BODY_CHUNK_END,
    BODY_TRAILER,
};

/* Where a request's body ends. */
struct http_body {
    enum http_body_state state;
    uint64_t remaining;
};

struct http_request {
    char *method;
    struct endpoint target; /* always with a port */
    char *path;             /* with its query; NULL for CONNECT */
    int minor_version;
    struct buffer headers; /* whole lines, without Host, Max-Forwards and those meant for a proxy */
    bool upgrades;
    struct http_body body;
};

/* Returns the size of the head, 0 when more of it must come, or an error. `out` must be freed in any case. */
ssize_t http_request_parse(const char *data, size_t size, struct http_request *out, struct error *err);
/* Returns the same. Appends the head for the client, which says that the connection will close unless it is a 1xx. */
ssize_t http_response_parse(const char *data, size_t size, int *ret_status, struct buffer *out);

/* Appends the request's head for the next hop. `proxy_headers` is NULL for the origin, else lines for a proxy. */
void http_request_write(const struct http_request *request, const char *proxy_headers, struct buffer *out);
/* How many of the bytes belong to the body, or -EBADMSG. It takes a line of chunked framing only once it is whole. */
ssize_t http_body_scan(struct http_body *body, const char *data, size_t size);

void http_request_free(struct http_request *request);
