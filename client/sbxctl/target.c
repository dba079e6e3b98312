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

void target_locate(struct cli *cli)
{
    struct target *target = &cli->target;
    if (target->source)
        return;
    if (target_is_id(target->workspace)) {
        target->info = cli_call(cli, "workspace.get", json_new_object_with("workspace", target->workspace));
        target->source = json_get_path(target->info, "source");
        if (!target->source)
            cli_refuse(cli, ERROR_INTERNAL, NULL, "the daemon gave a workspace with no source");
    } else {
        target->source = source_find(cli);
    }
    target->subdirectory = target->directory ? xstrdup("") : source_subdirectory(target->source);
}

static const char *target_name(const struct target *target)
{
    return target->workspace ? target->workspace : DEFAULT_WORKSPACE;
}

bool target_find(struct cli *cli)
{
    struct target *target = &cli->target;
    target_locate(cli);
    if (target->info)
        return true;

    struct json_object *params = json_new_object_with("source", target->source);
    json_set_string(params, "name", target_name(target));
    if (cli_try(cli, "workspace.get", params, &target->info) == 0)
        return true;
    if (cli->err.kind != ERROR_NOT_FOUND)
        cli_fail(cli);
    error_format_kind(&cli->err, ERROR_NOT_FOUND, "%s has no workspace named '%s'", target->source,
                      target_name(target));
    error_hint(&cli->err, "'sbxctl ls' lists the workspaces; 'sbxctl run' and 'sbxctl new' make them");
    return false;
}

void target_open(struct cli *cli)
{
    if (!target_find(cli))
        cli_fail(cli);
}

bool target_open_optional(struct cli *cli)
{
    if (cli->target.workspace)
        target_open(cli);
    return target_find(cli);
}

void target_open_or_default(struct cli *cli)
{
    if (target_open_optional(cli))
        return;
    struct json_object *params = target_describe(cli, false);
    environment_inherit(params);
    json_set_bool(params, "progress", true);
    cli->target.info = cli_call(cli, "workspace.create", params);
}

struct json_object *target_params(const struct cli *cli)
{
    return json_new_object_with("workspace", json_get_string(cli->target.info, "workspace"));
}

struct json_object *target_refer(struct cli *cli)
{
    if (target_is_id(cli->target.workspace))
        return json_new_object_with("workspace", cli->target.workspace);
    target_locate(cli);
    if (!cli->target.workspace)
        return json_new_object_with("source", cli->target.source);
    target_open(cli);
    return target_params(cli);
}

static struct json_object *base_policy(struct cli *cli, bool ignores_workspace)
{
    if (cli->target.policy)
        return policy_file_load(cli, cli->target.policy);
    cleanup_json struct json_object *holder =
        !ignores_workspace && target_find(cli)
            ? json_object_get(cli->target.info)
            : cli_call(cli, "policy.resolve", json_new_object_with("source", cli->target.source));
    struct json_object *current = json_get(holder, "policy");
    return json_object_is_type(current, json_type_object) ? json_object_get(current) : json_new_object();
}

struct json_object *target_policy(struct cli *cli, bool ignores_workspace)
{
    if (!cli->target.policy && !amendments_are_given(&cli->target.amendments))
        return NULL;
    struct json_object *policy = base_policy(cli, ignores_workspace);
    amendments_apply(cli, policy);
    return policy;
}

struct json_object *target_describe(struct cli *cli, bool one_shot)
{
    const struct target *target = &cli->target;
    target_locate(cli);
    struct json_object *params = json_new_object();
    if (target_is_id(target->workspace)) {
        json_set_string(params, "workspace", target->workspace);
    } else {
        json_set_string(params, "source", target->source);
        json_set_optional(params, "name", one_shot ? NULL : target_name(target));
    }
    json_set_optional(params, "mode", target->branch && !target->mode ? "worktree" : target->mode);
    json_set_optional(params, "backend", target->backend);
    json_set_optional(params, "branch", target->branch);
    if (target->shared_processes)
        json_set_bool(params, "shared_processes", true);
    struct json_object *policy = target_policy(cli, one_shot || target->resets_policy);
    if (policy)
        json_set(params, "policy", policy);
    return params;
}

const char *target_label(const struct cli *cli)
{
    const struct target *target = &cli->target;
    return format_member(target->info, "name", format_member(target->info, "workspace", target_name(target)));
}

char *target_flags(const struct cli *cli, const char *workspace)
{
    struct buffer flags = {0};
    if (cli->target.directory && !target_is_id(workspace)) {
        cleanup_free char *word = text_shell_word(cli->target.directory);
        buffer_printf(&flags, " -C %s", word);
    }
    if (workspace && !string_equal(workspace, DEFAULT_WORKSPACE)) {
        cleanup_free char *word = text_shell_word(workspace);
        buffer_printf(&flags, " -w %s", word);
    }
    return buffer_take(&flags);
}

void target_announce(const struct cli *cli, struct json_object *workspace)
{
    const char *id = format_member(workspace, "workspace", "");
    cleanup_free char *flags = target_flags(cli, format_member(workspace, "name", id));
    print_line(stdout, PLAIN, "%s", id);
    print_warnings(stderr, workspace);
    if (print_is_terminal(stdout))
        print_hint("use it with 'sbxctl run%s -- COMMAND'", flags);
}
