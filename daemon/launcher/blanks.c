#include "daemon/launcher/blanks.h"

#include <string.h>
#include <sys/socket.h>

#include "backends/confine/native/native.h"
#include "daemon/launcher/zygote.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"

/* Building a blank would slow the run that has just begun, so it waits for that to end, but no longer than this. */
#define REFILL_DELAY_MS 10
#define BLANK_IDLE_MS 120000
#define EVICTION_IDLE_MS 1000
#define NEVER INT64_MAX

static int pool_take(struct blank_pool *pool)
{
    int fd = pool->sockets[0];
    memmove(pool->sockets, pool->sockets + 1, --pool->count * sizeof(int));
    return fd;
}

static void pool_release(struct blank_pool *pool)
{
    if (!pool->model.store)
        return;
    while (pool->count > 0)
        close(pool_take(pool));
    fd_close(&pool->zygote_fd);
    fd_close(&pool->running_fd);
    plan_free(&pool->model);
    *pool = (struct blank_pool){0};
}

/* NULL when every pool is another caller's, and in use: evicting one for each run would only cost. */
static struct blank_pool *pool_for(struct blanks *blanks, const struct plan *plan)
{
    struct blank_pool *oldest = blanks->pools;
    for (struct blank_pool *pool = blanks->pools; pool < blanks->pools + LIMIT_BLANK_CALLERS; pool++) {
        if (native_blank_fits(&pool->model, plan))
            return pool;
        if (pool->used_ms < oldest->used_ms)
            oldest = pool;
    }
    if (oldest->model.store && monotonic_ms() < oldest->used_ms + EVICTION_IDLE_MS)
        return NULL;
    pool_release(oldest);
    *oldest = (struct blank_pool){.zygote_fd = -1, .running_fd = -1, .refill_at_ms = NEVER};
    oldest->model.credentials = credentials_copy(&plan->credentials);
    oldest->model.store = xstrdup(plan->store);
    return oldest;
}

static bool pool_add(struct blank_pool *pool)
{
    int pair[2];
    if (!pool->zygote_ready || socket_pair_new(&pair[0], &pair[1]) < 0)
        return false;
    cleanup_fd int own_fd = pair[0];
    cleanup_fd int blank_fd = pair[1];
    int r = message_send(pool->zygote_fd, LAUNCH_RUN, NULL, &(struct fd_list){{blank_fd}, 1});
    if (r == -EPIPE || r == -ECONNRESET) {
        fd_close(&pool->zygote_fd);
        pool->zygote_ready = false;
    }
    if (r == 0)
        pool->sockets[pool->count++] = TAKE_FD(own_fd);
    return r == 0;
}

bool blanks_serve(struct blanks *blanks, const struct plan *plan, const struct message *request)
{
    struct blank_pool *pool = native_blank_fits(plan, plan) && !test_hook("NO_BLANKS") ? pool_for(blanks, plan) : NULL;
    if (!pool)
        return false;
    pool->used_ms = monotonic_ms();
    pool->refill_at_ms = MIN(pool->refill_at_ms, pool->used_ms + (plan->is_prebuilt ? 0 : REFILL_DELAY_MS));
    /* One that is made now is still quicker than starting from nothing. */
    for (size_t tries = 0; tries <= BLANKS_PER_CALLER && (pool->count > 0 || pool_add(pool)); tries++) {
        fd_close(&pool->running_fd);
        pool->running_fd = pool_take(pool);
        if (message_send(pool->running_fd, request->type, &request->payload, &request->fds) == 0)
            return true;
    }
    return false;
}

int64_t blanks_watch(const struct blanks *blanks, struct pollfd *fds)
{
    int64_t due_ms = NEVER;
    for (size_t i = 0; i < LIMIT_BLANK_CALLERS; i++) {
        const struct blank_pool *pool = &blanks->pools[i];
        fds[i] = (struct pollfd){.fd = -1, .events = POLLIN};
        if (!pool->model.store)
            continue;
        fds[i].fd = pool->zygote_ready ? pool->running_fd : pool->zygote_fd;
        due_ms = MIN(due_ms, MIN(pool->refill_at_ms, pool->used_ms + BLANK_IDLE_MS));
    }
    return due_ms;
}

/* Returns whether it is a good time to build. */
static bool pool_take_news(struct blank_pool *pool)
{
    if (pool->zygote_ready) {
        fd_close(&pool->running_fd);
        return true;
    }
    cleanup_message struct message message = {0};
    pool->zygote_ready = message_receive(pool->zygote_fd, &message) > 0;
    if (!pool->zygote_ready)
        fd_close(&pool->zygote_fd);
    return pool->zygote_ready;
}

static void pool_refill(struct launcher *launcher, struct blank_pool *pool)
{
    pool->refill_at_ms = NEVER;
    if (pool->zygote_fd < 0) {
        int fd = zygote_start(launcher, &pool->model);
        pool->zygote_fd = MAX(fd, -1);
    }
    while (pool->count < BLANKS_PER_CALLER && pool_add(pool))
        continue;
}

void blanks_tend(struct launcher *launcher, const struct pollfd *fds)
{
    int64_t now_ms = monotonic_ms();
    for (size_t i = 0; i < LIMIT_BLANK_CALLERS; i++) {
        struct blank_pool *pool = &launcher->blanks.pools[i];
        if (now_ms >= pool->used_ms + BLANK_IDLE_MS)
            pool_release(pool);
        if (pool->model.store && ((fds[i].revents && pool_take_news(pool)) || now_ms >= pool->refill_at_ms))
            pool_refill(launcher, pool);
    }
}

void blanks_discard(struct blanks *blanks)
{
    for (size_t i = 0; i < LIMIT_BLANK_CALLERS; i++)
        pool_release(&blanks->pools[i]);
}
