/* For the files that hold a table's SQL: the thread that owns the connection, and thin helpers for statements. */
#pragma once

#include <sqlite3.h>

#include "daemon/server/db/db.h"

/* Runs on the database's thread. */
typedef int (*query_function)(void *argument, struct error *err);

/* Waits while `function` runs outside any transaction. */
int database_read(query_function function, void *argument, struct error *err);
/* Runs `function` in a transaction, all or nothing. `release`, which may be NULL, is called on the argument after
 * it has run; with DB_LATER that is after this call has returned. */
int database_write(query_function function, void *argument, void (*release)(void *), enum db_wait wait,
                   struct error *err);

/* The rest belongs on the database's thread. */

/* `file` is relative to the working directory, which messages call `directory`. */
int sql_open(const char *directory, const char *file, struct error *err);
void sql_close(void);
bool sql_in_transaction(void);
/* For statements that run once. */
int sql_script(const char *script, struct error *err);

/* A prepared statement in use. Parameters are bound and columns are read in order; the first failure is kept and
 * returned by query_next(). */
struct query {
    sqlite3_stmt *statement;
    int status;
    int parameters;
    int columns;
};

/* Statements are prepared once and found again by the address of `text`. A first parameter :uid is bound here. */
struct query query_begin(const char *text);
void query_end(struct query *query);
#define cleanup_query CLEANUP(query_end)

/* Bound memory must outlive the query. NULL binds NULL. */
void query_bind_int(struct query *query, int64_t value);
void query_bind_text(struct query *query, const char *text);
void query_bind_path(struct query *query, const char *path);
void query_bind_blob(struct query *query, const struct buffer *blob);
/* Returns 1 with a row, 0 at the end, or a negative errno. */
int query_next(struct query *query, struct error *err);
/* Executes a statement that has no parameters and gives no rows. */
int query_run(const char *text, struct error *err);

int64_t query_int(struct query *query);
/* A new string, or NULL. */
char *query_string(struct query *query);
void query_copy_string(struct query *query, char *out, size_t size);
void query_blob(struct query *query, struct buffer *out);
/* False if they are malformed; `out` must be freed even then. */
bool query_credentials(struct query *query, struct credentials *out);

/* runs.c: these columns of a run, which leave out its source, its output and its changes. */
#define RUN_COLUMNS \
    "number, id, workspace, status, chain_sequence, chain_previous, chain_hash, " \
    "stdout_total, stdout_head, stderr_total, stderr_head, record, audit"
void run_row_read(struct query *query, struct run_row *row);

/* chain.c: gives an ended run the next link of its user's chain. */
int chain_extend(struct run_row *row, struct error *err);
