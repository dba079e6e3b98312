/* The user's database. One connection on one thread executes calls in the order in which
 * they were made. Unless it says otherwise, a call waits for its result and so belongs in a task. */
#pragma once

#include "protocol/wire/credentials.h"

#define ID_BYTES 19 /* a letter, '_', 16 hexadecimal digits, NUL */
#define CHAIN_HASH_BYTES 65

enum db_wait {
    DB_LATER,     /* do not wait: committed with the next write that does, or within milliseconds; failure is logged */
    DB_COMMITTED, /* survives the server */
    DB_DURABLE,   /* survives a power cut */
};

#define DB_FILE "sandboxd.db"

/* Opens or creates DB_FILE in the working directory, which messages call `directory`, and migrates it. Refuses one from
 * a later release. */
int db_open(const char *directory, struct error *err);
void db_close(void);
/* Commits everything written so far. A failure is logged. */
void db_commit(void);
/* Makes everything written so far durable. */
int db_sync(struct error *err);
int64_t db_size_bytes(void);

struct stored_stream {
    struct buffer kept;
    int64_t head_size;
    int64_t total;
};

struct chain_link {
    int64_t sequence; /* 0 while the run has not ended */
    char previous[CHAIN_HASH_BYTES];
    char hash[CHAIN_HASH_BYTES];
};

struct run_row {
    int64_t number;
    char id[ID_BYTES];
    char workspace[ID_BYTES];
    char *source;
    char *status;
    char *record;
    char *audit;
    char *changes;
    char *recipe; /* may be NULL */
    struct stored_stream streams[2];
    struct chain_link chain;
};

struct run_rows {
    struct run_row *items;
    size_t count;
    size_t capacity;
    bool more; /* further rows match */
};

void run_row_free(struct run_row *row);
void run_rows_free(struct run_rows *rows);

/* Saves a run that is still going. Takes the row's content, and does not wait. */
void db_save_live_run(struct run_row *row);
/* Saves a run that has ended and adds it to its user's chain, which fills `row->chain`. */
int db_save_ended_run(struct run_row *row, struct error *err);
/* ERROR_NOT_FOUND unless the user has such a run. */
int db_load_run(const char *id, struct run_row *out, struct error *err);

/* NULL members match everything. */
struct run_filter {
    const char *workspace;
    const char *source;
    const char *status;
    int64_t before_number;
    int64_t limit;
};

/* The newest first, without output, changes and recipe. Stops early after a few megabytes. */
int db_list_runs(const struct run_filter *filter, struct run_rows *out, struct error *err);
/* The runs that have not ended, without output, changes and recipe. */
int db_list_unfinished_runs(struct run_rows *out, struct error *err);

struct run_retention {
    int64_t ended_before;
    int64_t count;
    int64_t bytes;
};

/* Removes the oldest ended runs until the rest are within all three bounds. */
int db_expire_runs(const struct run_retention *retention, int64_t *ret_removed, struct error *err);

struct chain_report {
    int64_t checked;
    const char *problem; /* NULL when the chain holds */
    char run[ID_BYTES];  /* where it breaks; empty when runs are missing from the end */
    char head[CHAIN_HASH_BYTES];
};

int db_verify_chain(struct chain_report *ret, struct error *err);
