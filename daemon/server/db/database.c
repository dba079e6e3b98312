/* The database's thread. Writes that nobody waits for stay in an open transaction for a moment, so that a short run
 * costs one commit. */

#include "daemon/server/db/database.h"

#include <sys/stat.h>
#include <uv.h>

#include "daemon/server/loop/list.h"
#include "daemon/server/loop/task.h"
#include "protocol/base/alloc.h"
#include "protocol/base/log.h"

#define COMMIT_DELAY_NS 5000000

struct call {
    struct link link;
    query_function function;
    void *argument;
    void (*release)(void *);
    bool writes;
    enum db_wait wait;
    struct task *task;
    bool done;
    int result;
    struct error error;
};

static struct {
    bool is_open;
    uv_thread_t thread;
    uv_async_t finished_signal;
    uint64_t commit_due; /* the thread's own: uv_hrtime() */

    uv_mutex_t mutex;
    uv_cond_t work;
    struct list queued;
    struct list finished;
    bool closing;
} database;

static int commit(struct error *err)
{
    int r = sql_in_transaction() ? query_run("COMMIT", err) : 0;
    if (sql_in_transaction())
        query_run("ROLLBACK", NULL);
    return r;
}

static void commit_unattended(void)
{
    struct error err;
    if (commit(&err) < 0)
        log_error("%s", err.message);
}

static int write_atomically(struct call *call)
{
    int r = 0;
    if (!sql_in_transaction()) {
        r = query_run("BEGIN IMMEDIATE", &call->error);
        database.commit_due = uv_hrtime() + COMMIT_DELAY_NS;
    }
    if (r == 0)
        r = query_run("SAVEPOINT call", &call->error);
    if (r < 0)
        return r;

    r = call->function(call->argument, &call->error);
    if (r < 0)
        query_run("ROLLBACK TO call", NULL);
    query_run("RELEASE call", NULL);
    return r == 0 && call->wait != DB_LATER ? commit(&call->error) : r;
}

static int write_durably(struct call *call)
{
    commit_unattended();
    int r = sql_script("PRAGMA synchronous = FULL", &call->error);
    if (r == 0)
        r = write_atomically(call);
    commit_unattended();
    sql_script("PRAGMA synchronous = NORMAL", NULL);
    return r;
}

static void execute(struct call *call)
{
    if (call->writes) {
        call->result = call->wait == DB_DURABLE ? write_durably(call) : write_atomically(call);
    } else {
        commit_unattended();
        call->result = call->function(call->argument, &call->error);
    }
    if (call->release)
        call->release(call->argument);

    if (!call->task) {
        if (call->result < 0)
            log_error("%s", call->error.message);
        free(call);
        return;
    }
    uv_mutex_lock(&database.mutex);
    list_append(&database.finished, &call->link);
    uv_mutex_unlock(&database.mutex);
    uv_async_send(&database.finished_signal);
}

static bool commit_is_due(void)
{
    return sql_in_transaction() && uv_hrtime() >= database.commit_due;
}

/* Returns NULL when it is time to commit or to close. */
static struct call *next_call(bool *ret_closing)
{
    uv_mutex_lock(&database.mutex);
    while (!database.queued.first && !database.closing && !commit_is_due()) {
        uint64_t now = uv_hrtime();
        if (sql_in_transaction())
            (void)uv_cond_timedwait(&database.work, &database.mutex, MAX(database.commit_due, now) - now);
        else
            uv_cond_wait(&database.work, &database.mutex);
    }
    struct call *call = LINK_OWNER(database.queued.first, struct call, link);
    if (call)
        list_remove(&database.queued, &call->link);
    *ret_closing = !call && database.closing;
    uv_mutex_unlock(&database.mutex);
    return call;
}

static void thread_main(void *unused)
{
    (void)unused;
    for (bool closing = false; !closing;) {
        struct call *call = next_call(&closing);
        if (call)
            execute(call);
        if (closing || commit_is_due())
            commit_unattended();
    }
}

static void on_calls_finished(uv_async_t *signal)
{
    (void)signal;
    uv_mutex_lock(&database.mutex);
    LIST_EACH (struct call, call, &database.finished, link) {
        list_remove(&database.finished, &call->link);
        call->done = true;
        task_wake(call->task);
    }
    uv_mutex_unlock(&database.mutex);
}

static void enqueue(struct call *call)
{
    uv_mutex_lock(&database.mutex);
    list_append(&database.queued, &call->link);
    uv_mutex_unlock(&database.mutex);
    uv_cond_signal(&database.work);
}

static int call_and_wait(struct call *call, struct error *err)
{
    call->task = task_current();
    enqueue(call);
    while (!call->done)
        task_park(NEVER);
    if (call->result < 0 && err)
        *err = call->error;
    return call->result;
}

int database_read(query_function function, void *argument, struct error *err)
{
    return call_and_wait(&(struct call){.function = function, .argument = argument}, err);
}

int database_write(query_function function, void *argument, void (*release)(void *), enum db_wait wait,
                   struct error *err)
{
    struct call call = {.function = function, .argument = argument, .release = release, .writes = true, .wait = wait};
    if (wait != DB_LATER)
        return call_and_wait(&call, err);

    struct call *unattended = xmalloc(sizeof(call));
    *unattended = call;
    enqueue(unattended);
    return 0;
}

int db_open(const char *directory, struct error *err)
{
    int r = sql_open(directory, DB_FILE, err);
    if (r < 0) {
        sql_close();
        return r;
    }
    if ((r = uv_mutex_init(&database.mutex)) < 0 || (r = uv_cond_init(&database.work)) < 0 ||
        (r = uv_async_init(uv_default_loop(), &database.finished_signal, on_calls_finished)) < 0 ||
        (r = uv_thread_create(&database.thread, thread_main, NULL)) < 0)
        return error_set(err, r, "cannot start the database's thread");
    database.is_open = true;
    return 0;
}

void db_close(void)
{
    if (!database.is_open)
        return;
    uv_mutex_lock(&database.mutex);
    database.closing = true;
    uv_cond_signal(&database.work);
    uv_mutex_unlock(&database.mutex);
    uv_thread_join(&database.thread);
    uv_close((uv_handle_t *)&database.finished_signal, NULL);
    sql_close();
    database.is_open = false;
}

static int run_script(void *script, struct error *err)
{
    return sql_script(script, err);
}

/* Every read begins with a commit. */
void db_commit(void)
{
    (void)database_read(run_script, (char *)"", NULL);
}

int db_sync(struct error *err)
{
    return database_read(run_script, (char *)"PRAGMA wal_checkpoint(PASSIVE)", err);
}

int64_t db_size_bytes(void)
{
    struct stat main_file = {0};
    struct stat log_file = {0};
    (void)stat(DB_FILE, &main_file);
    (void)stat(DB_FILE "-wal", &log_file);
    return main_file.st_size + log_file.st_size;
}
