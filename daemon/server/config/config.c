/* The table of settings, their defaults, and how each kind of value is read. */
#include "daemon/server/config/config.h"

#include <inttypes.h>
#include <stddef.h>
#include <strings.h>

#include "daemon/server/config/ini_file.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/base/units.h"
#include "protocol/limits.h"
#include "protocol/policy/json/policy_json.h"
#include "protocol/wire/plan.h"

#define SECOND_MS 1000L
#define MINUTE_MS (60 * SECOND_MS)
#define DAY_MS (24 * 60 * MINUTE_MS)
#define LARGEST_COUNT 1000000000

static const struct config defaults = {
    .allowed_backends = (1U << BACKEND_COUNT) - 1,
    .escalation = true,
    .approval_timeout_ms = 10 * MINUTE_MS,
    .shell_idle_ms = 60 * MINUTE_MS,
    .mount_idle_ms = 5 * MINUTE_MS,
    .stop_drain_ms = 5 * SECOND_MS,
    .total_runs = 1024,
    .disk_reserve_bytes = -1,
    .quota = {.connections = 512,
              .runs = 256,
              .queued_runs = 1024,
              .queue_wait_ms = MINUTE_MS,
              .buffered_bytes = 256 * MIB_BYTES,
              .workspaces = 10000},
    .retention = {.runs_ms = 30 * DAY_MS,
                  .runs_count = 100000,
                  .runs_bytes = 1024 * MIB_BYTES,
                  .undo_ms = 7 * DAY_MS,
                  .empty_workspaces_ms = 7 * DAY_MS},
};

enum value_kind {
    VALUE_COUNT,
    VALUE_SIZE,
    VALUE_SIZE_OR_AUTO, /* "auto" reads as -1 */
    VALUE_DURATION,
    VALUE_MILLISECONDS, /* a duration in which a bare number counts milliseconds */
    VALUE_FLAG,
    VALUE_WORD,
    /* Lists: the key may be repeated. */
    VALUE_WORDS,
    VALUE_PORTS,
    VALUE_MASKS,
    VALUE_DIRECTORIES,
    VALUE_BACKENDS,
};

struct setting {
    const char *section;
    const char *key;
    enum value_kind kind;
    size_t offset;   /* in struct config */
    int64_t minimum; /* of a number, or of a list's length */
};

#define AT(field) offsetof(struct config, field)

