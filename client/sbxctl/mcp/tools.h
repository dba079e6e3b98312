/* The tools that a model gets. None applies, approves, escalates or sets a policy: those are the person's. */
#pragma once

#include "client/sbxctl/mcp/context.h"

#define DEFAULT_WINDOW_LINES 2000

struct tool_argument {
    const char *name;
    const char *type; /* of JSON Schema; an "array" holds strings */
    const char *description;
    bool required;
};

struct tool {
    const char *name;
    const char *title;
    const char *description;
    struct tool_argument arguments[5]; /* ends with a NULL name */
    /* MCP's annotations. */
    bool read_only;
    bool destructive; /* it may overwrite or drop pending changes; never the source */
    bool idempotent;
    bool open_world; /* it runs commands, which the policy may let reach other hosts */
    /* Appends the text for the model. Returns 0; TOOL_FAILED when that text tells of a failure; or a negative errno
     * with context->cli->err set. */
    int (*call)(struct tool_context *context, struct json_object *arguments, struct buffer *out);
};

#define TOOL_FAILED 1

extern const struct tool tool_run, tool_job, tool_read_file, tool_write_file, tool_edit_file, tool_changes, tool_diff,
    tool_history, tool_revert, tool_checkpoint, tool_rollback;

/* The `tools` of tools/list. */
struct json_object *tools_describe(void);
const struct tool *tools_find(const char *name);
/* The result of tools/call. A failure is a result too, so that the model can read it. */
struct json_object *tools_call(const struct tool *tool, struct tool_context *context, struct json_object *arguments);
