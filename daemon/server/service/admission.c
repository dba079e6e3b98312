#include "daemon/server/service/admission.h"

#include <inttypes.h>

#include "protocol/base/io.h"

struct ticket {
    struct link link;
    struct task *task;
    int64_t number;
    bool admitted;
};

static struct ticket *first_ticket(const struct user *user)
{
    return LINK_OWNER(user->queue.first, struct ticket, link);
}

static struct user *next_in_line(void)
{
    struct user *best = NULL;
    LIST_EACH (struct user, user, &users, link) {
        if (!user->queue.first || user->places >= service.config.quota.runs)
            continue;
        if (!best || user->places < best->places ||
            (user->places == best->places && first_ticket(user)->number < first_ticket(best)->number))
            best = user;
    }
    return best;
}

static void leave_queue(struct user *user, struct ticket *ticket)
{
    list_remove(&user->queue, &ticket->link);
    service.queued_runs--;
}

void admission_review(void)
{
    if (service.stopping) {
        LIST_EACH (struct user, user, &users, link)
            LIST_EACH (struct ticket, ticket, &user->queue, link)
                task_wake(ticket->task);
        return;
    }
    for (struct user *user; service.live_runs < service.config.total_runs && (user = next_in_line());) {
        struct ticket *ticket = first_ticket(user);
        leave_queue(user, ticket);
        user->places++;
        service.live_runs++;
        ticket->admitted = true;
        if (ticket->task != task_current())
            task_wake(ticket->task);
    }
}

int admission_enter(struct user *user, struct error *err)
{
    static int64_t tickets;
    struct ticket ticket = {.task = task_current(), .number = ++tickets};
    bool may_wait = (int64_t)user->queue.count < service.config.quota.queued_runs;
    list_append(&user->queue, &ticket.link);
    service.queued_runs++;
    admission_review();

    int64_t deadline = monotonic_ms() + service.config.quota.queue_wait_ms;
    while (!ticket.admitted && may_wait && !service.stopping && !task_is_interrupted() && task_park(deadline)) {
    }
    if (ticket.admitted)
        return 0;

    leave_queue(user, &ticket);
    if (service.stopping)
        return error_raise(err, ERROR_BUSY, "the daemon is stopping and starts no more runs");
    int r = error_raise(err, ERROR_BUSY,
                        "too many live runs: you have %" PRId64 " of %" PRId64 ", the daemon %" PRId64 " of %" PRId64
                        ", and %s",
                        user->places, service.config.quota.runs, service.live_runs, service.config.total_runs,
                        may_wait ? "none ended in time" : "your queue is full");
    error_hint(err, "try again later, or end a run ('sbxctl log', 'sbxctl kill RUN') or close a shell");
    return r;
}

void admission_leave(struct user *user)
{
    user->places--;
    service.live_runs--;
    service.last_used_ms = monotonic_ms();
    admission_review();
    condition_broadcast(&service.activity);
}
