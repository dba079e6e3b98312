/* The MCP host's side: JSON-RPC lines on stdin and stdout, and the signals that stop the server.
 *
 * Tool calls run one at a time, in the order they came: they share one shell, and an edit is a read and a write. While
 * one waits for the daemon, peer_wait() goes on reading, so that a ping is answered and a cancellation is heard. */
#pragma once

#include <poll.h>

#include "client/sbxctl/cli.h"
#include "protocol/frame.h"
#include "protocol/rpc.h"

/* The replies to an array of requests, which go out together once the last is in. */
struct batch {
    struct buffer replies;
    size_t holders; /* its calls, and whoever is still reading it */
};

/* A tools/call that is waiting or running. */
struct tool_call {
    struct tool_call *next;
    struct json_object *message;
    struct rpc_request request; /* borrowed from `message` */
    struct batch *batch;        /* or NULL */
    size_t size;
    bool cancelled;
};

struct mcp_peer {
    const char *instructions; /* for the model, on how to use the tools */
    /* Answers any request but tools/call, at once. */
    void (*answer)(struct mcp_peer *peer, const struct rpc_request *request);
    /* What the revision that `initialize` agreed on says. */
    bool takes_batches;
    bool unknown_id_is_null; /* as in JSON-RPC; later revisions leave it out */

    struct frame_reader reader;
    struct batch *batch;     /* that of the request being answered, or NULL */
    struct tool_call *calls; /* the first is the one that runs */
    size_t queued_bytes;
    int64_t input_ended_ms; /* 0 while stdin is open */
    int64_t progress_ms;    /* when the running call last gave a sign of life */
    bool stopped;           /* by a signal, or because nobody reads stdout */
};

void peer_open(struct mcp_peer *peer, struct cli *cli);
void peer_close(struct mcp_peer *peer);

/* Blocks until there is a call to run. NULL when it is time to exit. */
struct tool_call *peer_begin_call(struct mcp_peer *peer);
void peer_end_call(struct mcp_peer *peer);
/* Whether the running call should give up: the host cancelled it, or has left. */
bool peer_call_is_unwanted(const struct mcp_peer *peer);

/* Serves the host for up to a second, or until `other`, which may be NULL, is ready. */
void peer_wait(struct mcp_peer *peer, const struct pollfd *other);

/* Takes ownership of `value`. `member` is "result" or "error". `id` is NULL if it could not be read. */
void peer_reply(struct mcp_peer *peer, struct json_object *id, const char *member, struct json_object *value);
void peer_reply_error(struct mcp_peer *peer, struct json_object *id, const struct error *err);
