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

int workspace_from_row(const struct workspace_row *row, struct workspace **ret, struct error *err)
{
    int state = names_find(workspace_state_names, row->state);
    int mode = names_find(stage_mode_names, row->mode);
    int backend = names_find(backend_names, row->backend);
    if (state <= WORKSPACE_CREATING || mode <= MODE_AUTO || backend <= BACKEND_AUTO)
        return error_raise(err, ERROR_IO, "the database is damaged: workspace %s has an unknown state, mode or backend",
                           row->id);

    struct workspace *workspace = workspace_new(&row->credentials);
    memcpy(workspace->id, row->id, ID_BYTES);
    workspace->source = xstrdup(row->source);
    workspace->name = xstrdup_or_null(row->name);
    workspace->home = xstrdup_or_null(row->home);
    workspace->mode = (enum stage_mode)mode;
    workspace->backend = (enum backend_id)backend;
    workspace->policy_text = xstrdup(row->policy);
    workspace->shares_processes = row->shared_processes;
    workspace->pending = row->pending;
    workspace->applying = row->applying;
    workspace->session_pid = row->session_pid;
    workspace->created_at = row->created_at;
    workspace->used_at = row->used_at;
    workspace->applied_at = row->applied_at;
    workspace_set_state(workspace, (enum workspace_state)state);
    *ret = workspace;
    return 0;
}

int workspace_from_gone_row(const struct workspace_row *row, struct workspace **ret, struct error *err)
{
    struct workspace_row gone = *row;
    gone.state = (char *)workspace_state_names[WORKSPACE_GONE];
    return workspace_from_row(&gone, ret, err);
}

void workspaces_unload(void)
{
    LIST_EACH (struct workspace, listed, &user.workspaces, link) {
        cleanup_workspace struct workspace *workspace = workspace_ref(listed);
        workspace_set_state(workspace, WORKSPACE_GONE);
    }
}

int workspace_save(const struct workspace *workspace, enum db_wait wait, struct error *err)
{
    /* No row that a power cut could bring back may call it empty: it may hold work by then. */
    if (workspace->state == WORKSPACE_PREBUILT)
        return 0;
    struct workspace_row row = {
        .credentials = workspace->credentials,
        .source = workspace->source,
        .home = workspace->home,
        .name = workspace->name,
        .mode = (char *)stage_mode_names[workspace->mode],
        .backend = (char *)backend_names[workspace->backend],
        .policy = workspace->policy_text,
        .state = (char *)workspace_state_names[workspace->state],
        .shared_processes = workspace->shares_processes,
        .pending = workspace->pending,
        .applying = workspace->applying,
        .session_pid = workspace->session_pid,
        .created_at = workspace->created_at,
        .used_at = workspace->used_at,
        .applied_at = workspace->applied_at,
    };
    memcpy(row.id, workspace->id, ID_BYTES);
    if (workspace->state != WORKSPACE_GONE || workspace->applied_at > 0 || workspace->applying)
        return db_save_workspace(&row, wait, err);
    db_delete_workspace(workspace->id);
    return 0;
}

struct workspace *workspace_ref(struct workspace *workspace)
{
    workspace->references++;
    return workspace;
}

void memory_store_release(struct memory_store **store)
{
    struct memory_store *memory = TAKE_PTR(*store);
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
    memory_store_release(&workspace->memory);
    credentials_free(&workspace->credentials);
    strv_free(&workspace->inherit_env);
    strv_free(&workspace->warnings);
    free(workspace->source);
    free(workspace->name);
    free(workspace->home);
    free(workspace->policy_text);
    free(workspace);
}

void workspace_set_state(struct workspace *workspace, enum workspace_state state)
{
    static int64_t last_serial;
    struct list *from = list_for(workspace->state);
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

int workspace_set_environment(struct workspace *workspace, const struct strv *inherit_env, struct error *err)
{
    if (user_is_over_memory())
        return error_raise(err, ERROR_BUSY, "the daemon holds too much for you already to keep one more environment");

    size_t bytes = 0;
    STRV_EACH (variable, inherit_env)
        bytes += strlen(variable) + 1 + sizeof(char *);
    strv_free(&workspace->inherit_env);
    strv_extend(&workspace->inherit_env, inherit_env);
    user_charge(&workspace->charged_bytes, bytes);
    return 0;
}

int workspace_find(const struct caller *caller, const char *id, struct workspace **ret, struct error *err)
{
    LIST_EACH (struct workspace, workspace, &user.workspaces, link) {
        if (workspace->state != WORKSPACE_CREATING && strcmp(workspace->id, id) == 0) {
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
