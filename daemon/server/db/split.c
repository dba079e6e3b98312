#include "daemon/server/db/split.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "daemon/server/db/database.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/test_hook.h"
#include "protocol/wire/gate_messages.h"
#include "protocol/wire/vouchers.h"

#define UNFINISHED_DIRECTORY USERS_DIRECTORY ".new"

/* With the test hook KILL_SPLIT_AT=N, the process dies before its Nth step. */
static void next_step(void)
{
    static long steps;
    const char *fatal = test_hook("KILL_SPLIT_AT");
    if (fatal && ++steps == strtol(fatal, NULL, 10))
        raise(SIGKILL);
}

static int list_users(struct strv *out, struct error *err)
{
    cleanup_query struct query query =
        query_begin("SELECT uid FROM workspaces UNION SELECT uid FROM runs UNION SELECT uid FROM chains");
    int r = 0;
    while ((r = query_next(&query, err)) > 0)
        strv_take(out, xasprintf("%u", (uid_t)query_int(&query)));
    return r;
}

/* It was root that read these from the kernel. A malformed row is left for its user's server to name. */
static int vouch_for_callers(const char *state_dir, struct error *err)
{
    cleanup_query struct query query = query_begin("SELECT DISTINCT credentials FROM workspaces");
    int r = 0;
    while (r >= 0 && (r = query_next(&query, err)) > 0) {
        CLEANUP(credentials_free) struct credentials credentials = {0};
        next_step();
        r = query_credentials(&query, &credentials) ? voucher_issue(state_dir, &credentials, err) : 0;
    }
    return r;
}

/* It needs no journal, since an unfinished database is never used. */
static int copy_rows(const char *uid, struct error *err)
{
    static const char *const tables[] = {"workspaces", "runs", "chains"};
    int r = sql_script("PRAGMA journal_mode = OFF; ATTACH '" DB_FILE "' AS old", err);
    for (size_t i = 0; i < ARRAY_SIZE(tables) && r == 0; i++) {
        cleanup_free char *copy =
            xasprintf("INSERT INTO main.%s SELECT * FROM old.%s WHERE uid = %s", tables[i], tables[i], uid);
        next_step();
        r = sql_script(copy, err);
    }
    return r;
}

static int build_user_database(const char *state_dir, const char *uid, struct error *err)
{
    cleanup_free char *directory = xasprintf(UNFINISHED_DIRECTORY "/%s", uid);
    cleanup_free char *file = xasprintf("%s/" DB_FILE, directory);
    static const char *const suffixes[] = {"-wal", "-shm", "-journal", ""};
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        cleanup_free char *unfinished = xasprintf("%s%s", file, suffixes[i]);
        if (unlink(unfinished) < 0 && errno != ENOENT)
            return error_set(err, -errno, "cannot remove %s/%s", state_dir, unfinished);
    }
    next_step();
    if (mkdir(directory, 0700) < 0 && errno != EEXIST)
        return error_set(err, -errno, "cannot make %s/%s", state_dir, directory);

    int r = sql_open(state_dir, file, err);
    if (r == 0)
        r = copy_rows(uid, err);
    sql_close();
    next_step();
    if (r == 0 &&
        (chown(file, (uid_t)strtoul(uid, NULL, 10), (gid_t)-1) < 0 || sync_path(file) < 0 || sync_path(directory) < 0))
        r = error_set(err, -errno, "cannot finish %s/%s", state_dir, file);
    return r;
}

static int move_users(const char *state_dir, const struct strv *uids, struct error *err)
{
    if (rmdir(USERS_DIRECTORY) < 0 && errno != ENOENT) {
        error_raise(err, ERROR_CONFLICT,
                    "%s has both the databases in " USERS_DIRECTORY "/ and an older " DB_FILE " that is not empty",
                    state_dir);
        return error_hint(err, "nothing was changed: move away the one that does not belong with the layers");
    }
    if (mkdir(UNFINISHED_DIRECTORY, 0700) < 0 && errno != EEXIST)
        return error_set(err, -errno, "cannot make %s/" UNFINISHED_DIRECTORY, state_dir);
    int r = 0;
    for (size_t i = 0; i < uids->count && r == 0; i++)
        r = build_user_database(state_dir, uids->items[i], err);
    if (r == 0 && (sync_path(UNFINISHED_DIRECTORY) < 0 || sync_path(".") < 0))
        r = error_set(err, -errno, "cannot sync %s", state_dir);
    if (r < 0)
        return r;

    next_step();
    r = sql_open(state_dir, DB_FILE, err);
    if (r == 0)
        r = sql_script("PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; BEGIN IMMEDIATE; DELETE FROM workspaces;"
                       "DELETE FROM runs; DELETE FROM chains; COMMIT; VACUUM",
                       err);
    sql_close();
    if (r == 0)
        log_info("the rows of %zu users were moved to databases of their own", uids->count);
    return r;
}

int db_split(const char *state_dir, struct error *err)
{
    if (chdir(state_dir) < 0)
        return error_set(err, -errno, "cannot enter %s", state_dir);
    /* The split of a gate that was killed may still be at work. */
    cleanup_fd int lock_fd = open(DB_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock_fd < 0 || flock(lock_fd, LOCK_EX) < 0)
        return error_set(err, -errno, "cannot lock %s/" DB_FILE, state_dir);
    cleanup_strv struct strv uids = {0};
    int r = sql_open(state_dir, DB_FILE, err);
    if (r == 0)
        r = list_users(&uids, err);
    if (r == 0)
        r = vouch_for_callers(state_dir, err);
    sql_close();
    if (r == 0 && uids.count > 0)
        r = move_users(state_dir, &uids, err);
    if (r < 0 || access(UNFINISHED_DIRECTORY, F_OK) < 0)
        return r;

    next_step();
    r = rename(UNFINISHED_DIRECTORY, USERS_DIRECTORY) < 0 ? -errno : sync_path(".");
    return r < 0 ? error_set(err, r, "cannot rename %s/" UNFINISHED_DIRECTORY, state_dir) : 0;
}
