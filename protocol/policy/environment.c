/* Builds a command's environment from the client's. Values pass through here and are never kept. */

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/policy/command.h"
#include "protocol/policy/variables.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define DEFAULT_LOCALE "C.UTF-8"
#define NODE_FLAG "--experimental-permission"

/* The sandbox has its own idea of these. */
static const char *const set_by_sandbox[] = {"HOME", "PWD", "OLDPWD", "TMPDIR", "TMP", "TEMP", NULL};

bool variable_passes(const struct policy *policy, const char *name, const char *value)
{
    bool is_proxy = variable_is_proxy_setting(name);
    if (names_find(set_by_sandbox, name) >= 0 || (is_proxy && policy->network != NETWORK_HOST))
        return false;
    if (variable_patterns_match(&policy->env_allow, name))
        return true;
    return (is_proxy || variable_is_standard(policy->preset, name)) && !text_holds_url_credentials(value);
}

static bool locale_is_set(const struct strv *env, const char *name)
{
    const char *value = strv_getenv(env, name);
    return value && value[0];
}

/* LC_ALL would override LC_MESSAGES, so its character set moves to LC_CTYPE and the rest of it to LANG. */
static void pin_messages(struct strv *env)
{
    if (locale_is_set(env, "LC_ALL")) {
        cleanup_free char *all = xstrdup(strv_getenv(env, "LC_ALL"));
        strv_setenv(env, "LANG", all);
        strv_setenv(env, "LC_CTYPE", all);
    }
    if (!locale_is_set(env, "LANG") && !locale_is_set(env, "LC_CTYPE"))
        strv_setenv(env, "LANG", DEFAULT_LOCALE);
    strv_setenv(env, "LC_ALL", NULL);
    strv_setenv(env, "LANGUAGE", NULL);
    strv_setenv(env, "LC_MESSAGES", "C");
}

/* Node 20 aborts on a path that it has been given twice, and mismatches those that nest. */
static void append_node_paths(struct buffer *options, const char *access, struct strv *paths)
{
    strv_sort_unique(paths);
    STRV_EACH (path, paths) {
        bool covered = path[0] != '/';
        STRV_EACH (other, paths)
            covered |= other != path && path_is_within(path, other);
        if (covered)
            continue;
        /* NODE_OPTIONS has double quotes and backslashes, like a shell. */
        buffer_printf(options, " \"--allow-fs-%s=", access);
        text_backslash(options, path, strlen(path), "\"\\");
        buffer_append_byte(options, '"');
    }
}

static void add_node_permissions(const struct policy *policy, const char *source, struct strv *env)
{
    cleanup_buffer struct buffer options = {0};
    buffer_append_string(&options, NODE_FLAG);

    cleanup_strv struct strv paths = {0};
    strv_add(&paths, source);
    strv_add(&paths, "/tmp");
    strv_extend(&paths, &policy->write);
    append_node_paths(&options, "write", &paths);
    strv_add(&paths, "/usr");
    strv_extend(&paths, &policy->read);
    append_node_paths(&options, "read", &paths);

    const char *others = strv_getenv(env, "NODE_OPTIONS");
    if (others)
        buffer_printf(&options, " %s", others);
    strv_setenv(env, "NODE_OPTIONS", options.data);
}

void environment_build(const struct policy *policy, const char *source, const struct strv *inherited,
                       const struct strv *explicit, struct strv *out)
{
    STRV_EACH (entry, inherited) {
        size_t size = strcspn(entry, "=");
        cleanup_free char *name = xmemdup(entry, size);
        if (entry[size] && variable_passes(policy, name, entry + size + 1))
            strv_add(out, entry);
    }
    if (!strv_getenv(out, "PATH"))
        strv_setenv(out, "PATH", DEFAULT_PATH);
    pin_messages(out);

    STRV_EACH (entry, explicit) {
        size_t size = strcspn(entry, "=");
        cleanup_free char *name = xmemdup(entry, size);
        strv_setenv(out, name, entry[size] ? entry + size + 1 : NULL);
    }
    if (policy->node_permissions)
        add_node_permissions(policy, source, out);
}

/* Appends, as a word of shell, the Node that the command names as its program, or else the one on PATH. */
static void append_node_program(struct buffer *out, const struct strv *argv, bool is_script)
{
    static const char *const names[] = {"node", "nodejs", NULL};
    cleanup_strv struct strv words = {0};
    if (is_script)
        command_split(argv->items[0], &words, NULL);
    const char *program = !is_script ? argv->items[0] : words.count > 0 ? words.items[0] : "";
    const char *slash = strrchr(program, '/');
    if (names_find(names, slash ? slash + 1 : program) < 0 || (is_script && strpbrk(program, "$`~=")))
        program = names[0];
    buffer_append_byte(out, '"');
    text_backslash(out, program, strlen(program), "\"\\$`");
    buffer_append_byte(out, '"');
}

/* A Node that takes the new flag gets it. From version 25 that flag also shuts the network, even the loopback; what a
 * command may reach is for the policy's `network` to say. A persistent shell may run this more than once. */
static char *node_prelude(const struct strv *argv, bool is_script)
{
    struct buffer prelude = {0};
    buffer_append_string(&prelude, "case ${NODE_OPTIONS-} in " NODE_FLAG "*) case $(NODE_OPTIONS=--permission ");
    append_node_program(&prelude, argv, is_script);
    buffer_append_string(&prelude, " --version 2>/dev/null </dev/null) in "
                                   "v2[0-4].*) NODE_OPTIONS=\"--permission${NODE_OPTIONS#" NODE_FLAG "}\";; "
                                   "v*) NODE_OPTIONS=\"--permission --allow-net${NODE_OPTIONS#" NODE_FLAG "}\";; "
                                   "esac;; esac; ");
    return buffer_take(&prelude);
}

void node_permissions_wrap(const struct policy *policy, struct strv *argv, bool is_script)
{
    if (!policy->node_permissions || argv->count == 0)
        return;

    cleanup_free char *prelude = node_prelude(argv, is_script);
    struct strv wrapped = {0};
    if (is_script) {
        strv_take(&wrapped, xasprintf("%s%s", prelude, argv->items[0]));
    } else {
        strv_add(&wrapped, "/bin/sh");
        strv_add(&wrapped, "-c");
        strv_take(&wrapped, xasprintf("%sexec \"$@\"", prelude));
        strv_add(&wrapped, "sh");
        strv_extend(&wrapped, argv);
    }
    strv_free(argv);
    *argv = wrapped;
}
