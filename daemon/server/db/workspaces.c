/* The table `workspaces`. */

#include <string.h>

#include "daemon/server/db/database.h"
#include "protocol/base/alloc.h"

#define COLUMNS \
    "id, credentials, source, home, name, mode, backend, policy, state, pending, applying, session_pid, " \
    "created_at, used_at, applied_at, shared_processes"

static void row_free(struct workspace_row *row)
{
    credentials_free(&row->credentials);
    free(row->source);
    free(row->home);
    free(row->name);
    free(row->mode);
    free(row->backend);
    free(row->policy);
    free(row->state);
}

void workspace_rows_free(struct workspace_rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        row_free(&rows->items[i]);
    free(rows->items);
    *rows = (struct workspace_rows){0};
}

static int write_row(void *argument, struct error *err)
{
    const struct workspace_row *row = argument;
    cleanup_buffer struct buffer credentials = {0};
    credentials_encode(&row->credentials, &credentials);

    cleanup_query struct query query =
        query_begin("REPLACE INTO workspaces (uid, " COLUMNS ") VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)");
    query_bind_int(&query, row->credentials.uid);
    query_bind_text(&query, row->id);
    query_bind_blob(&query, &credentials);
    query_bind_path(&query, row->source);
    query_bind_path(&query, row->home);
    query_bind_text(&query, row->name);
    query_bind_text(&query, row->mode);
    query_bind_text(&query, row->backend);
    query_bind_text(&query, row->policy);
    query_bind_text(&query, row->state);
    query_bind_int(&query, row->pending);
    query_bind_int(&query, row->applying);
    query_bind_int(&query, row->session_pid);
    query_bind_int(&query, row->created_at);
    query_bind_int(&query, row->used_at);
    query_bind_int(&query, row->applied_at);
    query_bind_int(&query, row->shared_processes);
    return query_next(&query, err);
}

static void release_row(void *row)
{
    row_free(row);
    free(row);
}

int db_save_workspace(const struct workspace_row *row, enum db_wait wait, struct error *err)
{
    /* Other tasks may change the workspace while this write is queued. */
    struct workspace_row *copy = xmalloc(sizeof(*copy));
    *copy = *row;
    copy->credentials = credentials_copy(&row->credentials);
    char **strings[] = {&copy->source,  &copy->home,   &copy->name, &copy->mode,
                        &copy->backend, &copy->policy, &copy->state};
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
        *strings[i] = xstrdup_or_null(*strings[i]);
    return database_write(write_row, copy, release_row, wait, err);
}

static int delete_row(void *id, struct error *err)
{
    cleanup_query struct query query = query_begin("DELETE FROM workspaces WHERE id = ?");
    query_bind_text(&query, id);
    return query_next(&query, err);
}

void db_delete_workspace(const char *id)
{
    database_write(delete_row, xstrdup(id), free, DB_LATER, NULL);
}

static int read_row(struct query *query, struct workspace_row *row, struct error *err)
{
    query_copy_string(query, row->id, sizeof(row->id));
    cleanup_buffer struct buffer credentials = {0};
    query_blob(query, &credentials);
    struct record record = {.data = buffer_string(&credentials), .size = credentials.size};
    pass_credentials(PASS_READ(&record), &row->credentials);
    row->source = query_string(query);
    row->home = query_string(query);
    row->name = query_string(query);
    row->mode = query_string(query);
    row->backend = query_string(query);
    row->policy = query_string(query);
    row->state = query_string(query);
    row->pending = query_int(query) != 0;
    row->applying = query_int(query) != 0;
    row->session_pid = query_int(query);
    row->created_at = query_int(query);
    row->used_at = query_int(query);
    row->applied_at = query_int(query);
    row->shared_processes = query_int(query) != 0;
    if (record_end(&record) < 0 || !row->source || !row->policy)
        return error_raise(err, ERROR_IO, "the database is damaged: the row of workspace %s is malformed", row->id);
    return 0;
}

static int read_rows(struct query *query, struct workspace_rows *out, struct error *err)
{
    for (;;) {
        int r = query_next(query, err);
        if (r <= 0)
            return r;
        out->items = array_reserve(out->items, &out->capacity, out->count + 1, sizeof(*out->items));
        r = read_row(query, &out->items[out->count++], err);
        if (r < 0)
            return r;
    }
}

static int load_rows(void *out, struct error *err)
{
    cleanup_query struct query query =
        query_begin("SELECT " COLUMNS " FROM workspaces WHERE state != 'gone' OR applying "
                    "OR id IN (SELECT max(id) FROM workspaces) ORDER BY created_at, id");
    return read_rows(&query, out, err);
}

int db_load_workspaces(struct workspace_rows *out, struct error *err)
{
    return database_read(load_rows, out, err);
}

struct search {
    const char *id;
    const char *source;
    int64_t applied_before;
    struct workspace_rows *out;
};

static int find_row(void *argument, struct error *err)
{
    const struct search *search = argument;
    cleanup_query struct query query =
        query_begin(search->id ? "SELECT " COLUMNS " FROM workspaces WHERE uid = ? AND id = ?"
                               : "SELECT " COLUMNS " FROM workspaces WHERE uid = ? AND source = ? AND applied_at > 0 "
                                 "ORDER BY applied_at DESC LIMIT 1");
    query_bind_int(&query, geteuid());
    if (search->id)
        query_bind_text(&query, search->id);
    else
        query_bind_path(&query, search->source);
    return read_rows(&query, search->out, err);
}

int db_find_workspace(const char *id, const char *source, struct workspace_rows *out, struct error *err)
{
    return database_read(find_row, &(struct search){.id = id, .source = source, .out = out}, err);
}

static int delete_gone_rows(void *argument, struct error *err)
{
    const struct search *search = argument;
    cleanup_query struct query query =
        query_begin("DELETE FROM workspaces WHERE uid = ? AND state = 'gone' AND NOT applying AND applied_at < ?");
    query_bind_int(&query, geteuid());
    query_bind_int(&query, search->applied_before);
    return query_next(&query, err);
}

int db_expire_gone_workspaces(int64_t applied_before, struct error *err)
{
    struct search search = {.applied_before = applied_before};
    return database_write(delete_gone_rows, &search, NULL, DB_COMMITTED, err);
}
