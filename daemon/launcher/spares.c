#include "daemon/launcher/spares.h"

#include <string.h>
#include <sys/socket.h>

#include "backends/confine/native/native.h"
#include "daemon/launcher/breeder.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"

/* Building a spare would slow the run that has just begun, so it waits for that to end, but no longer than this. */
#define REFILL_DELAY_MS 10
#define SPARE_IDLE_MS 120000
#define EVICTION_IDLE_MS 1000
#define NEVER INT64_MAX

static int pool_take(struct spare_pool *pool)
{
    int fd = pool->sockets[0];
    memmove(pool->sockets, pool->sockets + 1, --pool->count * sizeof(int));
    return fd;
}

static void pool_release(struct spare_pool *pool)
{
    if (!pool->model.store)
        return;
    while (pool->count > 0)
        close(pool_take(pool));
    fd_close(&pool->breeder_fd);
    fd_close(&pool->running_fd);
    plan_free(&pool->model);
    *pool = (struct spare_pool){0};
}

/* NULL when every pool is another caller's, and in use: evicting one for each run would only cost. */
static struct spare_pool *pool_for(struct spares *spares, const struct plan *plan)
{
    struct spare_pool *oldest = spares->pools;
    for (struct spare_pool *pool = spares->pools; pool < spares->pools + LIMIT_SPARE_CALLERS; pool++) {
        if (native_spare_fits(&pool->model, plan))
            return pool;
        if (pool->used_ms < oldest->used_ms)
            oldest = pool;
    }
    if (oldest->model.store && monotonic_ms() < oldest->used_ms + EVICTION_IDLE_MS)
        return NULL;
    pool_release(oldest);
    *oldest = (struct spare_pool){.breeder_fd = -1, .running_fd = -1, .refill_at_ms = NEVER};
    oldest->model.credentials = credentials_copy(&plan->credentials);
    oldest->model.store = xstrdup(plan->store);
    return oldest;
}

static bool pool_add(struct spare_pool *pool)
{
    int pair[2];
    if (!pool->breeder_ready || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return false;
    cleanup_fd int own_fd = pair[0];
    cleanup_fd int spare_fd = pair[1];
    int r = message_send(pool->breeder_fd, LAUNCH_RUN, NULL, &(struct fd_list){{spare_fd}, 1});
    if (r == -EPIPE || r == -ECONNRESET) {
        fd_close(&pool->breeder_fd);
        pool->breeder_ready = false;
    }
    if (r == 0)
        pool->sockets[pool->count++] = TAKE_FD(own_fd);
    return r == 0;
}

bool spares_serve(struct spares *spares, const struct plan *plan, const struct message *request)
{
    struct spare_pool *pool = native_spare_fits(plan, plan) && !test_hook("NO_SPARES") ? pool_for(spares, plan) : NULL;
    if (!pool)
        return false;
    pool->used_ms = monotonic_ms();
    pool->refill_at_ms = MIN(pool->refill_at_ms, pool->used_ms + (plan->is_standby ? 0 : REFILL_DELAY_MS));
    /* One that is made now is still quicker than starting from nothing. */
    for (size_t tries = 0; tries <= SPARES_PER_CALLER && (pool->count > 0 || pool_add(pool)); tries++) {
        fd_close(&pool->running_fd);
        pool->running_fd = pool_take(pool);
        if (message_send(pool->running_fd, request->type, &request->payload, &request->fds) == 0)
            return true;
    }
    return false;
}

int64_t spares_watch(const struct spares *spares, struct pollfd *fds)
{
    int64_t due_ms = NEVER;
    for (size_t i = 0; i < LIMIT_SPARE_CALLERS; i++) {
        const struct spare_pool *pool = &spares->pools[i];
        fds[i] = (struct pollfd){.fd = -1, .events = POLLIN};
        if (!pool->model.store)
            continue;
        fds[i].fd = pool->breeder_ready ? pool->running_fd : pool->breeder_fd;
        due_ms = MIN(due_ms, MIN(pool->refill_at_ms, pool->used_ms + SPARE_IDLE_MS));
    }
    return due_ms;
}

/* Returns whether it is a good time to build. */
static bool pool_take_news(struct spare_pool *pool)
{
    if (pool->breeder_ready) {
        fd_close(&pool->running_fd);
        return true;
    }
    cleanup_message struct message message = {0};
    pool->breeder_ready = message_receive(pool->breeder_fd, &message) > 0;
    if (!pool->breeder_ready)
        fd_close(&pool->breeder_fd);
    return pool->breeder_ready;
}

static void pool_refill(struct launcher *launcher, struct spare_pool *pool)
{
    pool->refill_at_ms = NEVER;
    if (pool->breeder_fd < 0) {
        int fd = breeder_start(launcher, &pool->model);
        pool->breeder_fd = MAX(fd, -1);
    }
    while (pool->count < SPARES_PER_CALLER && pool_add(pool))
        continue;
}

void spares_tend(struct launcher *launcher, const struct pollfd *fds)
{
    int64_t now_ms = monotonic_ms();
    for (size_t i = 0; i < LIMIT_SPARE_CALLERS; i++) {
        struct spare_pool *pool = &launcher->spares.pools[i];
        if (now_ms >= pool->used_ms + SPARE_IDLE_MS)
            pool_release(pool);
        if (pool->model.store && ((fds[i].revents && pool_take_news(pool)) || now_ms >= pool->refill_at_ms))
            pool_refill(launcher, pool);
    }
}

void spares_discard(struct spares *spares)
{
    for (size_t i = 0; i < LIMIT_SPARE_CALLERS; i++)
        pool_release(&spares->pools[i]);
}
