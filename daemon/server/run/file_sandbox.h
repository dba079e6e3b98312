/* Has one file operation carried out in a sandbox of the workspace (protocol/wire/file_request.h). */
#pragma once

#include "daemon/server/workspace/workspace.h"
#include "protocol/wire/file_request.h"

struct file_reply {
    struct buffer bytes;
    struct record record;     /* the operation's own part of `bytes` */
    struct json_object *scan; /* see sandbox.h */
};

/* `content` may be NULL. Waits. `out` must be freed even after a failure. */
int file_sandbox_call(const struct caller *caller, struct workspace *workspace, const struct file_request *request,
                      const struct buffer *content, struct file_reply *out, struct error *err);
void file_reply_free(struct file_reply *reply);
