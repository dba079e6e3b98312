/* What the sandbox refused during one tool call, as much of it as suits a model. */
#pragma once

#include "protocol/json.h"

struct denials {
    struct json_object *list; /* of the protocol's Denial; NULL while there is none */
    size_t bytes;             /* of those, as JSON */
    size_t left_out;
    bool noted;
};

struct tool_context;

/* Adds the `denials` of a result of the daemon's. */
void denials_add(struct denials *denials, struct json_object *result);
/* A file call fails like a command would, or reads a placeholder, and says no more. This asks the daemon whether the
 * policy is the cause, and adds a denial if so. `outcome` is what the call returned; its error is kept. */
void denials_explain_file_call(struct tool_context *context, const char *path, bool writes, int outcome);
/* Tells the model of them, unless that has been done. */
void denials_note(struct denials *denials, struct buffer *out);
