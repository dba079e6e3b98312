/* The tools `read_file`, `write_file` and `edit_file`. They see what a command sees, under the same policy. */

#include "client/sbxctl/format.h"
#include "client/sbxctl/mcp/excerpt.h"
#include "client/sbxctl/mcp/tools.h"
#include "protocol/base/text.h"
#include "protocol/fields.h"

#define CHUNK_BYTES MIB_BYTES /* fits in a request even if every byte needs an escape */
#define LIMIT_EDIT_BYTES (16 * MIB_BYTES)
#define BINARY_SNIFF_BYTES 8000

#define PATH_ARGUMENT \
    { \
        "path", "string", "Absolute, or relative to the project's top (not to the shell's directory).", \
            .required = true \
    }

/* Appends the chunk at `offset`. Returns 1 if more follows. */
static int read_chunk(struct tool_context *context, const char *path, size_t offset, struct buffer *out)
{
    struct json_object *params = context_params(context);
    json_set_string(params, "path", path);
    json_set_int(params, "offset", (int64_t)offset);
    json_set_int(params, "length", CHUNK_BYTES);
    cleanup_json struct json_object *chunk = NULL;
    int r = context_wait(context, "file.read", params, &chunk);
    if (offset == 0)
        denials_explain_file_call(context, path, false, r);
    if (r < 0)
        return r;
    json_get_bytes(chunk, "content", out);
    return !json_get_bool(chunk, "eof");
}

static int write_whole(struct tool_context *context, const char *path, const struct buffer *content)
{
    size_t offset = 0;
    do {
        size_t size = MIN(content->size - offset, CHUNK_BYTES);
        struct json_object *params = context_params(context);
        json_set_string(params, "path", path);
        sbx_set_bytes(params, "content", buffer_string(content) + offset, size);
        if (offset > 0)
            json_set_int(params, "offset", (int64_t)offset);
        cleanup_json struct json_object *written = NULL;
        int r = context_call(context, "file.write", params, &written);
        if (r < 0) {
            denials_explain_file_call(context, path, true, r);
            return r;
        }
        denials_add(&context->denials, written);
        offset += size;
    } while (offset < content->size);
    return 0;
}

static int call_read_file(struct tool_context *context, struct json_object *arguments, struct buffer *out)
{
    const char *path = NULL;
    struct window window = {.out = out, .first = 1, .count = DEFAULT_WINDOW_LINES};
    struct error *err = &context->cli->err;
    int r = FIELDS_DECODE(arguments, "arguments", err, FIELD_STRING("path", &path, .required = true),
                          FIELD_INT("offset", &window.first, 0, INT32_MAX),
                          FIELD_INT("limit", &window.count, 1, INT32_MAX));
    if (r < 0)
        return r;
    window.first = MAX(window.first, 1);

    size_t offset = 0;
    do {
        cleanup_buffer struct buffer chunk = {0};
        r = read_chunk(context, path, offset, &chunk);
        if (r < 0)
            return r;
        if (offset == 0 && memchr(buffer_string(&chunk), '\0', MIN(chunk.size, BINARY_SNIFF_BYTES)))
            return error_raise(err, ERROR_INVALID_PATH, "%s is a binary file; look at it with a command", path);
        window_feed(&window, chunk.data, chunk.size);
        offset += chunk.size;
    } while (r > 0 && !window.full);

    window_finish(&window);
    if (out->size == 0)
        excerpt_note(out, "the file is empty");
    return 0;
}

const struct tool tool_read_file = {
    .name = "read_file",
    .title = "Read a file",
    .description = "Returns the text of a file as commands in the sandbox see it, pending changes included. A long "
                   "file comes in parts: a last line in brackets then gives the offset of the next.",
    .arguments =
        {
            PATH_ARGUMENT,
            {"offset", "integer", "The first line, counted from 1."},
            {"limit", "integer", "The most lines. The default is 2000."},
        },
    .read_only = true,
    .call = call_read_file,
};

static int call_write_file(struct tool_context *context, struct json_object *arguments, struct buffer *out)
{
    const char *path = NULL;
    cleanup_buffer struct buffer content = {0};
    int r = FIELDS_DECODE(arguments, "arguments", &context->cli->err, FIELD_STRING("path", &path, .required = true),
                          FIELD_BYTES("content", &content, .required = true));
    if (r == 0)
        r = write_whole(context, path, &content);
    if (r == 0)
        buffer_printf(out, "Wrote %s to %s.\n", format_counted((int64_t)content.size, "byte").text, path);
    return r;
}

