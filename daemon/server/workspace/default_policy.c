#include "daemon/server/workspace/default_policy.h"

#include "daemon/server/db/database.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/policy/json/policy_json.h"

#define ALL_SOURCES ""
#define BUILT_IN_REQUEST "null"

const char *const policy_origin_names[] = {"request", "workspace", "source", "user", "built_in", NULL};

struct stored_default {
    char *source;  /* or ALL_SOURCES */
    char *request; /* JSON */
};

struct stored_defaults {
    struct stored_default *items;
    size_t count;
    size_t capacity;
};

static struct stored_defaults defaults;
static struct lock changing;

static struct stored_default *find_exactly(const char *source)
{
    for (size_t i = 0; i < defaults.count; i++)
        if (string_equal(defaults.items[i].source, source))
            return &defaults.items[i];
    return NULL;
}

static const char *request_for(const char *source)
{
    const struct stored_default *found = find_exactly(source) ?: find_exactly(ALL_SOURCES);
    return found ? found->request : BUILT_IN_REQUEST;
}

enum policy_origin default_policy_origin(const char *source)
{
    return find_exactly(source) ? POLICY_OF_SOURCE : find_exactly(ALL_SOURCES) ? POLICY_OF_USER : POLICY_BUILT_IN;
}

struct json_object *default_policy_request(const char *source)
{
    const char *text = request_for(source);
    struct json_object *request = NULL;
    if (!string_equal(text, BUILT_IN_REQUEST))
        (void)json_parse_reply(text, strlen(text), &request, NULL);
    return request;
}

int default_policy_resolve(const char *source, struct policy *ret, struct error *err)
{
    int r = policy_resolve_text(request_for(source), service.config.ceiling, ret, err);
    if (r == 0 || default_policy_origin(source) == POLICY_BUILT_IN)
        return r;
    bool is_users = default_policy_origin(source) == POLICY_OF_USER;
    error_prefix(err, is_users ? "your default policy" : "the project's policy");
    error_hint(err, "'sbxctl policy unset%s' removes it, and 'sbxctl policy set%s' replaces it",
               is_users ? " --user" : "", is_users ? " --user" : "");
    return r;
}

enum policy_origin workspace_policy_origin(const struct workspace *workspace)
{
    return workspace->policy_choice == POLICY_FOLLOWS_DEFAULT ? default_policy_origin(workspace->source)
                                                              : POLICY_OF_WORKSPACE;
}

void workspace_update_default(struct workspace *workspace)
{
    if (workspace->policy_choice != POLICY_FOLLOWS_DEFAULT)
        return;
    /* One that the ceiling has come to forbid is taken as it is, and every run is then refused. */
    const char *request = request_for(workspace->source);
    cleanup_policy struct policy policy = {0};
    struct error ignored = {0};
    if (policy_resolve_text(request, service.config.ceiling, &policy, &ignored) == 0 ||
        policy_resolve_text(request, NULL, &policy, &ignored) == 0)
        workspace_replace_policy(workspace, &policy);
}

static int check_room(const struct stored_default *wanted, struct error *err)
{
    size_t count = 1;
    size_t bytes = strlen(wanted->request);
    for (size_t i = 0; i < defaults.count; i++) {
        if (!string_equal(defaults.items[i].source, wanted->source)) {
            count++;
            bytes += strlen(defaults.items[i].request);
        }
    }
    if (count <= LIMIT_DEFAULT_POLICIES && bytes <= LIMIT_DEFAULT_POLICIES_BYTES)
        return 0;
    error_raise(err, ERROR_LIMIT_EXCEEDED, "a user has at most %d default policies, of %ld bytes together",
                LIMIT_DEFAULT_POLICIES, LIMIT_DEFAULT_POLICIES_BYTES);
    return error_hint(err, "remove another project's with 'sbxctl policy unset'");
}

/* Runs on the database's thread, like read_rows(). */
static int write_row(void *argument, struct error *err)
{
    const struct stored_default *row = argument;
    cleanup_query struct query query =
        row->request ? query_begin("REPLACE INTO default_policies VALUES (:uid, ?, ?)")
                     : query_begin("DELETE FROM default_policies WHERE uid = :uid AND source = ?");
    query_bind_path(&query, row->source);
    if (row->request)
        query_bind_text(&query, row->request);
    return query_next(&query, err);
}

static void forget(struct stored_default *stored)
{
    free(stored->source);
    free(stored->request);
    *stored = defaults.items[--defaults.count];
}

int default_policy_set(const char *source, struct json_object *request, struct error *err)
{
    cleanup_policy struct policy checked = {0};
    int r = request ? policy_resolve(request, service.config.ceiling, &checked, err) : 0;
    if (r < 0)
        return r;

    LOCK_HOLD(&changing);
    cleanup_free char *key = xstrdup(source ?: ALL_SOURCES);
    cleanup_free char *text = request ? json_to_text(request) : NULL;
    struct stored_default row = {key, text};
    r = request ? check_room(&row, err) : 0;
    /* A power cut must not bring a looser policy back. */
    if (r == 0)
        r = database_write(write_row, &row, NULL, DB_DURABLE, err);
    if (r < 0)
        return r;

    struct stored_default *former = find_exactly(key);
    if (former)
        forget(former);
    if (request)
        ARRAY_APPEND(&defaults, (struct stored_default){TAKE_PTR(key), TAKE_PTR(text)});
    LIST_EACH (struct workspace, workspace, &user.workspaces, link)
        workspace_update_default(workspace);
    return 0;
}

static int read_rows(void *argument, struct error *err)
{
    struct stored_defaults *out = argument;
    cleanup_query struct query query = query_begin("SELECT source, policy FROM default_policies WHERE uid = :uid");
    int r = 0;
    while ((r = query_next(&query, err)) > 0) {
        struct stored_default *row = ARRAY_APPEND(out, (struct stored_default){0});
        row->source = query_string(&query) ?: xstrdup(ALL_SOURCES);
        row->request = query_string(&query) ?: xstrdup("");
    }
    return r;
}

int default_policies_load(struct error *err)
{
    struct stored_defaults loaded = {0};
    int r = database_read(read_rows, &loaded, err);
    defaults = loaded;
    return r;
}

void default_policies_unload(void)
{
    while (defaults.count > 0)
        forget(&defaults.items[0]);
    free(defaults.items);
    defaults = (struct stored_defaults){0};
}
