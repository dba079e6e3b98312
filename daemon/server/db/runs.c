/* The table `runs`. */

#include <string.h>

#include "daemon/server/db/database.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#define LIST_BYTES (4UL * 1024 * 1024)

void run_row_free(struct run_row *row)
{
    free(row->source);
    free(row->status);
    free(row->record);
    free(row->audit);
    free(row->changes);
    free(row->recipe);
    buffer_free(&row->streams[0].kept);
    buffer_free(&row->streams[1].kept);
    *row = (struct run_row){0};
}

void run_rows_free(struct run_rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        run_row_free(&rows->items[i]);
    free(rows->items);
    *rows = (struct run_rows){0};
}

static int write_row(void *argument, struct error *err)
{
    const struct run_row *row = argument;
    size_t bytes = strlen(row->record) + strlen(row->audit) + strlen(row->changes) + row->streams[0].kept.size +
                   row->streams[1].kept.size + (row->recipe ? strlen(row->recipe) : 0);

    /* A run keeps the number, and so the place in the log, that its first write gave it. */
    cleanup_query struct query query =
        query_begin("REPLACE INTO runs VALUES ((SELECT number FROM runs WHERE id = ?1), ?1, ?, ?, ?, ?, ?, ?, "
                    "nullif(?, 0), nullif(?, ''), nullif(?, ''), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    query_bind_text(&query, row->id);
    query_bind_int(&query, geteuid());
    query_bind_text(&query, row->workspace);
    query_bind_path(&query, row->source);
    query_bind_text(&query, row->status);
    query_bind_int(&query, realtime_ms());
    query_bind_int(&query, (int64_t)bytes);
    query_bind_int(&query, row->chain.sequence);
    query_bind_text(&query, row->chain.previous);
    query_bind_text(&query, row->chain.hash);
    for (size_t i = 0; i < 2; i++) {
        query_bind_int(&query, row->streams[i].total);
        query_bind_int(&query, row->streams[i].head_size);
    }
    query_bind_text(&query, row->record);
    query_bind_text(&query, row->audit);
    query_bind_text(&query, row->changes);
    query_bind_blob(&query, &row->streams[0].kept);
    query_bind_blob(&query, &row->streams[1].kept);
    query_bind_text(&query, row->recipe);
    return query_next(&query, err);
}

static void release_row(void *row)
{
    run_row_free(row);
    free(row);
}

void db_save_live_run(struct run_row *row)
{
    struct run_row *taken = xmalloc(sizeof(*taken));
    *taken = *row;
    *row = (struct run_row){0};
    database_write(write_row, taken, release_row, DB_LATER, NULL);
}

static int write_chained_row(void *row, struct error *err)
{
    int r = chain_extend(row, err);
    return r < 0 ? r : write_row(row, err);
}

int db_save_ended_run(struct run_row *row, struct error *err)
{
    int r = database_write(write_chained_row, row, NULL, DB_COMMITTED, err);
    if (r < 0)
        row->chain = (struct chain_link){0};
    return r;
}

static char *query_required_string(struct query *query)
{
    char *text = query_string(query);
    return text ? text : xstrdup("");
}

void run_row_read(struct query *query, struct run_row *row)
{
    *row = (struct run_row){.number = query_int(query)};
    query_copy_string(query, row->id, sizeof(row->id));
    query_copy_string(query, row->workspace, sizeof(row->workspace));
    row->status = query_required_string(query);
    row->chain.sequence = query_int(query);
    query_copy_string(query, row->chain.previous, sizeof(row->chain.previous));
    query_copy_string(query, row->chain.hash, sizeof(row->chain.hash));
    for (size_t i = 0; i < 2; i++) {
        row->streams[i].total = query_int(query);
        row->streams[i].head_size = query_int(query);
    }
    row->record = query_required_string(query);
    row->audit = query_required_string(query);
}

struct lookup {
    const char *id;
    struct run_row *out;
};

static int load_row(void *argument, struct error *err)
{
    const struct lookup *lookup = argument;
    cleanup_query struct query query =
        query_begin("SELECT " RUN_COLUMNS ", changes, stdout, stderr, recipe FROM runs WHERE uid = :uid AND id = ?");
    query_bind_text(&query, lookup->id);
    int r = query_next(&query, err);
    if (r <= 0)
        return r < 0 ? r : error_raise(err, ERROR_NOT_FOUND, "there is no run %.100s", lookup->id);

    run_row_read(&query, lookup->out);
    lookup->out->changes = query_required_string(&query);
    query_blob(&query, &lookup->out->streams[0].kept);
    query_blob(&query, &lookup->out->streams[1].kept);
    lookup->out->recipe = query_string(&query);
    return 0;
}

int db_load_run(const char *id, struct run_row *out, struct error *err)
{
    return database_read(load_row, &(struct lookup){id, out}, err);
}

struct listing {
    const struct run_filter *filter;
    struct run_rows *out;
};

static int list_rows(void *argument, struct error *err)
{
    struct listing *listing = argument;
    const struct run_filter *filter = listing->filter;
    cleanup_query struct query query = query_begin(
        "SELECT " RUN_COLUMNS " FROM runs WHERE uid = :uid AND number < ?2 AND (?3 IS NULL OR workspace = ?3) "
        "AND (?4 IS NULL OR source = ?4) AND (?5 IS NULL OR status = ?5) ORDER BY number DESC");
    query_bind_int(&query, filter->before_number);
    query_bind_text(&query, filter->workspace);
    query_bind_path(&query, filter->source);
    query_bind_text(&query, filter->status);

    size_t bytes = 0;
    int r = 0;
    while ((r = query_next(&query, err)) > 0 && (int64_t)listing->out->count < filter->limit && bytes < LIST_BYTES) {
        struct run_row *row = ARRAY_APPEND(listing->out, (struct run_row){0});
        run_row_read(&query, row);
        bytes += strlen(row->record) + strlen(row->audit);
    }
    listing->out->more = r > 0;
    return MIN(r, 0);
}

int db_list_runs(const struct run_filter *filter, struct run_rows *out, struct error *err)
{
    return database_read(list_rows, &(struct listing){filter, out}, err);
}

static int list_unfinished_rows(void *out, struct error *err)
{
    cleanup_query struct query query =
        query_begin("SELECT " RUN_COLUMNS " FROM runs WHERE number IN "
                    "(SELECT number FROM runs INDEXED BY runs_by_chain WHERE chain_sequence IS NULL) ORDER BY number");
    int r = 0;
    while ((r = query_next(&query, err)) > 0)
        run_row_read(&query, ARRAY_APPEND((struct run_rows *)out, (struct run_row){0}));
    return r;
}

int db_list_unfinished_runs(struct run_rows *out, struct error *err)
{
    return database_read(list_unfinished_rows, out, err);
}
