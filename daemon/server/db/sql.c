/* The SQLite connection: opening, migrating, and prepared statements. */

#include <stdio.h>
#include <string.h>

#include "daemon/server/db/database.h"
#include "protocol/base/alloc.h"
#include "schema/embedded.h"

#define MAX_STATEMENTS 64

static struct {
    sqlite3 *connection;
    char *path; /* for messages */
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[MAX_STATEMENTS];
    size_t prepared_count;
} sql;

static int report(int status, struct error *err)
{
    bool is_current = sqlite3_errcode(sql.connection) == status;
    int r = error_raise(err, ERROR_IO, "the database %s failed: %s", sql.path,
                        is_current ? sqlite3_errmsg(sql.connection) : sqlite3_errstr(status));
    if (status == SQLITE_FULL || status == SQLITE_IOERR)
        error_hint(err, "make room on the disk of the state directory ('sbxctl gc' may help); nothing stored is lost");
    else if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB)
        error_hint(err, "the file is damaged and was left as it is, as were all layers: restore it from a backup, or "
                        "salvage it with sqlite3's .recover");
    return r;
}

int sql_script(const char *script, struct error *err)
{
    int status = sqlite3_exec(sql.connection, script, NULL, NULL, NULL);
    return status == SQLITE_OK ? 0 : report(status, err);
}

static int read_version(struct error *err)
{
    cleanup_query struct query query = query_begin("PRAGMA user_version");
    int r = query_next(&query, err);
    int64_t version = r > 0 ? query_int(&query) : 0;
    return r < 0 ? r : (int)MAX(version, 0);
}

static int migrate(int version, struct error *err)
{
    for (; version < sql_migration_count; version++) {
        cleanup_free char *script =
            xasprintf("BEGIN IMMEDIATE;\n%s\nPRAGMA user_version = %d; COMMIT", sql_migrations[version], version + 1);
        if (sql_script(script, err) < 0)
            return error_prefix(err, "cannot migrate to format %d", version + 1);
    }
    return 0;
}

