/* The table `workspaces`. Its queries run on the database's thread, and so only on workspaces that no task can reach.
 */

#include "daemon/server/db/database.h"
#include "daemon/server/workspace/workspace.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define COLUMNS \
    "id, credentials, source, home, name, mode, backend, policy, state, pending, applying, session_pid, " \
    "created_at, used_at, applied_at, shared_processes, follows_default"

static int write_row(void *argument, struct error *err)
{
    const struct workspace *workspace = argument;
    cleanup_buffer struct buffer credentials = {0};
    credentials_encode(&workspace->credentials, &credentials);

    cleanup_query struct query query =
        query_begin("REPLACE INTO workspaces (uid, " COLUMNS ") VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)");
    query_bind_int(&query, workspace->credentials.uid);
    query_bind_text(&query, workspace->id);
    query_bind_blob(&query, &credentials);
    query_bind_path(&query, workspace->source);
    query_bind_path(&query, workspace->home);
    query_bind_text(&query, workspace->name);
    query_bind_text(&query, stage_mode_names[workspace->mode]);
    query_bind_text(&query, backend_names[workspace->backend]);
    query_bind_text(&query, workspace->policy_text);
    query_bind_text(&query, workspace_state_names[workspace->state]);
    query_bind_int(&query, workspace->pending);
    query_bind_int(&query, workspace->applying);
    query_bind_int(&query, workspace->session_pid);
    query_bind_int(&query, workspace->created_at);
    query_bind_int(&query, workspace->used_at);
    query_bind_int(&query, workspace->applied_at);
    query_bind_int(&query, workspace->shares_processes);
    query_bind_int(&query, workspace->policy_choice);
    return query_next(&query, err);
}

static int delete_row(void *id, struct error *err)
{
    cleanup_query struct query query = query_begin("DELETE FROM workspaces WHERE id = ?");
    query_bind_text(&query, id);
    return query_next(&query, err);
}

int workspace_save(const struct workspace *workspace, enum db_wait wait, struct error *err)
{
    /* No row that a power cut could bring back may call it empty: it may hold work by then. */
    if (workspace->state == WORKSPACE_PREBUILT)
        return 0;
    if (workspace->state == WORKSPACE_GONE && workspace->applied_at <= 0 && !workspace->applying)
        return database_write(delete_row, xstrdup(workspace->id), free, DB_LATER, NULL);

    /* Other tasks may change the workspace while this write is queued. */
    struct workspace *copy = xmalloc(sizeof(*copy));
    *copy = *workspace;
    if (workspace->is_scratch)
        copy->state = MAX(workspace->state, WORKSPACE_REMOVING);
    copy->credentials = credentials_copy(&workspace->credentials);
    copy->source = xstrdup(workspace->source);
    copy->home = xstrdup_or_null(workspace->home);
    copy->name = xstrdup_or_null(workspace->name);
    copy->policy_text = xstrdup(workspace->policy_text);
    return database_write(write_row, copy, workspace_free_stored, wait, err);
}

/* An unknown name reads as the first, which no row has. */
static int query_choice(struct query *query, const char *const *names)
{
    cleanup_free char *name = query_string(query);
    return MAX(names_find(names, name), 0);
}

int workspace_check_loaded(const struct workspace *workspace, struct error *err)
{
    if (workspace->state == WORKSPACE_CREATING || workspace->mode == MODE_AUTO || workspace->backend == BACKEND_AUTO)
        return error_raise(err, ERROR_IO, "the database is damaged: workspace %s has an unknown state, mode or backend",
                           workspace->id);
    return 0;
}

/* Sets `ret` even after a failure. */
static int read_row(struct query *query, struct workspace **ret, struct error *err)
{
    struct workspace *workspace = *ret = xcalloc(1, sizeof(*workspace));
    workspace->references = 1;
    query_copy_string(query, workspace->id, sizeof(workspace->id));
    bool has_credentials = query_credentials(query, &workspace->credentials);
    workspace->source = query_string(query);
    workspace->home = query_string(query);
    workspace->name = query_string(query);
    workspace->mode = (enum stage_mode)query_choice(query, stage_mode_names);
    workspace->backend = (enum backend_id)query_choice(query, backend_names);
    workspace->policy_text = query_string(query);
    workspace->state = (enum workspace_state)query_choice(query, workspace_state_names);
    workspace->pending = query_int(query) != 0;
    workspace->applying = query_int(query) != 0;
    workspace->session_pid = query_int(query);
    workspace->created_at = query_int(query);
    workspace->used_at = query_int(query);
    workspace->applied_at = query_int(query);
    workspace->shares_processes = query_int(query) != 0;
    workspace->policy_choice = (enum policy_choice)query_int(query);
    if (!has_credentials || !workspace->source || !workspace->policy_text)
        return error_raise(err, ERROR_IO, "the database is damaged: the row of workspace %s is malformed",
                           workspace->id);
    return 0;
}

static int load_rows(void *out, struct error *err)
{
    cleanup_query struct query query =
        query_begin("SELECT " COLUMNS " FROM workspaces WHERE state != 'gone' OR applying "
                    "OR id IN (SELECT max(id) FROM workspaces) ORDER BY created_at, id");
    int r = 0;
    while (r == 0 && (r = query_next(&query, err)) > 0) {
        struct workspace *workspace = NULL;
        r = read_row(&query, &workspace, err);
        list_append(out, &workspace->link);
    }
    return r;
}

int workspaces_load(struct list *out, struct error *err)
{
    return database_read(load_rows, out, err);
}

struct search {
    const char *id;
    struct workspace **ret;
};

static int find_row(void *argument, struct error *err)
{
    const struct search *search = argument;
    cleanup_query struct query query = query_begin("SELECT " COLUMNS " FROM workspaces WHERE uid = :uid AND id = ?");
    query_bind_text(&query, search->id);
    int r = query_next(&query, err);
    return r <= 0 ? r : read_row(&query, search->ret, err);
}

int workspace_load(const char *id, struct workspace **ret, struct error *err)
{
    return database_read(find_row, &(struct search){id, ret}, err);
}

static int delete_gone_rows(void *applied_before, struct error *err)
{
    cleanup_query struct query query =
        query_begin("DELETE FROM workspaces WHERE uid = :uid AND state = 'gone' AND NOT applying AND applied_at < ?");
    query_bind_int(&query, *(const int64_t *)applied_before);
    return query_next(&query, err);
}

int workspaces_expire_gone(int64_t applied_before, struct error *err)
{
    return database_write(delete_gone_rows, &applied_before, NULL, DB_COMMITTED, err);
}
