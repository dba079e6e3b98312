/* sbxctl mcp: the methods of the Model Context Protocol, in the revisions that begin with `initialize` and in the
 * stateless ones, whose every request names its revision. */
#include "client/sbxctl/mcp/tools.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define META_PREFIX "io.modelcontextprotocol/"
#define UNSUPPORTED_REVISION (-32022)
#define REVISION_WITH_BATCHES "2025-03-26"
#define FIRST_REVISION_WITHOUT_NULL_ID "2025-11-25"

/* Newest first; ends with NULL. Only the first is stateless. */
static const char *const revisions[] = {"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", NULL};
static const char *const *const handshake_revisions = revisions + 1;

static char *describe_network(struct json_object *network)
{
    cleanup_free char *hosts = format_list(json_get(network, "allow"));
    if (json_string_is(network, "mode", "host"))
        return xstrdup("Commands can use the network.");
    if (json_string_is(network, "mode", "allowlist") && *hosts)
        return xasprintf("Commands can reach only these hosts on the network: %s.", hosts);
    return xstrdup("There is no network: commands cannot download or install anything from it.");
}

static char *write_instructions(const struct cli *cli, struct json_object *workspace)
{
    cleanup_free char *source = text_escaped(cli->target.source);
    cleanup_free char *network = describe_network(json_get(json_get(workspace, "policy"), "network"));
    return xasprintf("These tools work in a sandbox over the user's project, which is at %s. Commands start there, and "
                     "relative paths begin there. %s Whatever you change is pending: the project itself stays as it is "
                     "until the user reviews it with 'sbxctl diff' and accepts it with 'sbxctl apply'. You cannot "
                     "apply, and you cannot change what the sandbox allows. When it refuses something that you need, "
                     "tell the user.",
                     source, network);
}

static void list_revisions(struct json_object *object, const char *key)
{
    struct json_object *list = json_set_array(object, key);
    for (const char *const *revision = revisions; *revision; revision++)
        json_append(list, json_new_text(*revision));
}

/* NULL in the revisions with a handshake. */
static const char *request_revision(const struct rpc_request *request)
{
    return json_get_string(json_get(request->params, "_meta"), META_PREFIX "protocolVersion");
}

/* Replies, and returns true, if the request names a revision that is unknown here. */
static bool refuse_revision(struct mcp_peer *peer, const struct rpc_request *request)
{
    const char *revision = request_revision(request);
    if (!revision || names_find(revisions, revision) >= 0)
        return false;
    struct json_object *error = json_new_object();
    json_set_int(error, "code", UNSUPPORTED_REVISION);
    json_set_string(error, "message", "unsupported protocol version");
    struct json_object *data = json_set_object(error, "data");
    list_revisions(data, "supported");
    json_set_string(data, "requested", revision);
    peer_reply(peer, request->id, "error", error);
    return true;
}

static void name_server(struct json_object *object, const char *key)
{
    struct json_object *info = json_set_object(object, key);
    json_set_string(info, "name", "sandboxd");
    json_set_string(info, "version", SANDBOXD_VERSION);
}

static void reply(struct mcp_peer *peer, const struct rpc_request *request, struct json_object *result)
{
    if (request_revision(request) || string_equal(request->method, "server/discover")) {
        json_set_string(result, "resultType", "complete");
        name_server(json_set_object(result, "_meta"), META_PREFIX "serverInfo");
    }
    peer_reply(peer, request->id, "result", result);
}

static void describe_server(const struct mcp_peer *peer, struct json_object *result)
{
    json_set_object(json_set_object(result, "capabilities"), "tools");
    json_set_string(result, "instructions", peer->instructions);
}

static void forbid_caching(struct json_object *result)
{
    json_set_int(result, "ttlMs", 0);
    json_set_string(result, "cacheScope", "private");
}

static void refuse_params(struct mcp_peer *peer, const struct rpc_request *request, const char *message,
                          const char *hint)
{
    struct error err;
    error_format_kind(&err, ERROR_INVALID_PARAMS, "%s", message);
    error_hint(&err, "%s", hint);
    peer_reply_error(peer, request->id, &err);
}