static int keep_relative(sqlite3_vfs *vfs, const char *path, int size, char *out)
{
    (void)vfs;
    return snprintf(out, (size_t)size, "%s", path) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

/* SQLite would make the path absolute, and a server may not search the directories above its own. */
static const char *register_relative_vfs(void)
{
    static sqlite3_vfs vfs;
    if (!vfs.zName) {
        vfs = *sqlite3_vfs_find(NULL);
        vfs.zName = "relative";
        vfs.xFullPathname = keep_relative;
        (void)sqlite3_vfs_register(&vfs, false);
    }
    return vfs.zName;
}

int sql_open(const char *directory, const char *file, struct error *err)
{
    const char *path = sql.path = xasprintf("%s/%s", directory, file);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int status = sqlite3_open_v2(file, &sql.connection, flags, register_relative_vfs());
    if (status != SQLITE_OK)
        return error_raise(err, ERROR_IO, "cannot open the database %s: %s", path, sqlite3_errstr(status));
    /* An administrator's backup or query may hold a lock for a moment. */
    sqlite3_busy_timeout(sql.connection, 5000);

    int version = read_version(err);
    if (version < 0)
        return version;
    if (version > sql_migration_count) {
        error_raise(err, ERROR_UNAVAILABLE, "the database %s has format %d, newer than this sandboxd's %d", path,
                    version, sql_migration_count);
        return error_hint(err, "it was left as it is: upgrade sandboxd, or name another --state-dir");
    }

    /* auto_vacuum takes effect only in a new database. A checkpoint syncs the disk, so they are kept rare here and
     * made in idle moments by db_sync(). */
    int r = sql_script("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                       "PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 4194304;"
                       "PRAGMA cache_size = -1024; PRAGMA trusted_schema = OFF; PRAGMA temp_store = MEMORY",
                       err);
    return r < 0 ? r : migrate(version, err);
}

void sql_close(void)
{
    for (size_t i = 0; i < sql.prepared_count; i++)
        sqlite3_finalize(sql.prepared[i].statement);
    sql.prepared_count = 0;
    sqlite3_close(TAKE_PTR(sql.connection));
    free(TAKE_PTR(sql.path));
}

bool sql_in_transaction(void)
{
    return !sqlite3_get_autocommit(sql.connection);
}

struct query query_begin(const char *text)
{
    struct query query = {0};
    size_t i = 0;
    while (i < sql.prepared_count && sql.prepared[i].sql != text)
        i++;
    if (i == MAX_STATEMENTS)
        return (struct query){.status = SQLITE_INTERNAL};
    if (i == sql.prepared_count) {
        query.status =
            sqlite3_prepare_v3(sql.connection, text, -1, SQLITE_PREPARE_PERSISTENT, &sql.prepared[i].statement, NULL);
        if (query.status != SQLITE_OK)
            return query;
        sql.prepared[sql.prepared_count++].sql = text;
    }
    query.statement = sql.prepared[i].statement;
    if (sqlite3_bind_parameter_index(query.statement, ":uid") == 1)
        query_bind_int(&query, geteuid());
    return query;
}

void query_end(struct query *query)
{
    if (!query->statement)
        return;
    sqlite3_reset(query->statement);
    sqlite3_clear_bindings(query->statement);
}

void query_bind_int(struct query *query, int64_t value)
{
    if (query->status == SQLITE_OK)
        query->status = sqlite3_bind_int64(query->statement, ++query->parameters, value);
}

void query_bind_text(struct query *query, const char *text)
{
    if (query->status == SQLITE_OK)
        query->status = sqlite3_bind_text(query->statement, ++query->parameters, text, -1, SQLITE_STATIC);
}

static void bind_bytes(struct query *query, const char *data, size_t size)
{
    if (query->status == SQLITE_OK)
        query->status = sqlite3_bind_blob64(query->statement, ++query->parameters, data, size, SQLITE_STATIC);
}

void query_bind_path(struct query *query, const char *path)
{
    bind_bytes(query, path, path ? strlen(path) : 0);
}

void query_bind_blob(struct query *query, const struct buffer *blob)
{
    bind_bytes(query, buffer_string(blob), blob->size);
}

int query_next(struct query *query, struct error *err)
{
    int status = query->status == SQLITE_OK ? sqlite3_step(query->statement) : query->status;
    query->columns = 0;
    if (status == SQLITE_ROW || status == SQLITE_DONE)
        return status == SQLITE_ROW;
    return error_negative(report(status, err));
}

int query_run(const char *text, struct error *err)
{
    cleanup_query struct query query = query_begin(text);
    int r = query_next(&query, err);
    return MIN(r, 0);
}

int64_t query_int(struct query *query)
{
    return sqlite3_column_int64(query->statement, query->columns++);
}

void query_blob(struct query *query, struct buffer *out)
{
    const void *data = sqlite3_column_blob(query->statement, query->columns);
    buffer_append(out, data, (size_t)sqlite3_column_bytes(query->statement, query->columns++));
}

char *query_string(struct query *query)
{
    bool is_null = sqlite3_column_type(query->statement, query->columns) == SQLITE_NULL;
    cleanup_buffer struct buffer text = {0};
    query_blob(query, &text);
    return is_null ? NULL : buffer_take(&text);
}

void query_copy_string(struct query *query, char *out, size_t size)
{
    cleanup_free char *text = query_string(query);
    snprintf(out, size, "%s", text ? text : "");
}

bool query_credentials(struct query *query, struct credentials *out)
{
    cleanup_buffer struct buffer blob = {0};
    query_blob(query, &blob);
    struct record record = {.data = buffer_string(&blob), .size = blob.size};
    pass_credentials(PASS_READ(&record), out);
    return record_end(&record) == 0;
}