static const struct setting settings[] = {
    {"daemon", "source_roots", VALUE_DIRECTORIES, .minimum = 1},
    {"daemon", "backends", VALUE_BACKENDS, .minimum = 1},
    {"daemon", "escalation", VALUE_FLAG, AT(escalation)},
    {"daemon", "approval_timeout", VALUE_DURATION, AT(approval_timeout_ms), 1},
    {"daemon", "shell_idle", VALUE_DURATION, AT(shell_idle_ms), 1},
    {"daemon", "mount_idle", VALUE_DURATION, AT(mount_idle_ms), 1},
    {"daemon", "stop_drain", VALUE_DURATION, AT(stop_drain_ms)},
    {"daemon", "total_runs", VALUE_COUNT, AT(total_runs), 1},
    {"daemon", "disk_reserve", VALUE_SIZE_OR_AUTO, AT(disk_reserve_bytes), -1},

    {"quota", "connections", VALUE_COUNT, AT(quota.connections), 1},
    {"quota", "runs", VALUE_COUNT, AT(quota.runs), 1},
    {"quota", "queued_runs", VALUE_COUNT, AT(quota.queued_runs)},
    {"quota", "queue_wait", VALUE_DURATION, AT(quota.queue_wait_ms)},
    {"quota", "buffered", VALUE_SIZE, AT(quota.buffered_bytes), MIB_BYTES},
    {"quota", "workspaces", VALUE_COUNT, AT(quota.workspaces), 1},
    {"quota", "disk", VALUE_SIZE, AT(quota.disk_bytes)},

    {"retention", "runs", VALUE_DURATION, AT(retention.runs_ms), 1},
    {"retention", "runs_count", VALUE_COUNT, AT(retention.runs_count), 1},
    {"retention", "runs_size", VALUE_SIZE, AT(retention.runs_bytes), 1},
    {"retention", "undo", VALUE_DURATION, AT(retention.undo_ms), 1},
    {"retention", "empty_workspaces", VALUE_DURATION, AT(retention.empty_workspaces_ms), 1},
    {"retention", "pending_workspaces", VALUE_DURATION, AT(retention.pending_workspaces_ms)},

    /* Named for their place in a policy. */
    {"ceiling", "preset", VALUE_WORD},
    {"ceiling", "require.filesystem", VALUE_WORD},
    {"ceiling", "require.process", VALUE_WORD},
    {"ceiling", "require.network", VALUE_WORD},
    {"ceiling", "require.environment", VALUE_WORD},
    {"ceiling", "require.resources", VALUE_WORD},
    {"ceiling", "filesystem.read", VALUE_WORDS},
    {"ceiling", "filesystem.write", VALUE_WORDS},
    {"ceiling", "filesystem.hide", VALUE_WORDS},
    {"ceiling", "filesystem.devices", VALUE_WORDS},
    {"ceiling", "filesystem.protect", VALUE_WORDS},
    {"ceiling", "filesystem.sensitive", VALUE_WORDS},
    {"ceiling", "filesystem.home", VALUE_WORD},
    {"ceiling", "masks.hide", VALUE_MASKS},
    {"ceiling", "masks.empty", VALUE_MASKS},
    {"ceiling", "masks.placeholder", VALUE_MASKS},
    {"ceiling", "masks.readonly", VALUE_MASKS},
    {"ceiling", "unmask", VALUE_WORDS},
    {"ceiling", "network.mode", VALUE_WORD},
    {"ceiling", "network.allow", VALUE_WORDS},
    {"ceiling", "network.publish", VALUE_PORTS},
    {"ceiling", "process.nested", VALUE_FLAG},
    {"ceiling", "process.ssh_agent", VALUE_FLAG},
    {"ceiling", "env.allow", VALUE_WORDS},
    {"ceiling", "commands.allow", VALUE_WORDS, .minimum = 1},
    {"ceiling", "commands.deny", VALUE_WORDS},
    {"ceiling", "commands.node_permissions", VALUE_FLAG},
    {"ceiling", "limits.memory_bytes", VALUE_SIZE, .minimum = 1},
    {"ceiling", "limits.processes", VALUE_COUNT, .minimum = 1},
    {"ceiling", "limits.cpu_ms", VALUE_MILLISECONDS, .minimum = 1},
    {"ceiling", "limits.layer_bytes", VALUE_SIZE, .minimum = 1},
    {"ceiling", "container.image", VALUE_WORD},
};

struct loading {
    struct config config;
    bool seen[ARRAY_SIZE(settings)];
};

static int refuse(struct error *err, const char *value, const char *expected)
{
    cleanup_free char *shown = text_escaped(value);
    return error_raise(err, ERROR_INVALID_PARAMS, "'%.200s' is not %s", shown, expected);
}

static int count_parse(const char *text, int64_t *ret)
{
    if (!*text || text[strspn(text, "0123456789")])
        return -EINVAL;
    *ret = strtoll(text, NULL, 10);
    return *ret > LARGEST_COUNT ? -ERANGE : 0;
}

static int size_or_auto_parse(const char *text, int64_t *ret)
{
    *ret = -1;
    return string_equal(text, "auto") ? 0 : size_parse_bytes(text, ret);
}

static int milliseconds_parse(const char *text, int64_t *ret)
{
    int r = count_parse(text, ret);
    return r == -EINVAL ? duration_parse_ms(text, ret) : r;
}

