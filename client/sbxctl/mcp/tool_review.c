/* The tools `changes` and `diff`: the model's view of its own pending work. */
#include "client/sbxctl/changes/refs.h"
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/mcp/excerpt.h"
#include "client/sbxctl/mcp/tools.h"
#include "protocol/base/text.h"
#include "protocol/fields.h"

#define SHOWN_CHANGES 200
#define SHOWN_GROUPS 50

#define PATHS_ARGUMENT \
    { \
        "paths", "array", "Only these paths or globs, as in .gitignore." \
    }

static struct json_object *paths_params(const struct tool_context *context, const struct strv *paths)
{
    struct json_object *params = context_params(context);
    json_set_strv(params, "include", paths);
    json_set_bool(params, "fold_ignored", paths->count == 0);
    return params;
}

/* A name with a newline in it must not read as two changes. */
static void show_path(struct buffer *out, struct json_object *object, const char *key)
{
    cleanup_buffer struct buffer path = {0};
    json_get_bytes(object, key, &path);
    text_escape(out, buffer_string(&path), path.size, false);
}

static void show_change(struct buffer *out, struct json_object *change)
{
    buffer_printf(out, "%s ", format_member(change, "op", ""));
    if (json_get(change, "old_path")) {
        show_path(out, change, "old_path");
        buffer_append_string(out, " -> ");
    }
    show_path(out, change, "path");
    if (json_string_is(change, "kind", "directory"))
        buffer_append_byte(out, '/');
    if (json_get_bool(change, "sensitive"))
        buffer_append_string(out, " (sensitive: the user must allow it)");
    if (json_get(change, "conflict"))
        buffer_printf(out, " (conflict: %s)", format_member(change, "conflict", ""));
    buffer_append_byte(out, '\n');
}

static void show_groups(struct buffer *out, struct json_object *groups)
{
    for (size_t i = 0; i < MIN(json_length(groups), SHOWN_GROUPS); i++) {
        struct json_object *group = json_object_array_get_idx(groups, i);
        show_path(out, group, "path");
        buffer_printf(out, ": %s\n", format_summary(json_get(group, "summary")).text);
    }
}

static void show_folded(struct buffer *out, struct json_object *page)
{
    if (json_length(json_get(page, "folded")) > 0)
        excerpt_note(out, "git's own files and what it ignores are only counted; name them in paths to see them");
    show_groups(out, json_get(page, "folded"));
}

static void show_refs(struct buffer *out, struct json_object *page)
{
    CLEANUP(ref_lines_free) struct ref_lines lines = {0};
    refs_describe(page, false, &lines);
    for (size_t i = 0; i < lines.count; i++)
        buffer_printf(out, "%s\n", lines.items[i].text + REF_LINE_MARGIN);
}

static int call_changes(struct tool_context *context, struct json_object *arguments, struct buffer *out)
{
    cleanup_strv struct strv paths = {0};
    int r = FIELDS_DECODE(arguments, "arguments", &context->cli->err, FIELD_STRV("paths", &paths));
    if (r < 0)
        return r;
    struct json_object *params = paths_params(context, &paths);
    json_set_bool(params, "fold_git", !selection_names_git(&paths));
    json_set_int(params, "limit", SHOWN_CHANGES);
    cleanup_json struct json_object *page = NULL;
    r = context_wait(context, "workspace.changes", params, &page);
    if (r < 0)
        return r;

    show_refs(out, page);
    struct json_object *changes = json_get(page, "changes");
    for (size_t i = 0; i < json_length(changes); i++)
        show_change(out, json_object_array_get_idx(changes, i));
    if (json_get(page, "next_cursor")) {
        excerpt_note(out, "only the first %d are listed; narrow them down with paths", SHOWN_CHANGES);
        show_groups(out, json_get(page, "groups"));
    }
    show_folded(out, page);
    excerpt_note(out, "%s", format_summary(json_get(page, "summary")).text);
    return 0;
}

const struct tool tool_changes = {
    .name = "changes",
    .title = "List pending changes",
    .description = "Lists the git refs and the paths in which the sandbox differs from the user's project.",
    .arguments = {PATHS_ARGUMENT},
    .read_only = true,
    .call = call_changes,
};

static int call_diff(struct tool_context *context, struct json_object *arguments, struct buffer *out)
{
    cleanup_strv struct strv paths = {0};
    const char *step = NULL;
    struct window window = {.out = out, .first = 1, .count = DEFAULT_WINDOW_LINES};
    int r = FIELDS_DECODE(arguments, "arguments", &context->cli->err, FIELD_STRV("paths", &paths),
                          FIELD_INT("offset", &window.first, 0, INT32_MAX / 2), FIELD_STRING("step", &step));
    if (r < 0)
        return r;
    window.first = MAX(window.first, 1);

    cleanup_json struct json_object *params = paths_params(context, &paths);
    json_set_optional(params, "run", step);
    json_set_int(params, "max_lines", window.first + window.count); /* one line past the window shows there is more */
    cleanup_json struct json_object *page = NULL;
    do {
        json_object_put(TAKE_PTR(page));
        r = context_wait(context, "workspace.diff", json_object_get(params), &page);
        if (r < 0)
            return r;
        cleanup_buffer struct buffer patch = {0};
        json_get_bytes(page, "patch", &patch);
        window_feed(&window, patch.data, patch.size);
        json_set(params, "cursor", json_object_get(json_get(page, "next_cursor")));
    } while (json_get(params, "cursor") && !window.full);

    window_finish(&window);
    if (!window.full)
        show_folded(out, page);
    if (out->size == 0)
        excerpt_note(out, "no changes%s", paths.count > 0 ? " match these paths" : "");
    return 0;
}

const struct tool tool_diff = {
    .name = "diff",
    .title = "Show pending changes as a patch",
    .description = "Returns a git-style patch from the user's project to the sandbox. A long one comes in parts: a "
                   "last line in brackets then gives the offset of the next.",
    .arguments = {PATHS_ARGUMENT,
                  {"offset", "integer", "The first line of the patch, counted from 1."},
                  {"step", "string", "Only what this step of the history did, or with \"last\" the newest command."}},
    .read_only = true,
    .call = call_diff,
};
