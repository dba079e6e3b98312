#include "client/sbxctl/mcp/context.h"

#include "client/sbxctl/environment.h"
#include "client/sbxctl/print.h"
#include "protocol/limits.h"

#define CLOSE_TIMEOUT_MS (2 * KILL_GRACE_MS)

static int lose_connection(struct cli *cli, int code)
{
    sbx_close(TAKE_PTR(cli->sbx));
    return code;
}

static int exchange(struct tool_context *context, const char *method, struct json_object *params, bool may_give_up,
                    struct json_object **ret)
{
    struct cli *cli = context->cli;
    int64_t id = cli_send(cli, method, params);
    if (id < 0)
        return lose_connection(cli, (int)id);

    int r = 0;
    struct sbx_message message = {0};
    while ((r = cli_receive(cli, &message)) == 0 || (r > 0 && message.id != id)) {
        if (r > 0 && message.type == SBX_ERROR && message.id == 0)
            return lose_connection(cli, -EIO);
        if (context->peer->stopped || (may_give_up && peer_call_is_unwanted(context->peer))) {
            error_format_kind(&cli->err, ERROR_IO, "the call was cancelled");
            return -ECANCELED;
        }
        if (r == 0)
            peer_wait(context->peer, &(struct pollfd){.fd = sbx_fd(cli->sbx), .events = sbx_events(cli->sbx)});
    }
    if (r < 0)
        return lose_connection(cli, r);
    if (message.type == SBX_ERROR)
        return error_negative(rpc_error_decode(message.value, &cli->err));
    if (ret)
        *ret = json_object_get(message.value);
    return 0;
}

int context_call(struct tool_context *context, const char *method, struct json_object *params, struct json_object **ret)
{
    return exchange(context, method, params, false, ret);
}

int context_wait(struct tool_context *context, const char *method, struct json_object *params, struct json_object **ret)
{
    return exchange(context, method, params, true, ret);
}

struct json_object *context_params(const struct tool_context *context)
{
    return json_new_object_with("workspace", context->workspace);
}

int context_refresh(struct tool_context *context)
{
    cleanup_json struct json_object *workspace = NULL;
    bool was_connected = context->cli->sbx;
    int r = context_call(context, context->setup_method, json_object_get(context->setup), &workspace);
    if (r < 0 && was_connected && !context->cli->sbx)
        r = context_call(context, context->setup_method, json_object_get(context->setup), &workspace);
    if (r < 0)
        return r;
    free(context->workspace);
    context->workspace = json_get_path(workspace, "workspace");
    json_release(&context->policy);
    context->policy = json_object_get(json_get(workspace, "policy"));
    return 0;
}

/* The daemon fills the policy in first, so that the hosts join whatever its preset and its file allow. */
static void allow_hosts(struct cli *cli, struct json_object *setup)
{
    struct json_object *params = json_new_object();
    json_set_string(params, "source", cli->target.source);
    json_set(params, "policy", json_object_get(json_get(setup, "policy")));
    cleanup_json struct json_object *resolved = cli_call(cli, "policy.resolve", params);
    struct json_object *network = json_get(json_get(resolved, "policy"), "network");
    if (!json_string_is(network, "mode", "host")) {
        json_set_string(network, "mode", "allowlist");
        STRV_EACH (host, &cli->allow_net)
            json_append(json_get(network, "allow"), json_new_text(host));
    }
    json_set(setup, "policy", json_object_get(json_get(resolved, "policy")));
}

struct json_object *context_open(struct tool_context *context)
{
    struct cli *cli = context->cli;
    struct target *target = &cli->target;
    /* Set even without a flag, so that the model does not inherit a looser policy from an earlier run. */
    target->resets_policy = true;
    context->jobs = json_new_object();
    context->setup = target_describe(cli, false);
    if (cli->allow_net.count > 0)
        allow_hosts(cli, context->setup);
    if (!json_get(context->setup, "policy"))
        json_set_bool(context->setup, "default_policy", true);
    bool by_id = target_is_id(target->workspace);
    context->setup_method = by_id ? "workspace.set_policy" : "workspace.create";
    if (by_id && json_get(context->setup, "shared_processes"))
        cli_refuse(cli, ERROR_INVALID_PARAMS, NULL, "--shared-processes needs the workspace's name, not its id");
    /* Both methods only store the policy. Enforcing it at once could end a person's processes in the workspace. */
    if (by_id)
        json_set_bool(context->setup, "live", false);
    else
        environment_inherit(context->setup);

    bool existed = target_find(cli);
    struct json_object *workspace = cli_call(cli, context->setup_method, json_object_get(context->setup));
    print_warnings(stderr, workspace);
    if (existed && !json_object_equal(json_get(target->info, "policy_hash"), json_get(workspace, "policy_hash")))
        print_line(stderr, YELLOW, "sbxctl: the policy of workspace %s is now that of this server's options",
                   target_label(cli));
    return workspace;
}

static void close_shell(struct sbx *sbx, const char *shell)
{
    cleanup_json struct json_object *params = json_new_object_with("shell", shell);
    int64_t id = sbx_send(sbx, "shell.close", params, NULL);
    struct sbx_message message = {0};
    while (id > 0 && message.id != id && sbx_receive(sbx, CLOSE_TIMEOUT_MS, &message, NULL) > 0)
        continue;
}

void context_close(struct tool_context *context)
{
    if (context->shell && context->cli->sbx)
        close_shell(context->cli->sbx, context->shell);
    json_release(&context->setup);
    json_release(&context->policy);
    json_release(&context->jobs);
    free(context->workspace);
    free(context->shell);
    free(context->cwd);
}
