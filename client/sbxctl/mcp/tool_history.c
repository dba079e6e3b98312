/* The tools `history`, `revert`, `checkpoint` and `rollback`: the model's ways back. */
#include "client/sbxctl/format.h"
#include "client/sbxctl/mcp/excerpt.h"
#include "client/sbxctl/mcp/tools.h"
#include "protocol/base/text.h"
#include "protocol/fields.h"

#define SHOWN_STEPS 50
#define SHOWN_COMMAND_BYTES 200

#define FORCE_ARGUMENT \
    { \
        "force", "boolean", "Leave the files that are too large for the history as they are, and do the rest." \
    }

static void show_step(struct buffer *out, struct json_object *step)
{
    cleanup_free char *text = format_step(step);
    size_t size = strnlen(text, SHOWN_COMMAND_BYTES);
    buffer_printf(out, "%s, %s: ", format_member(step, "step", ""), format_summary(json_get(step, "summary")).text);
    text_escape(out, text, size - utf8_incomplete_tail(text, size), false);
    buffer_append_string(out, text[size] ? "...\n" : "\n");
}

static int call_history(struct tool_context *context, struct json_object *arguments, struct buffer *out)
{
    const char *path = NULL;
    const char *cursor = NULL;
    int r = FIELDS_DECODE(arguments, "arguments", &context->cli->err, FIELD_STRING("path", &path),
                          FIELD_STRING("cursor", &cursor));
    if (r < 0)
        return r;
    struct json_object *params = context_params(context);
    json_set_optional(params, "path", path);
    json_set_optional(params, "cursor", cursor);
    json_set_int(params, "limit", SHOWN_STEPS);
    cleanup_json struct json_object *page = NULL;
    r = context_wait(context, "workspace.history", params, &page);
    if (r < 0)
        return r;

    JSON_EACH (step, json_get(page, "steps"))
        show_step(out, step);
    if (json_get(page, "next_cursor"))
        excerpt_note(out, "there are older steps at cursor \"%s\"", format_member(page, "next_cursor", ""));
    if (out->size == 0)
        excerpt_note(out, "no steps%s", path ? " changed this path" : "");
    return 0;
}

const struct tool tool_history = {
    .name = "history",
    .title = "List the steps so far",
    .description = "Lists the commands and file edits that changed the project's files in the sandbox, newest first. "
                   "Each is a step with an id such as s12, which diff, revert and rollback take.",
    .arguments = {{"path", "string", "Only the steps that changed this path or glob, as in .gitignore."},
                  {"cursor", "string", "Where to go on, from the last line of a long list."}},
    .read_only = true,
    .call = call_history,
};

/* The daemon's hints name sbxctl's verbs, which a model does not have. */
static int call_and_advise(struct tool_context *context, const char *method, struct json_object *params,
                           struct json_object **ret)
{
    struct error *err = &context->cli->err;
    int r = context_call(context, method, params, ret);
    if (r < 0 && err->kind == ERROR_BUSY)
        error_hint(err, "stop the background commands first, with the job tool or with kill");
    else if (r < 0 && err->kind == ERROR_NOT_FOUND)
        error_hint(err, "the history tool lists the steps");
    else if (r < 0 && err->kind == ERROR_CONFLICT)
        error_hint(err, "revert the later steps that changed the path first, or edit it yourself");
    return r;
}

static void note_warnings(struct buffer *out, struct json_object *result)
{
    struct json_object *warnings = json_get(result, "warnings");
    for (size_t i = 0; i < json_length(warnings); i++)
        excerpt_note(out, "%s", format_item(warnings, i));
}

/* Sends the tool's `argument` as `param`. */
static int go_back(struct tool_context *context, const char *method, const char *argument, const char *param,
                   struct json_object *arguments, struct json_object **ret)
{
    const char *point = NULL;
    bool force = false;
    int r = FIELDS_DECODE(arguments, "arguments", &context->cli->err, FIELD_STRING(argument, &point, .required = true),
                          FIELD_BOOL("force", &force));
    if (r < 0)
        return r;
    struct json_object *params = context_params(context);
    json_set_string(params, param, point);
    if (force)
        json_set_bool(params, "force", true);
    return call_and_advise(context, method, params, ret);
}

static int call_revert(struct tool_context *context, struct json_object *arguments, struct buffer *out)
{
    cleanup_json struct json_object *result = NULL;
    int r = go_back(context, "workspace.revert", "step", "step", arguments, &result);
    if (r < 0)
        return r;
    buffer_printf(out, "Reverted %s: %s.\n", format_member(arguments, "step", ""),
                  format_summary(json_get(result, "summary")).text);
    note_warnings(out, result);
    return 0;
}

const struct tool tool_revert = {
    .name = "revert",
    .title = "Take back one step",
    .description = "Takes back what one step of the history did to the project's files, and keeps all later work. It "
                   "fails, and changes nothing, if a later step changed the same lines.",
    .arguments = {{"step", "string", "The step's id, or \"last\" for the newest command.", .required = true},
                  FORCE_ARGUMENT},
    .destructive = true,
    .call = call_revert,
};

static int call_checkpoint(struct tool_context *context, struct json_object *arguments, struct buffer *out)
{
    const char *name = NULL;
    int r = FIELDS_DECODE(arguments, "arguments", &context->cli->err, FIELD_STRING("name", &name));
    if (r < 0)
        return r;
    struct json_object *params = context_params(context);
    json_set_optional(params, "checkpoint", name);
    cleanup_json struct json_object *result = NULL;
    r = call_and_advise(context, "workspace.checkpoint", params, &result);
    if (r == 0)
        buffer_printf(out, "Saved checkpoint %s.\n", format_member(result, "checkpoint", ""));
    return r;
}

const struct tool tool_checkpoint = {
    .name = "checkpoint",
    .title = "Save a checkpoint",
    .description = "Saves the present state of the project's files in the sandbox under a name, for rollback. It is "
                   "cheap.",
    .arguments = {{"name", "string", "The checkpoint's name. One is made up if it is absent."}},
    .call = call_checkpoint,
};

static int call_rollback(struct tool_context *context, struct json_object *arguments, struct buffer *out)
{
    cleanup_json struct json_object *result = NULL;
    int r = go_back(context, "workspace.rollback", "name", "checkpoint", arguments, &result);
    if (r < 0)
        return r;
    buffer_printf(out, "Rolled back to %s.\n", format_member(arguments, "name", ""));
    note_warnings(out, result);
    return 0;
}

const struct tool tool_rollback = {
    .name = "rollback",
    .title = "Roll back to a checkpoint or a step",
    .description = "Drops every change made in the sandbox since a checkpoint, or after a step of the history.",
    .arguments = {{"name", "string", "The checkpoint's name, or the step's id.", .required = true}, FORCE_ARGUMENT},
    .destructive = true,
    .idempotent = true,
    .call = call_rollback,
};
