/* The ended runs form a hash chain, so that a changed, removed or reordered record shows. Retention cuts the
 * chain from its old end only, and remembers where. Long walks go in slices, so that they hold up no run. */

#include <sha2.h>
#include <string.h>

#include "daemon/server/db/database.h"
#include "protocol/base/text.h"

#define SLICE_RUNS 256
#define FIRST_HASH "0000000000000000000000000000000000000000000000000000000000000000"

static int read_ends(struct chain_link *base, struct chain_link *head, struct error *err)
{
    *base = *head = (struct chain_link){.hash = FIRST_HASH};
    cleanup_query struct query query =
        query_begin("SELECT base_sequence, base_hash, head_sequence, head_hash FROM chains WHERE uid = :uid");
    int r = query_next(&query, err);
    if (r <= 0)
        return r;
    base->sequence = query_int(&query);
    query_copy_string(&query, base->hash, sizeof(base->hash));
    head->sequence = query_int(&query);
    query_copy_string(&query, head->hash, sizeof(head->hash));
    return 0;
}

static int write_ends(const struct chain_link *base, const struct chain_link *head, struct error *err)
{
    cleanup_query struct query query = query_begin("REPLACE INTO chains VALUES (:uid, ?, ?, ?, ?)");
    query_bind_int(&query, base->sequence);
    query_bind_text(&query, base->hash);
    query_bind_int(&query, head->sequence);
    query_bind_text(&query, head->hash);
    return query_next(&query, err);
}

/* Moves `end` on by one run. */
static void advance(struct chain_link *end, const struct run_row *row)
{
    const char *lines[] = {end->hash, row->id, row->record, row->audit, row->changes};
    SHA2_CTX context;
    SHA256Init(&context);
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
        if (lines[i])
            SHA256Update(&context, (const uint8_t *)lines[i], strlen(lines[i]));
        SHA256Update(&context, (const uint8_t *)"\n", 1);
    }
    memcpy(end->previous, end->hash, sizeof(end->hash));
    SHA256End(&context, end->hash);
    end->sequence++;
}

int chain_extend(struct run_row *row, struct error *err)
{
    struct chain_link base;
    struct chain_link head;
    int r = read_ends(&base, &head, err);
    if (r < 0)
        return r;
    advance(&head, row);
    row->chain = head;
    return write_ends(&base, &head, err);
}

struct verification {
    struct chain_link reached;
    struct chain_report report;
    bool done;
};

static void verify_row(struct query *query, struct verification *verification)
{
    CLEANUP(run_row_free) struct run_row row = {0};
    run_row_read(query, &row);
    row.changes = query_string(query);

    struct chain_link *reached = &verification->reached;
    struct chain_report *report = &verification->report;
    bool follows = row.chain.sequence == reached->sequence + 1 && string_equal(row.chain.previous, reached->hash);
    advance(reached, &row);
    if (!follows)
        report->problem = "the run before it is missing or was replaced";
    else if (!string_equal(row.chain.hash, reached->hash))
        report->problem = "its record, audit or change set was altered";
    if (report->problem)
        memcpy(report->run, row.id, sizeof(row.id));
    else
        report->checked++;
}

static int verify_slice(void *argument, struct error *err)
{
    struct verification *verification = argument;
    struct chain_link base;
    struct chain_link head;
    int r = read_ends(&base, &head, err);
    if (r < 0)
        return r;
    if (verification->reached.sequence <= base.sequence)
        verification->reached = base;

    cleanup_query struct query query = query_begin("SELECT " RUN_COLUMNS ", changes FROM runs "
                                                   "WHERE uid = :uid AND chain_sequence > ? ORDER BY chain_sequence");
    query_bind_int(&query, verification->reached.sequence);
    struct chain_report *report = &verification->report;
    for (int count = 0; count < SLICE_RUNS && !report->problem && (r = query_next(&query, err)) > 0; count++)
        verify_row(&query, verification);

    if (r == 0 && !string_equal(verification->reached.hash, head.hash))
        report->problem = "the newest runs are missing or were replaced";
    memcpy(report->head, head.hash, sizeof(head.hash));
    verification->done = r == 0 || report->problem;
    return MIN(r, 0);
}

int db_verify_chain(struct chain_report *ret, struct error *err)
{
    struct verification verification = {0};
    int r = 0;
    while (r == 0 && !verification.done)
        r = database_read(verify_slice, &verification, err);
    *ret = verification.report;
    return r;
}

struct expiry {
    const struct run_retention *retention;
    int64_t cut; /* the newest run that must go */
    int64_t removed;
    bool done;
};

static int find_cut(void *argument, struct error *err)
{
    struct expiry *expiry = argument;
    cleanup_query struct query query =
        query_begin("SELECT chain_sequence, saved_at, stored_bytes FROM runs "
                    "WHERE uid = :uid AND chain_sequence > 0 ORDER BY chain_sequence DESC");
    int64_t count = 0;
    int64_t bytes = 0;
    int r = 0;
    while (expiry->cut == 0 && (r = query_next(&query, err)) > 0) {
        int64_t sequence = query_int(&query);
        int64_t ended_at = query_int(&query);
        bytes += query_int(&query);
        if (++count > expiry->retention->count || bytes > expiry->retention->bytes ||
            ended_at < expiry->retention->ended_before)
            expiry->cut = sequence;
    }
    return MIN(r, 0);
}

static int remove_slice(void *argument, struct error *err)
{
    struct expiry *expiry = argument;
    struct chain_link base;
    struct chain_link head;
    int r = read_ends(&base, &head, err);
    if (r < 0)
        return r;
    int64_t last = MIN(expiry->cut, base.sequence + SLICE_RUNS);
    expiry->done = last == expiry->cut;

    cleanup_query struct query query =
        query_begin("DELETE FROM runs WHERE uid = :uid AND chain_sequence <= ? RETURNING chain_sequence, chain_hash");
    query_bind_int(&query, last);
    while ((r = query_next(&query, err)) > 0) {
        expiry->removed++;
        if (query_int(&query) == last)
            query_copy_string(&query, base.hash, sizeof(base.hash));
    }
    base.sequence = MAX(base.sequence, last);
    if (r == 0)
        r = write_ends(&base, &head, err);
    return r < 0 ? r : sql_script("PRAGMA incremental_vacuum", err);
}

int db_expire_runs(const struct run_retention *retention, int64_t *ret_removed, struct error *err)
{
    struct expiry expiry = {.retention = retention};
    int r = database_read(find_cut, &expiry, err);
    while (r == 0 && expiry.cut > 0 && !expiry.done)
        r = database_write(remove_slice, &expiry, NULL, DB_COMMITTED, err);
    *ret_removed = expiry.removed;
    return r;
}
