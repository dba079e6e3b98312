#include "daemon/launcher/blanks.h"

#include <string.h>

#include "backends/confine/native/native.h"
#include "daemon/launcher/launcher.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"

/* Building a blank would slow the run that has just begun, so it waits for that to end, but no longer than this. */
#define REFILL_DELAY_MS 10
#define BLANK_IDLE_MS 120000
#define EVICTION_IDLE_MS 1000

static int take_oldest(struct blanks *blanks)
{
    int fd = blanks->sockets[0];
    memmove(blanks->sockets, blanks->sockets + 1, --blanks->count * sizeof(int));
    return fd;
}

void blanks_discard(struct blanks *blanks)
{
    if (!blanks->model.store)
        return;
    while (blanks->count > 0)
        close(take_oldest(blanks));
    fd_close(&blanks->zygote_fd);
    fd_close(&blanks->running_fd);
    plan_free(&blanks->model);
    *blanks = (struct blanks){0};
}

/* False while the blanks are in use for other groups: replacing them for each run would only cost. */
static bool claim_for(struct blanks *blanks, const struct plan *plan)
{
    if (native_blank_fits(&blanks->model, plan))
        return true;
    if (blanks->model.store && monotonic_ms() < blanks->used_ms + EVICTION_IDLE_MS)
        return false;
    blanks_discard(blanks);
    *blanks = (struct blanks){.zygote_fd = -1, .running_fd = -1, .refill_at_ms = NEVER};
    blanks->model.credentials = credentials_copy(&plan->credentials);
    blanks->model.store = xstrdup(plan->store);
    return true;
}

static bool order_blank(struct blanks *blanks)
{
    cleanup_fd int own_fd = -1;
    cleanup_fd int blank_fd = -1;
    if (!blanks->zygote_ready || socket_pair_new(&own_fd, &blank_fd) < 0)
        return false;
    int r = message_send(blanks->zygote_fd, LAUNCH_RUN, NULL, &(struct fd_list){{blank_fd}, 1});
    if (r == -EPIPE || r == -ECONNRESET) {
        fd_close(&blanks->zygote_fd);
        blanks->zygote_ready = false;
    }
    if (r == 0)
        blanks->sockets[blanks->count++] = TAKE_FD(own_fd);
    return r == 0;
}

bool blanks_serve(struct blanks *blanks, const struct plan *plan, const struct message *request)
{
    if (!native_blank_fits(plan, plan) || test_hook("NO_BLANKS") || !claim_for(blanks, plan))
        return false;
    blanks->used_ms = monotonic_ms();
    blanks->refill_at_ms = MIN(blanks->refill_at_ms, blanks->used_ms + (plan->is_prebuilt ? 0 : REFILL_DELAY_MS));
    /* One that is made now is still quicker than starting from nothing. */
    for (size_t tries = 0; tries <= LIMIT_BLANKS && (blanks->count > 0 || order_blank(blanks)); tries++) {
        fd_close(&blanks->running_fd);
        blanks->running_fd = take_oldest(blanks);
        if (message_send(blanks->running_fd, request->type, &request->payload, &request->fds) == 0)
            return true;
    }
    return false;
}

int64_t blanks_watch(const struct blanks *blanks, int *ret_fd)
{
    *ret_fd = -1;
    if (!blanks->model.store)
        return NEVER;
    *ret_fd = blanks->zygote_ready ? blanks->running_fd : blanks->zygote_fd;
    return MIN(blanks->refill_at_ms, blanks->used_ms + BLANK_IDLE_MS);
}

/* Returns whether it is a good time to build. */
static bool take_news(struct blanks *blanks)
{
    if (blanks->zygote_ready) {
        fd_close(&blanks->running_fd);
        return true;
    }
    cleanup_message struct message message = {0};
    blanks->zygote_ready = message_receive(blanks->zygote_fd, &message) > 0;
    if (!blanks->zygote_ready)
        fd_close(&blanks->zygote_fd);
    return blanks->zygote_ready;
}

void blanks_tend(struct launcher *launcher, bool has_news)
{
    struct blanks *blanks = &launcher->blanks;
    int64_t now_ms = monotonic_ms();
    if (now_ms >= blanks->used_ms + BLANK_IDLE_MS)
        blanks_discard(blanks);
    bool is_due = blanks->model.store && ((has_news && take_news(blanks)) || now_ms >= blanks->refill_at_ms);
    if (!is_due)
        return;
    blanks->refill_at_ms = NEVER;
    if (blanks->zygote_fd < 0)
        blanks->zygote_fd = MAX(zygote_start(launcher, &blanks->model), -1);
    while (blanks->count < LIMIT_BLANKS && order_blank(blanks))
        continue;
}