static int read_number(const struct setting *setting, const char *value, int64_t *ret, struct error *err)
{
    static const struct {
        int (*parse)(const char *text, int64_t *ret);
        const char *expected;
        const char *unit;
    } forms[] = {
        [VALUE_COUNT] = {count_parse, "a whole number", ""},
        [VALUE_SIZE] = {size_parse_bytes, "a size such as 512M or 10G", " bytes"},
        [VALUE_SIZE_OR_AUTO] = {size_or_auto_parse, "'auto' or a size such as 512M", " bytes"},
        [VALUE_DURATION] = {duration_parse_ms, "a duration such as 30s, 10m or 7d", " ms"},
        [VALUE_MILLISECONDS] = {milliseconds_parse, "a duration such as 500ms or 10m", " ms"},
    };

    int r = forms[setting->kind].parse(value, ret);
    if (r == -ERANGE)
        return error_raise(err, ERROR_INVALID_PARAMS, "the value is too large");
    if (r < 0)
        return refuse(err, value, forms[setting->kind].expected);
    if (*ret < setting->minimum)
        return error_raise(err, ERROR_INVALID_PARAMS, "the value must be at least %" PRId64 "%s", setting->minimum,
                           forms[setting->kind].unit);
    return 0;
}

static int read_flag(const char *value, bool *ret, struct error *err)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (strcasecmp(value, words[i]) == 0) {
            *ret = i % 2;
            return 0;
        }
    }
    return refuse(err, value, "yes or no");
}

/* Sources are compared by their canonical paths, so roots must be canonical too. One that does not exist yet is
 * taken as written, less its spare slashes. */
static int add_source_root(struct config *config, const char *path, struct error *err)
{
    if (path[0] != '/')
        return refuse(err, path, "an absolute path");
    char *root = realpath(path, NULL);
    if (!root) {
        struct buffer tidy = {0};
        for (const char *c = path; *c; c++)
            if (*c != '/' || (c[1] && c[1] != '/'))
                buffer_append_byte(&tidy, *c);
        root = buffer_take(&tidy);
    }
    strv_take(&config->source_roots, root);
    return 0;
}

static int add_backend(struct config *config, const char *name, struct error *err)
{
    for (int backend = 0; backend < BACKEND_COUNT; backend++) {
        if (backend_traits[backend].rank > 0 && string_equal(name, backend_names[backend])) {
            config->allowed_backends |= 1U << backend;
            return 0;
        }
    }
    return refuse(err, name, "one of native, bwrap, landlock, container, host");
}

/* `list` is the ceiling's, for the kinds that belong there. */
static int add_item(struct config *config, struct json_object *list, const struct setting *setting, const char *item,
                    struct error *err)
{
    if (setting->kind == VALUE_DIRECTORIES)
        return add_source_root(config, item, err);
    if (setting->kind == VALUE_BACKENDS)
        return add_backend(config, item, err);
    if (setting->kind == VALUE_PORTS) {
        int64_t port = 0;
        if (count_parse(item, &port) < 0)
            return refuse(err, item, "a port");
        json_append(list, json_object_new_int64(port));
    } else if (setting->kind == VALUE_MASKS) {
        struct json_object *mask = json_new_object_with("pattern", item);
        json_set_string(mask, "mode", setting->key + strlen("masks."));
        json_append(list, mask);
    } else {
        json_append(list, json_new_text(item));
    }
    return 0;
}

/* An empty value makes an empty list, which as a bound allows nothing. */
static int extend_list(struct config *config, struct json_object *list, const struct setting *setting,
                       const char *value, struct error *err)
{
    cleanup_strv struct strv items = {0};
    int r = ini_split_list(value, &items, err);
    if (r >= 0 && (int64_t)items.count < setting->minimum)
        return error_raise(err, ERROR_INVALID_PARAMS, "the list is empty; leave the key out to allow everything");
    for (size_t i = 0; r >= 0 && i < items.count; i++)
        r = add_item(config, list, setting, items.items[i], err);
    return r;
}

