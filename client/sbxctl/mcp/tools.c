#include "client/sbxctl/mcp/tools.h"

#include "client/sbxctl/mcp/excerpt.h"
#include "protocol/base/text.h"

static const struct tool *const tools[] = {
    &tool_run,  &tool_job,     &tool_read_file, &tool_write_file, &tool_edit_file, &tool_changes,
    &tool_diff, &tool_history, &tool_revert,    &tool_checkpoint, &tool_rollback,
};

static struct json_object *describe_arguments(const struct tool *tool)
{
    struct json_object *schema = json_new_object_with("type", "object");
    struct json_object *properties = json_set_object(schema, "properties");
    struct json_object *required = json_set_array(schema, "required");
    json_set_bool(schema, "additionalProperties", false);

    for (const struct tool_argument *argument = tool->arguments; argument->name; argument++) {
        struct json_object *property = json_set_object(properties, argument->name);
        json_set_string(property, "type", argument->type);
        json_set_string(property, "description", argument->description);
        if (string_equal(argument->type, "array"))
            json_set_string(json_set_object(property, "items"), "type", "string");
        if (argument->required)
            json_append(required, json_new_text(argument->name));
    }
    return schema;
}

struct json_object *tools_describe(void)
{
    struct json_object *list = json_new_array();
    for (size_t i = 0; i < ARRAY_SIZE(tools); i++) {
        const struct tool *tool = tools[i];
        struct json_object *entry = json_new_object_with("name", tool->name);
        json_set_string(entry, "title", tool->title);
        json_set_string(entry, "description", tool->description);
        json_set(entry, "inputSchema", describe_arguments(tool));

        struct json_object *annotations = json_set_object(entry, "annotations");
        json_set_bool(annotations, "readOnlyHint", tool->read_only);
        json_set_bool(annotations, "destructiveHint", tool->destructive);
        json_set_bool(annotations, "idempotentHint", tool->idempotent || tool->read_only);
        json_set_bool(annotations, "openWorldHint", tool->open_world);
        json_append(list, entry);
    }
    return list;
}

const struct tool *tools_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
        if (string_equal(tools[i]->name, name))
            return tools[i];
    return NULL;
}

/* Valid UTF-8 of about `limit` bytes as JSON, at most. */
static struct json_object *fit_text(const struct buffer *text, size_t limit)
{
    cleanup_buffer struct buffer capped = {0};
    cleanup_buffer struct buffer valid = {0};
    excerpt_ends(&capped, buffer_string(text), text->size, 0, 0, limit);
    utf8_append_lossy(&valid, buffer_string(&capped), capped.size);
    return json_object_new_string_len(buffer_string(&valid), (int)valid.size);
}

struct json_object *tools_call(const struct tool *tool, struct tool_context *context, struct json_object *arguments)
{
    cleanup_buffer struct buffer text = {0};
    context->denials = (struct denials){0};
    int r = context_refresh(context);
    if (r == 0)
        r = tool->call(context, arguments, &text);
    if (r < 0) {
        const struct error *err = &context->cli->err;
        buffer_truncate(&text, 0);
        buffer_printf(&text, "%s\n", err->message);
        if (err->hint[0] && !context->denials.list)
            buffer_printf(&text, "hint: %s\n", err->hint);
    }
    denials_note(&context->denials, &text);

    struct json_object *block = json_new_object_with("type", "text");
    struct json_object *result = json_new_object();
    json_append(json_set_array(result, "content"), block);
    json_set_bool(result, "isError", r != 0);
    if (!context->denials.list) {
        json_set(block, "text", fit_text(&text, RESULT_BYTES));
        return result;
    }
    /* Some hosts show the model the structured result in place of the text, so it has the text too. */
    struct json_object *shown = fit_text(&text, (RESULT_BYTES - context->denials.bytes) / 2);
    struct json_object *structured = json_set_object(result, "structuredContent");
    json_set(block, "text", shown);
    json_set(structured, "text", json_object_get(shown));
    json_set(structured, "denials", TAKE_PTR(context->denials.list));
    return result;
}