static const char *agree_on_revision(struct mcp_peer *peer, const char *wanted)
{
    const char *revision = names_find(handshake_revisions, wanted) >= 0 ? wanted : handshake_revisions[0];
    peer->takes_batches = string_equal(revision, REVISION_WITH_BATCHES);
    peer->unknown_id_is_null = strcmp(revision, FIRST_REVISION_WITHOUT_NULL_ID) < 0;
    return revision;
}

static void answer(struct mcp_peer *peer, const struct rpc_request *request)
{
    if (refuse_revision(peer, request))
        return;
    cleanup_json struct json_object *result = json_new_object();
    if (string_equal(request->method, "initialize")) {
        const char *wanted = json_get_string(request->params, "protocolVersion");
        json_set_string(result, "protocolVersion", agree_on_revision(peer, wanted));
        name_server(result, "serverInfo");
        describe_server(peer, result);
    } else if (string_equal(request->method, "server/discover")) {
        list_revisions(result, "supportedVersions");
        describe_server(peer, result);
        forbid_caching(result);
    } else if (string_equal(request->method, "tools/list")) {
        const char *cursor = json_get_string(request->params, "cursor");
        if (cursor && cursor[0]) {
            refuse_params(peer, request, "that cursor is not this server's", "the list has one page: send no cursor");
            return;
        }
        json_set(result, "tools", tools_describe());
        if (request_revision(request))
            forbid_caching(result);
    } else if (!string_equal(request->method, "ping")) {
        struct error err;
        error_format_kind(&err, ERROR_METHOD_NOT_FOUND, "no method \"%.100s\"", request->method);
        error_hint(&err, "this server has tools only: see tools/list");
        peer_reply_error(peer, request->id, &err);
        return;
    }
    reply(peer, request, TAKE_PTR(result));
}

static void serve_call(struct tool_context *context, const struct tool_call *call)
{
    const struct rpc_request *request = &call->request;
    if (refuse_revision(context->peer, request))
        return;
    const char *name = json_get_string(request->params, "name");
    const struct tool *tool = tools_find(name);
    if (!tool) {
        cleanup_free char *message = xasprintf("no tool \"%.100s\"", name ? name : "");
        refuse_params(context->peer, request, message, "tools/list names them");
        return;
    }
    struct json_object *arguments = json_get(request->params, "arguments");
    if (arguments && !json_object_is_type(arguments, json_type_object)) {
        refuse_params(context->peer, request, "arguments must be an object", "tools/list has each tool's schema");
        return;
    }
    cleanup_json struct json_object *result = tools_call(tool, context, arguments);
    if (!call->cancelled)
        reply(context->peer, request, TAKE_PTR(result));
}

/* Serves stdin until the host leaves. */
static void mcp_main(struct cli *cli, char **argv)
{
    OPTIONS_PARSE(cli, argv, NO_OPERANDS, TARGET_OPTIONS(cli), SETUP_OPTIONS(cli),
                  OPTION_LIST(0, "allow-net", "HOST", &cli->allow_net, "Let commands reach HOST, *.HOST or HOST:PORT"),
                  OPTION_LIST('e', "env", "NAME[=VALUE]", &cli->env, "Set a variable, or pass this one on"));
    cli->json = false; /* stdout is the host's */

    struct mcp_peer peer = {.answer = answer};
    struct tool_context context = {.cli = cli, .peer = &peer};
    cleanup_json struct json_object *workspace = context_open(&context);
    cleanup_free char *instructions = write_instructions(cli, workspace);
    peer.instructions = instructions;
    peer_open(&peer, cli);
    for (const struct tool_call *call; (call = peer_begin_call(&peer)); peer_end_call(&peer))
        serve_call(&context, call);
    peer_close(&peer);
    context_close(&context);
}

const struct verb verb_mcp = {
    .name = "mcp",
    .usage = "[OPTIONS]",
    .summary = "Serve the workspace to a model over MCP, on stdio",
    .details = "The model can run commands and read and edit files in the workspace. It cannot apply: review its\n"
               "work with 'sbxctl diff' and 'sbxctl apply'. These options set the workspace's policy. Without\n"
               "--policy they start from the default ('sbxctl policy set'), never from an earlier run's.",
    .main = mcp_main,
};
