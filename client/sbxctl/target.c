#include "client/sbxctl/target.h"

#include "client/sbxctl/environment.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/policy_file.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/source.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define ID_DIGITS 16

bool target_is_id(const char *workspace)
{
    return workspace && string_starts_with(workspace, "w_") && strlen(workspace + 2) == ID_DIGITS &&
           strspn(workspace + 2, "0123456789abcdef") == ID_DIGITS;
}

static int locate_by_id(struct cli *cli, struct target *target)
{
    struct json_object *params = json_new_object();
    json_set_string(params, "workspace", target->workspace);
    int r = cli_call(cli, "workspace.get", params, &target->info);
    if (r < 0)
        return r;
    target->source = json_get_path(target->info, "source");
    return target->source ? 0 : error_raise(&cli->err, ERROR_INTERNAL, "the daemon gave a workspace with no source");
}

int target_locate(struct cli *cli, struct target *target)
{
    if (target->source)
        return 0;
    if (!target->directory)
        target->directory = cli->directory;
    if (!target->workspace)
        target->workspace = cli->workspace;

    int r = target_is_id(target->workspace) ? locate_by_id(cli, target)
                                            : source_find(target->directory, &target->source, &cli->err);
    if (r < 0)
        return r;
    target->subdirectory = target->directory ? xstrdup("") : source_subdirectory(target->source);
    return 0;
}

static const char *target_name(const struct target *target)
{
    return target->workspace ? target->workspace : DEFAULT_WORKSPACE;
}

int target_open(struct cli *cli, struct target *target)
{
    int r = target_locate(cli, target);
    if (r < 0 || target->info)
        return r;

    struct json_object *params = json_new_object();
    json_set_string(params, "source", target->source);
    json_set_string(params, "name", target_name(target));
    r = cli_call(cli, "workspace.get", params, &target->info);
    if (r < 0 && cli->err.kind == ERROR_NOT_FOUND) {
        error_format_kind(&cli->err, ERROR_NOT_FOUND, "%s has no workspace named '%s'", target->source,
                          target_name(target));
        error_hint(&cli->err, "'sbxctl ls' lists the workspaces; 'sbxctl run' and 'sbxctl new' make them");
    }
    return r;
}

int target_open_optional(struct cli *cli, struct target *target)
{
    int r = target_open(cli, target);
    if (r < 0 && cli->err.kind == ERROR_NOT_FOUND && target->source && !target->workspace)
        return 0;
    return r < 0 ? r : 1;
}

int target_open_or_default(struct cli *cli, struct target *target)
{
    int r = target_open_optional(cli, target);
    return r == 0 ? target_create(cli, target) : MIN(r, 0);
}

int target_refer(struct cli *cli, struct target *target, struct json_object *params)
{
    const char *workspace = target->workspace ? target->workspace : cli->workspace;
    if (target_is_id(workspace)) {
        json_set_string(params, "workspace", workspace);
        return 0;
    }
    int r = workspace ? target_open(cli, target) : target_locate(cli, target);
    if (r == 0 && workspace)
        json_set_string(params, "workspace", json_get_string(target->info, "workspace"));
    else if (r == 0)
        json_set_string(params, "source", target->source);
    return r;
}

int target_check_absent(struct cli *cli, struct target *target)
{
    int r = target_open(cli, target);
    if (r < 0)
        return cli->err.kind == ERROR_NOT_FOUND ? 0 : r;
    r = error_raise(&cli->err, ERROR_CONFLICT, "the workspace '%s' already exists", target_label(target));
    error_hint(&cli->err, "choose another name, or leave out --new to go on in it");
    return r;
}

static int load_base_policy(struct cli *cli, struct target *target, bool one_shot, struct json_object **ret)
{
    if (target->policy)
        return policy_file_load(target->policy, ret, &cli->err);
    int r = one_shot ? 0 : target_open(cli, target);
    if (r < 0 && cli->err.kind != ERROR_NOT_FOUND)
        return r;
    struct json_object *current = json_get(target->info, "policy");
    *ret = json_object_is_type(current, json_type_object) ? json_object_get(current) : json_new_object();
    return 0;
}

