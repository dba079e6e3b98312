#include "daemon/launcher/spares.h"

#include <string.h>
#include <sys/socket.h>

#include "backends/confine/native/namespaces.h"
#include "backends/confine/native/native.h"
#include "backends/confine/private_files.h"
#include "daemon/launcher/launcher.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"

/* Building a spare would slow the run that has just begun, so it waits for that to end, but no longer than this. */
#define REFILL_DELAY_MS 8
#define SPARE_IDLE_MS 120000
#define NEVER INT64_MAX

static int pool_take(struct spare_pool *pool)
{
    int fd = pool->sockets[0];
    memmove(pool->sockets, pool->sockets + 1, --pool->count * sizeof(int));
    return fd;
}

static void pool_release(struct spare_pool *pool)
{
    while (pool->count > 0)
        close(pool_take(pool));
    plan_free(&pool->model);
    pool->used_ms = 0;
}

static struct spare_pool *pool_for(struct spares *spares, const struct plan *plan)
{
    struct spare_pool *oldest = spares->pools;
    for (struct spare_pool *pool = spares->pools; pool < spares->pools + LIMIT_SPARE_CALLERS; pool++) {
        if (native_spare_fits(&pool->model, plan))
            return pool;
        if (pool->used_ms < oldest->used_ms)
            oldest = pool;
    }
    pool_release(oldest);
    oldest->model.credentials = credentials_copy(&plan->credentials);
    oldest->model.store = xstrdup(plan->store);
    oldest->refill_at_ms = NEVER;
    return oldest;
}

bool spares_serve(struct spares *spares, const struct plan *plan, const struct message *request)
{
    if (!native_spare_fits(plan, plan) || test_hook("NO_SPARES"))
        return false;
    struct spare_pool *pool = pool_for(spares, plan);
    pool->used_ms = monotonic_ms();
    pool->refill_at_ms = MIN(pool->refill_at_ms, pool->used_ms + REFILL_DELAY_MS);
    while (pool->count > 0) {
        cleanup_fd int fd = pool_take(pool);
        if (message_send(fd, request->type, &request->payload, &request->fds) == 0)
            return true;
    }
    return false;
}

static _Noreturn void spare_main(const struct launcher *launcher, const struct plan *model, uint64_t serial, int fd)
{
    struct sandbox sandbox;
    launcher_begin_init(launcher, serial, &(struct fd_list){{fd}, 1}, &sandbox);
    struct error err = {0};
    int r = native_prepare_spare(&sandbox, model, &err);
    struct message request = {0};
    if (message_receive(fd, &request) <= 0)
        _exit(EXIT_SUCCESS);
    close(fd);
    launcher_run_init(&sandbox, &request, r < 0 ? &err : NULL);
}

static bool pool_add(struct launcher *launcher, struct spare_pool *pool)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return false;
    if (pool->model.credentials.uid == 0)
        (void)private_files_get();
    uint64_t serial = ++launcher->children.last_serial;
    pid_t pid = namespaces_clone(&pool->model.credentials, NULL);
    if (pid == 0)
        spare_main(launcher, &pool->model, serial, pair[1]);
    close(pair[1]);
    if (pid < 0) {
        close(pair[0]);
        return false;
    }
    children_add(&launcher->children, pid, serial);
    pool->sockets[pool->count++] = pair[0];
    return true;
}

int64_t spares_tend(struct launcher *launcher, bool lull)
{
    int64_t now_ms = monotonic_ms();
    int64_t next_ms = NEVER;
    for (size_t i = 0; i < LIMIT_SPARE_CALLERS; i++) {
        struct spare_pool *pool = &launcher->spares.pools[i];
        if (pool->model.store && now_ms >= pool->used_ms + SPARE_IDLE_MS)
            pool_release(pool);
        if (!pool->model.store)
            continue;
        if (pool->refill_at_ms != NEVER && (lull || now_ms >= pool->refill_at_ms)) {
            bool wants_more = pool->count < SPARES_PER_CALLER && pool_add(launcher, pool);
            pool->refill_at_ms = wants_more && pool->count < SPARES_PER_CALLER ? now_ms : NEVER;
        }
        next_ms = MIN(next_ms, MIN(pool->refill_at_ms, pool->used_ms + SPARE_IDLE_MS));
    }
    return next_ms;
}

void spares_discard(struct spares *spares)
{
    for (size_t i = 0; i < LIMIT_SPARE_CALLERS; i++)
        pool_release(&spares->pools[i]);
}
