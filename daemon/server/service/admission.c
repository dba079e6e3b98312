#include "daemon/server/service/admission.h"

#include <assert.h>
#include <inttypes.h>

#include "daemon/server/service/standing.h"
#include "protocol/base/io.h"

struct ticket {
    struct link link;
    struct task *task;
    bool admitted;
};

/* Of the places that the gate has granted, those that were given to a ticket or sent back. */
static uint64_t places_dealt;

void admission_review(void)
{
    struct list *queue = &user.queue;
    for (; places_dealt < standing.places_granted; places_dealt++) {
        struct ticket *ticket = service.stopping ? NULL : LINK_OWNER(queue->first, struct ticket, link);
        if (!ticket) {
            service.report.places_returned++;
            continue;
        }
        list_remove(queue, &ticket->link);
        service.live_runs++;
        ticket->admitted = true;
        task_wake(ticket->task);
    }
    if (service.stopping)
        LIST_EACH (struct ticket, ticket, queue, link)
            task_wake(ticket->task);
}

static bool is_within_queue_quota(const struct ticket *ticket)
{
    int64_t position = 0;
    for (const struct link *link = &ticket->link; link && position <= service.config.quota.queued_runs; position++)
        link = link->previous;
    return position <= service.config.quota.queued_runs;
}

int admission_enter(struct error *err)
{
    struct ticket ticket = {.task = task_current()};
    list_append(&user.queue, &ticket.link);
    /* A ticket that gave up has left its request for a place behind. */
    service.report.places_asked = MAX(service.report.places_asked, places_dealt + user.queue.count);
    standing_refresh(NULL);

    bool may_wait = !ticket.admitted && is_within_queue_quota(&ticket);
    int64_t deadline = monotonic_ms() + service.config.quota.queue_wait_ms;
    while (!ticket.admitted && may_wait && !service.stopping && !task_is_interrupted() && task_park(deadline)) {
    }
    if (ticket.admitted)
        return 0;

    list_remove(&user.queue, &ticket.link);
    if (service.stopping)
        return error_raise(err, ERROR_BUSY, "the daemon is stopping and starts no more runs");
    error_raise(err, ERROR_BUSY,
                "too many live runs: you have %" PRId64 " of %" PRId64 ", the daemon %" PRIu64 " of %" PRId64
                ", and %s",
                service.live_runs, service.config.quota.runs, standing.totals[TALLY_LIVE_RUNS],
                service.config.total_runs, may_wait ? "none ended in time" : "your queue is full");
    return error_hint(err, "try again later, or end a run ('sbxctl log', 'sbxctl kill RUN') or close a shell");
}

void admission_leave(void)
{
    assert(service.live_runs > 0);
    service.live_runs--;
    service.report.places_returned++;
    condition_broadcast(&service.activity);
}
