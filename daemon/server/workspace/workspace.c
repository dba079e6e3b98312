#include "daemon/server/workspace/workspace.h"

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/policy/json/policy_json.h"

const char *const workspace_state_names[] = {"creating", "ready", "lost", "removing", "gone", NULL};

static struct list *list_for(enum workspace_state state)
{
    return state < WORKSPACE_REMOVING ? &user.workspaces : state == WORKSPACE_PREBUILT ? &user.prebuilts : NULL;
}

struct workspace *workspace_new(const struct credentials *credentials)
{
    struct workspace *workspace = xmalloc(sizeof(*workspace));
    *workspace = (struct workspace){
        .references = 1,
        .credentials = credentials_copy(credentials),
        .state = WORKSPACE_GONE,
        .created_at = realtime_ms(),
        .used_at = realtime_ms(),
    };
    id_generate('w', workspace->id);
    return workspace;
}

void workspaces_unload(void)
{
    LIST_EACH (struct workspace, listed, &user.workspaces, link) {
        cleanup_workspace struct workspace *workspace = workspace_ref(listed);
        workspace_set_state(workspace, WORKSPACE_GONE);
    }
}

struct workspace *workspace_ref(struct workspace *workspace)
{
    workspace->references++;
    return workspace;
}

static void memory_store_release(struct memory_store *memory)
{
    if (!memory || --memory->references > 0)
        return;
    fd_close(&memory->root_fd);
    fd_list_close(&memory->handle);
    free(memory);
}

void workspace_release(struct workspace **pointer)
{
    struct workspace *workspace = TAKE_PTR(*pointer);
    if (!workspace || --workspace->references > 0)
        return;
    user_charge(&workspace->charged_bytes, 0);
    memory_store_release(workspace->memory);
    strv_free(&workspace->inherit_env);
    strv_free(&workspace->warnings);
    free(workspace->earlier_policy_text);
    workspace_free_stored(workspace);
}

void workspace_free_stored(void *pointer)
{
    struct workspace *workspace = pointer;
    credentials_free(&workspace->credentials);
    free(workspace->source);
    free(workspace->name);
    free(workspace->home);
    free(workspace->policy_text);
    free(workspace);
}

void workspace_set_state(struct workspace *workspace, enum workspace_state state)
{
    static int64_t last_serial;
    struct list *from = workspace->list;
    struct list *to = list_for(state);
    if (from && from != to) {
        /* Not the last reference: whoever changes the state holds one. */
        list_remove(from, &workspace->link);
        workspace->references--;
    }
    if (to && from != to) {
        list_append(to, &workspace->link);
        workspace->references++;
        workspace->serial = ++last_serial;
    }
    workspace->list = to;
    workspace->state = state;
    condition_broadcast(&workspace->changed);
}

void workspace_touch(struct workspace *workspace, const struct caller *caller)
{
    workspace->used_at = realtime_ms();
    if (credentials_equal(&workspace->credentials, caller->credentials))
        return;
    credentials_free(&workspace->credentials);
    workspace->credentials = credentials_copy(caller->credentials);
}

int workspace_check_environment_room(struct error *err)
{
    if (user_is_over_memory())
        return error_raise(err, ERROR_BUSY, "the daemon holds too much for you already to keep one more environment");
    return 0;
}

void workspace_set_environment(struct workspace *workspace, const struct strv *inherit_env)
{
    size_t bytes = 0;
    STRV_EACH (variable, inherit_env)
        bytes += strlen(variable) + 1 + sizeof(char *);
    strv_free(&workspace->inherit_env);
    strv_extend(&workspace->inherit_env, inherit_env);
    user_charge(&workspace->charged_bytes, bytes);
}

int workspace_find(const struct caller *caller, const char *id, struct workspace **ret, struct error *err)
{
    LIST_EACH (struct workspace, workspace, &user.workspaces, link) {
        if (workspace_is_visible(workspace) && strcmp(workspace->id, id) == 0) {
            workspace_touch(workspace, caller);
            *ret = workspace_ref(workspace);
            return 0;
        }
    }
    return error_raise(err, ERROR_NOT_FOUND, "there is no workspace %.100s", id);
}

