#include "client/sbxctl/changes/patch_fetch.h"

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* A page may end within a line. */
static void pass_on(struct patch_sink *sink, bool is_last)
{
    const char *data = buffer_string(&sink->held);
    const char *newline = memrchr(data, '\n', sink->held.size);
    size_t size = is_last ? sink->held.size : newline ? (size_t)(newline - data) + 1 : 0;
    if (size == 0)
        return;
    sink->take(sink->context, data, size);
    buffer_consume(&sink->held, size);
}

struct json_object *patch_fetch(struct cli *cli, struct json_object *params, struct patch_sink *sink)
{
    cleanup_json struct json_object *owned = params;
    cleanup_free char *revision = NULL;
    for (;;) {
        cleanup_json struct json_object *page = cli_call(cli, "workspace.diff", json_object_get(owned));
        if (revision && !json_string_is(page, "revision", revision))
            cli_refuse(cli, ERROR_CONFLICT, NULL, "the patch is incomplete: the workspace changed meanwhile");
        if (!revision)
            revision = xstrdup_or_null(json_get_string(page, "revision"));

        struct json_object *cursor = json_get(page, "next_cursor");
        json_get_bytes(page, "patch", &sink->held);
        if (sink->take)
            pass_on(sink, !cursor);
        if (!cursor)
            return TAKE_PTR(page);
        json_set(owned, "cursor", json_object_get(cursor));
    }
}
