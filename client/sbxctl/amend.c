#include "client/sbxctl/amend.h"

#include "client/sbxctl/source.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"
#include "protocol/base/units.h"
#include "protocol/fields.h"
#include "protocol/policy/command.h"

bool amendments_are_given(const struct amendments *given)
{
    return given->image || given->nested || given->ssh_agent || given->any_command || given->require.count > 0 ||
           given->read.count > 0 || given->write.count > 0 || given->devices.count > 0 || given->publish.count > 0 ||
           given->unmask.count > 0 || given->unprotect.count > 0 || given->commands.count > 0 ||
           given->limits.count > 0;
}

void amendments_free(struct amendments *given)
{
    struct strv *lists[] = {&given->require, &given->read,      &given->write,    &given->devices, &given->publish,
                            &given->unmask,  &given->unprotect, &given->commands, &given->limits};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        strv_free(lists[i]);
}

/* The member of that name, which is made if it is missing. */
static struct json_object *section(struct cli *cli, struct json_object *policy, const char *name)
{
    struct json_object *object = json_get(policy, name);
    if (object && !json_object_is_type(object, json_type_object))
        cli_refuse(cli, ERROR_INVALID_PARAMS, NULL, "policy.%s must be an object", name);
    return object ? object : json_set_object(policy, name);
}

/* Moves the list `key`, with the exact bytes of its items, out of `object`. */
static void take_list(struct cli *cli, struct json_object *object, const char *key, struct strv *out)
{
    cleanup_free char *encoded_key = xasprintf("%s_base64", key);
    const char *const keys[] = {key, encoded_key};
    cleanup_json struct json_object *taken = json_new_object();
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (json_get(object, keys[i]))
            json_set(taken, keys[i], json_object_get(json_get(object, keys[i])));
        json_object_object_del(object, keys[i]);
    }
    if (FIELDS_DECODE(taken, "policy", &cli->err, FIELD_STRV(key, out)) < 0)
        cli_fail(cli);
}

static void add_to_list(struct cli *cli, struct json_object *object, const char *key, const char *item)
{
    cleanup_strv struct strv list = {0};
    take_list(cli, object, key, &list);
    strv_add(&list, item);
    json_set_strv(object, key, &list);
}

/* A policy's paths hold no "..". The file system says where that leads, since a link may come before it. */
static char *resolve_parents(struct cli *cli, const char *path)
{
    const char *rest = NULL;
    for (const char *at = path; (at = strstr(at, "/..")); at += 3)
        if (at[3] == '/' || !at[3])
            rest = at + 3;
    if (!rest)
        return xstrdup(path);
    cleanup_free char *head = xmemdup(path, (size_t)(rest - path));
    cleanup_free char *resolved = realpath(head, NULL);
    if (!resolved) {
        error_set(&cli->err, -errno, "cannot resolve %s", head);
        cli_fail(cli);
    }
    return xasprintf("%s%s", resolved, rest);
}

static bool ceiling_allows(struct cli *cli, const char *key, const char *path)
{
    struct json_object *params = json_new_object();
    add_to_list(cli, json_set_object(json_set_object(params, "policy"), "filesystem"), key, path);
    cleanup_json struct json_object *resolved = NULL;
    return cli_try(cli, "policy.resolve", params, &resolved) == 0;
}

/* The path as a policy spells it, as a new string. */
static char *spell_path(struct cli *cli, const char *key, const char *path)
{
    const char *home = getenv("HOME");
    bool has_home = home && home[0] == '/';
    bool has_tilde = path[0] == '~' && (!path[1] || path[1] == '/');
    if (has_tilde && !(has_home && strstr(path, "/..")))
        return xstrdup(path);

    cleanup_free char *absolute = has_tilde ? xasprintf("%s%s", home, path + 1) : source_argument_path(cli, path);
    cleanup_free char *plain = resolve_parents(cli, absolute);
    if (!has_home || !path_is_within(plain, home) || ceiling_allows(cli, key, plain))
        return TAKE_PTR(plain);
    /* The ceiling compares paths as they are spelled, and a shell has expanded the "~" that the user typed. */
    cleanup_free char *in_home = xasprintf("~/%s", source_relative(home, plain));
    return ceiling_allows(cli, key, in_home) ? TAKE_PTR(in_home) : TAKE_PTR(plain);
}

static void grant_paths(struct cli *cli, struct json_object *policy, const char *key, const struct strv *paths)
{
    STRV_EACH (path, paths) {
        cleanup_free char *spelled = spell_path(cli, key, path);
        add_to_list(cli, section(cli, policy, "filesystem"), key, spelled);
    }
}

static bool parse_count(const char *text, int64_t *ret)
{
    if (!*text || text[strspn(text, "0123456789")] || strlen(text) > 15)
        return false;
    *ret = strtoll(text, NULL, 10);
    return true;
}

