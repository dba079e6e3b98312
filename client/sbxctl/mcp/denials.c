#include "client/sbxctl/mcp/denials.h"

#include <libgen.h>
#include <unistd.h>

#include "client/sbxctl/environment.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/mcp/context.h"
#include "client/sbxctl/mcp/excerpt.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define DENIALS_SHOWN 20
#define LIMIT_DENIALS_BYTES (8 * KIB_BYTES)

static void add_one(struct denials *denials, struct json_object *denial)
{
    JSON_EACH (known, denials->list)
        if (json_object_equal(known, denial))
            return;
    cleanup_free char *text = json_to_text(denial);
    if (!denials->list)
        denials->list = json_new_array();
    if (json_length(denials->list) == DENIALS_SHOWN || denials->bytes + strlen(text) > LIMIT_DENIALS_BYTES) {
        denials->left_out++;
        return;
    }
    denials->bytes += strlen(text);
    json_append(denials->list, json_object_get(denial));
}

void denials_add(struct denials *denials, struct json_object *result)
{
    JSON_EACH (denial, json_get(result, "denials"))
        add_one(denials, denial);
}

void denials_note(struct denials *denials, struct buffer *out)
{
    if (denials->noted)
        return;
    denials->noted = true;
    JSON_EACH (denial, denials->list) {
        cleanup_free char *target = text_escaped(format_member(denial, "target", ""));
        cleanup_free char *allow = text_escaped(format_member(denial, "allow", ""));
        excerpt_note(out, "the sandbox refused %.500s: %.500s; only the user can allow it%s%.900s", target,
                     format_member(denial, "reason", ""), allow[0] ? ": " : "", allow);
    }
    if (denials->left_out > 0)
        excerpt_note(out, "and %zu more refusals", denials->left_out);
}

/* Takes ownership of `params`, which name a workspace, or a source and a policy. NULL if there is no answer. */
static struct json_object *check_path(struct tool_context *context, struct json_object *params, const char *path,
                                      bool writes)
{
    json_set_string(params, "path", path);
    json_set_string(params, "access", writes ? "write" : "read");
    environment_inherit(params);
    struct json_object *answer = NULL;
    context_call(context, "policy.check_path", params, &answer);
    return answer;
}

/* Whether the path would be allowed with `entry` in a list of the policy. `section` is NULL for one at its top. */
static bool would_allow(struct tool_context *context, const char *section, const char *key, const char *entry,
                        const char *path, bool writes)
{
    struct json_object *policy = NULL;
    if (json_object_deep_copy(context->policy, &policy, NULL) < 0)
        return false;
    struct json_object *params = json_new_object_with("source", context->cli->target.source);
    json_set(params, "policy", policy);
    struct json_object *list = json_get(section ? json_get(policy, section) : policy, key);
    if (json_object_is_type(list, json_type_array))
        json_append(list, json_new_text(entry));
    cleanup_json struct json_object *answer = check_path(context, params, path, writes);
    return json_get_bool(answer, "allowed");
}

/* A grant must exist, so for a new file it is the nearest directory that does. */
static char *nearest_existing(const char *path)
{
    cleanup_free char *copy = xstrdup(path);
    char *found = copy;
    while (access(found, F_OK) < 0 && strlen(found) > 1)
        found = dirname(found);
    return xstrdup(found);
}

/* What would allow it, if the daemon confirms that. */
static char *find_remedy(struct tool_context *context, const char *path, bool writes)
{
    const char *source = context->cli->target.source;
    if (path_is_within(path, source)) {
        const char *anchored = path + strlen(source);
        return would_allow(context, NULL, "unmask", anchored, path, writes)
                   ? xasprintf("add \"%s\" to the policy's unmask", anchored)
                   : NULL;
    }
    const char *key = writes ? "write" : "read";
    cleanup_free char *grant = nearest_existing(path);
    if (!would_allow(context, "filesystem", key, grant, path, writes))
        return NULL;
    cleanup_free char *word = text_shell_word(grant);
    return xasprintf("--%s %s", key, word);
}

/* Whether it would have worked without the sandbox. */
static bool host_permits(const char *path, bool writes)
{
    cleanup_free char *existing = writes ? nearest_existing(path) : xstrdup(path);
    return access(existing, writes ? W_OK : R_OK) == 0;
}

void denials_explain_file_call(struct tool_context *context, const char *path, bool writes, int outcome)
{
    struct error *err = &context->cli->err;
    bool failed = outcome < 0;
    if (failed ? err->kind != ERROR_NOT_FOUND && err->kind != ERROR_PERMISSION_DENIED : writes)
        return;
    struct error kept = *err;
    cleanup_json struct json_object *answer = check_path(context, context_params(context), path, writes);
    cleanup_free char *resolved = json_get_path(answer, "path");
    if (resolved && !json_get_bool(answer, "allowed") && (failed || json_get(answer, "masked")) &&
        host_permits(resolved, writes)) {
        cleanup_free char *remedy = find_remedy(context, resolved, writes);
        cleanup_json struct json_object *denial = json_new_object_with("kind", writes ? "write" : "read");
        json_set_string(denial, "target", resolved);
        json_set_string(denial, "reason", json_get_string(answer, "reason"));
        json_set(denial, "allow", json_new_text(remedy));
        add_one(&context->denials, denial);
    }
    *err = kept;
}
