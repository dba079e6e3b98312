#include "client/sbxctl/mcp/tools.h"

#include "client/sbxctl/format.h"
#include "client/sbxctl/mcp/excerpt.h"
#include "protocol/base/text.h"

#define SHOWN_DENIALS 10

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

struct json_object *tools_call(const struct tool *tool, struct tool_context *context, struct json_object *arguments)
{
    cleanup_buffer struct buffer text = {0};
    int r = context_refresh(context);
    if (r == 0)
        r = tool->call(context, arguments, &text);
    if (r < 0) {
        const struct error *err = &context->cli->err;
        buffer_truncate(&text, 0);
        buffer_printf(&text, "%s\n", err->message);
        if (err->hint[0])
            buffer_printf(&text, "hint: %s\n", err->hint);
    }

    cleanup_buffer struct buffer capped = {0};
    cleanup_buffer struct buffer valid = {0};
    excerpt_ends(&capped, buffer_string(&text), text.size, 0, 0, RESULT_BYTES);
    utf8_append_lossy(&valid, buffer_string(&capped), capped.size);

    struct json_object *block = json_new_object_with("type", "text");
    json_set_bytes(block, "text", buffer_string(&valid), valid.size);
    struct json_object *result = json_new_object();
    json_append(json_set_array(result, "content"), block);
    json_set_bool(result, "isError", r != 0);
    return result;
}

void tools_note_denials(struct buffer *out, struct json_object *result)
{
    struct json_object *denials = json_get(result, "denials");
    for (size_t i = 0; i < MIN(json_length(denials), SHOWN_DENIALS); i++) {
        struct json_object *denial = json_object_array_get_idx(denials, i);
        excerpt_note(out, "the sandbox refused %.200s: %.200s; only the user can allow it",
                     format_member(denial, "target", ""), format_member(denial, "reason", ""));
    }
}