static void publish(struct cli *cli, struct json_object *policy, const char *text)
{
    int64_t port = 0;
    if (!parse_count(text, &port) || port < 1 || port > UINT16_MAX)
        cli_usage(cli, "--publish takes a port from 1 to 65535, not '%s'", text);
    struct json_object *network = section(cli, policy, "network");
    struct json_object *ports = json_get(network, "publish");
    if (ports && !json_object_is_type(ports, json_type_array))
        cli_refuse(cli, ERROR_INVALID_PARAMS, NULL, "policy.network.publish must be an array");
    json_append(ports ? ports : json_set_array(network, "publish"), json_object_new_int64(port));
}

/* A glob that is not there is no mistake: the workspace keeps what an earlier run's option did. */
static void unprotect(struct cli *cli, struct json_object *policy, const struct strv *globs)
{
    struct json_object *filesystem = section(cli, policy, "filesystem");
    cleanup_strv struct strv before = {0};
    cleanup_strv struct strv after = {0};
    take_list(cli, filesystem, "protect", &before);
    STRV_EACH (glob, &before)
        if (!strv_contains(globs, glob))
            strv_add(&after, glob);
    json_set_strv(filesystem, "protect", &after);
}

static void allow_command(struct cli *cli, struct json_object *policy, const char *program)
{
    struct json_object *commands = section(cli, policy, "commands");
    cleanup_strv struct strv denied = {0};
    cleanup_strv struct strv still_denied = {0};
    take_list(cli, commands, "deny", &denied);
    STRV_EACH (pattern, &denied)
        if (!command_pattern_denies(pattern, program))
            strv_add(&still_denied, pattern);
    json_set_strv(commands, "deny", &still_denied);
    /* An empty list allows every program, and with this one in it would allow no other. */
    if (json_length(json_get(commands, "allow")) > 0 || json_length(json_get(commands, "allow_base64")) > 0)
        add_to_list(cli, commands, "allow", program);
}

static void allow_any_command(struct cli *cli, struct json_object *policy)
{
    cleanup_strv struct strv allowed = {0};
    cleanup_strv struct strv denied = {0};
    take_list(cli, section(cli, policy, "commands"), "allow", &allowed);
    take_list(cli, section(cli, policy, "commands"), "deny", &denied);
}

static void set_limit(struct cli *cli, struct json_object *policy, const char *setting)
{
    static const char *const names[] = {"memory_bytes", "layer_bytes", "processes", "cpu_ms", NULL};
    size_t length = strcspn(setting, "=");
    cleanup_free char *name = xmemdup(setting, length);
    if (!setting[length] || names_find(names, name) < 0)
        cli_usage(cli, "--limit takes memory_bytes, layer_bytes, processes or cpu_ms, '=' and a value, not '%s'",
                  setting);

    const char *text = setting + length + 1;
    int64_t value = 0;
    bool is_size = strstr(name, "_bytes");
    if (string_equal(text, "none"))
        json_set(section(cli, policy, "limits"), name, NULL);
    else if (is_size ? size_parse_bytes(text, &value) == 0 : parse_count(text, &value))
        json_set_int(section(cli, policy, "limits"), name, value);
    else
        cli_usage(cli, "--limit %s takes %s, or none, not '%s'", name, is_size ? "a size such as 2G" : "a whole number",
                  text);
}

static void require(struct cli *cli, struct json_object *policy, const char *setting)
{
    size_t length = strcspn(setting, "=");
    cleanup_free char *dimension = xmemdup(setting, length);
    json_set_string(section(cli, policy, "require"), dimension, setting[length] ? setting + length + 1 : "required");
}

void amendments_apply(struct cli *cli, struct json_object *policy)
{
    const struct amendments *given = &cli->target.amendments;
    if (given->image)
        json_set_string(section(cli, policy, "container"), "image", given->image);
    STRV_EACH (setting, &given->require)
        require(cli, policy, setting);

    grant_paths(cli, policy, "read", &given->read);
    grant_paths(cli, policy, "write", &given->write);
    grant_paths(cli, policy, "devices", &given->devices);
    STRV_EACH (port, &given->publish)
        publish(cli, policy, port);
    if (given->nested)
        json_set_bool(section(cli, policy, "process"), "nested", true);
    if (given->ssh_agent)
        json_set_bool(section(cli, policy, "process"), "ssh_agent", true);

    STRV_EACH (glob, &given->unmask)
        add_to_list(cli, policy, "unmask", glob);
    if (given->unprotect.count > 0)
        unprotect(cli, policy, &given->unprotect);
    STRV_EACH (program, &given->commands)
        allow_command(cli, policy, program);
    if (given->any_command)
        allow_any_command(cli, policy);
    STRV_EACH (setting, &given->limits)
        set_limit(cli, policy, setting);
}