struct workspace *workspace_named(const char *source, const char *name)
{
    LIST_EACH (struct workspace, workspace, &user.workspaces, link)
        if (string_equal(workspace->name, name) && string_equal(workspace->source, source))
            return workspace;
    return NULL;
}

int workspace_check_ready(const struct workspace *workspace, struct error *err)
{
    if (workspace->state == WORKSPACE_READY || workspace->state == WORKSPACE_PREBUILT)
        return 0;
    if (workspace->state != WORKSPACE_LOST)
        return error_raise(err, ERROR_NOT_FOUND, "workspace %s has been removed", workspace->id);

    error_raise(err, ERROR_UNAVAILABLE,
                "workspace %s was lost: mode tmpfs kept its layer in memory, and the daemon has restarted",
                workspace->id);
    return error_hint(err, "discard it ('sbxctl discard'); mode overlay outlives the daemon");
}

int workspace_lock(struct workspace *workspace, struct error *err)
{
    lock_acquire(&workspace->lock);
    int r = workspace_check_ready(workspace, err);
    if (r < 0)
        lock_release(&workspace->lock);
    return r;
}

void workspace_unlock(struct workspace *workspace)
{
    lock_release(&workspace->lock);
}

static void allow_hosts(struct json_object *policy, const struct strv *hosts)
{
    struct json_object *network = json_get(policy, "network");
    struct json_object *allowed = json_get(network, "allow");
    if (!json_object_is_type(allowed, json_type_array) || string_equal(json_get_string(network, "mode"), "host"))
        return;
    json_set_string(network, "mode", "allowlist");
    STRV_EACH (host, hosts)
        json_append(allowed, json_new_text(host));
}

/* Lays the hosts over a policy that is resolved already. */
static int resolve_with_hosts(const char *resolved, const struct strv *hosts, struct policy *ret, struct error *err)
{
    cleanup_json struct json_object *policy = NULL;
    int r = json_parse_reply(resolved, strlen(resolved), &policy, err);
    if (r < 0)
        return r;
    allow_hosts(policy, hosts);
    return policy_resolve(policy, service.config.ceiling, ret, err);
}

static int resolve(const struct workspace *workspace, const struct strv *allow_net, struct json_object *ceiling,
                   struct policy *ret, struct error *err)
{
    const char *text = workspace->policy_text;
    int r = text[0] != '{'                      ? error_raise(err, ERROR_PARSE, "it is no object")
            : allow_net && allow_net->count > 0 ? resolve_with_hosts(text, allow_net, ret, err)
                                                : policy_resolve_text(text, ceiling, ret, err);
    if (r < 0 && err->kind == ERROR_PARSE)
        return error_raise(err, ERROR_IO, "the database is damaged: the policy of %s is malformed", workspace->id);
    return r;
}

bool workspace_replace_policy(struct workspace *workspace, const struct policy *policy)
{
    if (string_equal(policy->text, workspace->policy_text))
        return false;
    free(workspace->policy_text);
    workspace->policy_text = xstrdup(policy->text);
    return true;
}

int workspace_stored_policy(const struct workspace *workspace, struct policy *ret, struct error *err)
{
    return resolve(workspace, NULL, NULL, ret, err);
}

int workspace_run_policy(const struct workspace *workspace, const struct strv *allow_net, struct policy *ret,
                         struct error *err)
{
    return resolve(workspace, allow_net, service.config.ceiling, ret, err);
}

int policy_resolve_for_run(struct json_object *request, const struct strv *allow_net, struct policy *ret,
                           struct error *err)
{
    if (allow_net->count == 0)
        return policy_resolve(request, service.config.ceiling, ret, err);
    cleanup_policy struct policy plain = {0};
    int r = policy_resolve(request, service.config.ceiling, &plain, err);
    return r < 0 ? r : resolve_with_hosts(plain.text, allow_net, ret, err);
}

bool policy_resolve_loosest(struct policy *ret)
{
    return policy_resolve(NULL, service.config.ceiling, ret, &(struct error){0}) == 0;
}