static int set_ceiling(struct config *config, const struct setting *setting, const char *value, struct error *err)
{
    if (!utf8_is_valid(value, strlen(value)))
        return refuse(err, value, "UTF-8");
    if (!config->ceiling)
        config->ceiling = json_new_object();

    struct json_object *parent = config->ceiling;
    const char *name = setting->kind == VALUE_MASKS ? "masks" : setting->key;
    const char *dot = strchr(name, '.');
    if (dot) {
        cleanup_free char *outer = xmemdup(name, dot - name);
        parent = json_get(parent, outer) ?: json_set_object(parent, outer);
        name = dot + 1;
    }

    int r = 0;
    if (setting->kind >= VALUE_WORDS) {
        r = extend_list(config, json_get(parent, name) ?: json_set_array(parent, name), setting, value, err);
    } else if (setting->kind == VALUE_WORD) {
        json_set_string(parent, name, value);
    } else if (setting->kind == VALUE_FLAG) {
        bool flag = false;
        r = read_flag(value, &flag, err);
        json_set_bool(parent, name, flag);
    } else {
        int64_t number = 0;
        r = read_number(setting, value, &number, err);
        json_set_int(parent, name, number);
    }
    /* Checked after every line, so that a mistake has a line number. */
    return r < 0 ? r : policy_ceiling_check(config->ceiling, err);
}

static int set_value(struct loading *loading, const struct setting *setting, const char *value, struct error *err)
{
    struct config *config = &loading->config;
    bool repeated = loading->seen[setting - settings];
    loading->seen[setting - settings] = true;
    if (repeated && setting->kind < VALUE_WORDS)
        return error_raise(err, ERROR_INVALID_PARAMS, "it is set twice");
    if (!repeated && setting->kind == VALUE_BACKENDS)
        config->allowed_backends = 0;

    if (string_equal(setting->section, "ceiling"))
        return set_ceiling(config, setting, value, err);
    if (setting->kind >= VALUE_WORDS)
        return extend_list(config, NULL, setting, value, err);
    void *field = (char *)config + setting->offset;
    return setting->kind == VALUE_FLAG ? read_flag(value, field, err) : read_number(setting, value, field, err);
}

static int refuse_key(const char *section, const char *key, struct error *err)
{
    cleanup_strv struct strv known = {0};
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        if (string_equal(settings[i].section, section))
            strv_add(&known, settings[i].key);

    cleanup_free char *shown = text_escaped(key);
    if (known.count == 0)
        return error_raise(err, ERROR_INVALID_PARAMS, "'%.200s' stands before any [section]", shown);
    cleanup_free char *list = strv_join(&known, ", ");
    return error_raise(err, ERROR_INVALID_PARAMS, "unknown key '%.80s' in [%s], which has %s", shown, section, list);
}

static int visit(void *context, const char *section, const char *key, const char *value, struct error *err)
{
    for (const struct setting *setting = settings; setting < settings + ARRAY_SIZE(settings); setting++) {
        if (!string_equal(setting->section, section))
            continue;
        if (!key)
            return 0;
        if (!string_equal(setting->key, key))
            continue;
        int r = set_value(context, setting, value, err);
        if (r < 0)
            error_prefix(err, "%s", key);
        return r;
    }
    return key ? refuse_key(section, key, err)
               : refuse(err, section, "a section; there are [daemon], [quota], [retention] and [ceiling]");
}

int config_parse(const struct buffer *text, struct config *ret, struct error *err)
{
    struct loading loading = {.config = defaults};
    int r = ini_file_parse(text, visit, &loading, err);
    if (r < 0) {
        config_free(&loading.config);
        error_hint(err, "see sandboxd.conf(5)");
        return r;
    }
    *ret = loading.config;
    return 0;
}

void config_free(struct config *config)
{
    strv_free(&config->source_roots);
    json_release(&config->ceiling);
}