const struct tool tool_write_file = {
    .name = "write_file",
    .title = "Write a file",
    .description = "Makes or replaces a file in the sandbox, with its parent directories.",
    .arguments = {PATH_ARGUMENT, {"content", "string", "The whole new text.", .required = true}},
    .destructive = true,
    .idempotent = true,
    .call = call_write_file,
};

static int too_large_to_edit(struct error *err, const char *path)
{
    return error_raise(err, ERROR_LIMIT_EXCEEDED, "%s is or would be over %s; change it with a command", path,
                       format_size(LIMIT_EDIT_BYTES).text);
}

static int read_whole(struct tool_context *context, const char *path, struct buffer *out)
{
    int r;
    do
        r = read_chunk(context, path, out->size, out);
    while (r > 0 && out->size <= LIMIT_EDIT_BYTES);
    return out->size > LIMIT_EDIT_BYTES ? too_large_to_edit(&context->cli->err, path) : r;
}

/* Returns how many it replaced. It stops early once `out` is over the limit. */
static int64_t replace_each(const struct buffer *text, const struct buffer *old, const struct buffer *new,
                            struct buffer *out)
{
    int64_t count = 0;
    const char *rest = buffer_string(text);
    const char *end = rest + text->size;
    for (const char *found;
         out->size <= LIMIT_EDIT_BYTES && (found = memmem(rest, end - rest, old->data, old->size));) {
        buffer_append(out, rest, found - rest);
        buffer_append(out, buffer_string(new), new->size);
        rest = found + old->size;
        count++;
    }
    buffer_append(out, rest, end - rest);
    return count;
}

/* Occurrences that overlap count too: "aa" in "aaa" does not say which one is meant. */
static bool occurs_twice(const struct buffer *text, const struct buffer *part)
{
    const char *first = memmem(buffer_string(text), text->size, part->data, part->size);
    return first && memmem(first + 1, text->data + text->size - (first + 1), part->data, part->size);
}

static int call_edit_file(struct tool_context *context, struct json_object *arguments, struct buffer *out)
{
    const char *path = NULL;
    cleanup_buffer struct buffer old = {0};
    cleanup_buffer struct buffer new = {0};
    bool all = false;
    struct error *err = &context->cli->err;
    int r = FIELDS_DECODE(arguments, "arguments", err, FIELD_STRING("path", &path, .required = true),
                          FIELD_BYTES("old_string", &old, .required = true),
                          FIELD_BYTES("new_string", &new, .required = true), FIELD_BOOL("replace_all", &all));
    if (r < 0)
        return r;
    if (old.size == 0)
        return error_raise(err, ERROR_INVALID_PARAMS, "old_string is empty; make a new file with write_file");

    cleanup_buffer struct buffer before = {0};
    r = read_whole(context, path, &before);
    if (r < 0)
        return r;
    if (!all && occurs_twice(&before, &old))
        return error_raise(err, ERROR_CONFLICT,
                           "old_string occurs more than once in %s; add the lines around it, or set replace_all", path);
    cleanup_buffer struct buffer after = {0};
    int64_t count = replace_each(&before, &old, &new, &after);
    if (count == 0)
        return error_raise(err, ERROR_NOT_FOUND, "old_string was not found in %s; it must match exactly%s", path,
                           strstr(buffer_string(&before), "\r\n") ? ", and the file's lines end with \\r\\n" : "");
    if (after.size > LIMIT_EDIT_BYTES)
        return too_large_to_edit(err, path);

    r = write_whole(context, path, &after);
    if (r == 0)
        buffer_printf(out, "Made %s in %s.\n", format_counted(count, "replacement").text, path);
    return r;
}

const struct tool tool_edit_file = {
    .name = "edit_file",
    .title = "Edit a file",
    .description = "Replaces a piece of a file in the sandbox. It changes nothing unless old_string occurs exactly "
                   "once, or replace_all is set.",
    .arguments =
        {
            PATH_ARGUMENT,
            {"old_string", "string", "The exact text to replace, white space included.", .required = true},
            {"new_string", "string", "The text to put there.", .required = true},
            {"replace_all", "boolean", "Replace every occurrence."},
        },
    .destructive = true,
    .call = call_edit_file,
};