int target_policy(struct cli *cli, struct target *target, bool one_shot, struct json_object **ret)
{
    if (!target->policy && !target->image && target->require.count == 0)
        return 0;
    cleanup_json struct json_object *policy = NULL;
    int r = load_base_policy(cli, target, one_shot, &policy);
    if (r < 0)
        return r;

    if (target->image)
        r = policy_file_amend(policy, "container", "image", target->image, &cli->err);
    for (size_t i = 0; r == 0 && i < target->require.count; i++) {
        const char *item = target->require.items[i];
        size_t length = strcspn(item, "=");
        cleanup_free char *dimension = xmemdup(item, length);
        r = policy_file_amend(policy, "require", dimension, item[length] ? item + length + 1 : "required", &cli->err);
    }
    if (r == 0)
        *ret = TAKE_PTR(policy);
    return r;
}

static void set_if_given(struct json_object *params, const char *key, const char *value)
{
    if (value)
        json_set_string(params, key, value);
}

int target_describe(struct cli *cli, struct target *target, bool one_shot, struct json_object *params)
{
    cleanup_json struct json_object *policy = NULL;
    int r = target_policy(cli, target, one_shot, &policy);
    if (r < 0)
        return r;
    if (target_is_id(target->workspace)) {
        json_set_string(params, "workspace", target->workspace);
    } else {
        json_set_string(params, "source", target->source);
        set_if_given(params, "name", one_shot ? NULL : target_name(target));
    }
    set_if_given(params, "mode", target->branch && !target->mode ? "worktree" : target->mode);
    set_if_given(params, "backend", target->backend);
    set_if_given(params, "branch", target->branch);
    if (target->shared_processes)
        json_set_bool(params, "shared_processes", true);
    if (policy)
        json_set(params, "policy", TAKE_PTR(policy));
    return 0;
}

int target_create(struct cli *cli, struct target *target)
{
    cleanup_json struct json_object *params = json_new_object();
    int r = target_locate(cli, target);
    if (r == 0)
        r = target_describe(cli, target, false, params);
    if (r < 0)
        return r;
    if (target_is_id(target->workspace))
        return json_get(params, "policy") ? cli_call(cli, "workspace.set_policy", TAKE_PTR(params), NULL) : 0;
    environment_inherit(params);
    json_set_bool(params, "progress", true);
    json_release(&target->info);
    return cli_call(cli, "workspace.create", TAKE_PTR(params), &target->info);
}

struct json_object *target_params(const struct target *target)
{
    struct json_object *params = json_new_object();
    json_set_string(params, "workspace", json_get_string(target->info, "workspace"));
    return params;
}

const char *target_label(const struct target *target)
{
    return format_member(target->info, "name", format_member(target->info, "workspace", target_name(target)));
}

char *target_flags(const struct target *target, const char *workspace)
{
    struct buffer flags = {0};
    if (target->directory && !target_is_id(workspace)) {
        cleanup_free char *word = format_word(target->directory);
        buffer_printf(&flags, " -C %s", word);
    }
    if (workspace && !string_equal(workspace, DEFAULT_WORKSPACE)) {
        cleanup_free char *word = format_word(workspace);
        buffer_printf(&flags, " -w %s", word);
    }
    return buffer_take(&flags);
}

void target_announce(const struct target *target, struct json_object *workspace)
{
    const char *id = format_member(workspace, "workspace", "");
    cleanup_free char *flags = target_flags(target, format_member(workspace, "name", id));
    print_line(stdout, PLAIN, "%s", id);
    print_warnings(stderr, workspace);
    if (print_is_terminal(stdout))
        print_hint("use it with 'sbxctl run%s -- COMMAND'", flags);
}

void target_free(struct target *target)
{
    free(TAKE_PTR(target->source));
    free(TAKE_PTR(target->subdirectory));
    strv_free(&target->require);
    json_release(&target->info);
}
