#include "daemon/server/service/standing.h"

#include <assert.h>
#include <string.h>
#include <sys/socket.h>
#include <uv.h>

#include "daemon/server/service/user.h"
#include "protocol/base/io.h"

/* Changes that are not urgent are reported no more often than this. */
#define REPORT_INTERVAL_MS 20
#define URGENT_BYTES offsetof(struct server_report, wants_latencies)

struct standing standing;

static struct {
    uv_prepare_t before_sleep;
    uv_timer_t timer;
    void (*describe_use)(struct server_report *report);
    struct server_report sent;
    int64_t sent_ms;
    int64_t latency_askers;
    struct buffer latencies;
    struct condition answered;
} reporter = {.sent.phase = UINT64_MAX};

static struct server_report describe_server(void)
{
    struct server_report report = service.report;
    report.phase = service.stopping      ? SERVER_STOPPING
                   : service.failure     ? SERVER_BROKEN
                   : user.recoveries > 0 ? SERVER_RECOVERING
                                         : SERVER_READY;
    report.wants_latencies = reporter.latency_askers > 0;
    report.tallies[TALLY_QUEUED_RUNS] = user.queue.count;
    report.tallies[TALLY_CONNECTIONS] = user.connections.count;
    report.tallies[TALLY_WORKSPACES] = user.workspaces.count;
    reporter.describe_use(&report);
    return report;
}

static int64_t report_due_ms(const struct server_report *report)
{
    if (memcmp(report, &reporter.sent, sizeof(*report)) != 0)
        return reporter.sent_ms + REPORT_INTERVAL_MS;
    return service.stopping || report->places_asked != report->places_returned ? reporter.sent_ms + HEARTBEAT_MS
                                                                               : NEVER;
}

static void wake_loop(uv_timer_t *timer)
{
    (void)timer;
}

static void report_if_due(uv_prepare_t *handle)
{
    (void)handle;
    struct server_report report = describe_server();
    bool is_urgent = memcmp(&report, &reporter.sent, URGENT_BYTES) != 0;
    int64_t now = monotonic_ms();
    if (is_urgent || now >= report_due_ms(&report)) {
        if (!is_urgent || report.wants_latencies || report.phase != reporter.sent.phase)
            report.tallies[TALLY_DATABASE_BYTES] = service.report.tallies[TALLY_DATABASE_BYTES] =
                (uint64_t)db_size_bytes();
        if (send(GATE_SOCKET_FD, &report, sizeof(report), MSG_NOSIGNAL) == sizeof(report))
            reporter.sent = report;
        reporter.sent_ms = now;
    }
    int64_t due_ms = report_due_ms(&report);
    if (due_ms != NEVER)
        uv_timer_start(&reporter.timer, wake_loop, (uint64_t)MAX(due_ms - now, 1), 0);
}

void standing_begin(void (*describe_use)(struct server_report *report))
{
    reporter.describe_use = describe_use;
    uv_timer_init(uv_default_loop(), &reporter.timer);
    uv_prepare_init(uv_default_loop(), &reporter.before_sleep);
    uv_prepare_start(&reporter.before_sleep, report_if_due);
}

void standing_end(void)
{
    uv_close((uv_handle_t *)&reporter.before_sleep, NULL);
    uv_close((uv_handle_t *)&reporter.timer, NULL);
}

void standing_take(const struct buffer *payload)
{
    assert(payload->size >= sizeof(standing));
    memcpy(&standing, payload->data, sizeof(standing));
    if (payload->size > sizeof(standing)) {
        buffer_truncate(&reporter.latencies, 0);
        buffer_append(&reporter.latencies, payload->data + sizeof(standing), payload->size - sizeof(standing));
    }
    condition_broadcast(&reporter.answered);
}

void standing_refresh(struct buffer *out_latencies)
{
    uint64_t question = ++service.report.question;
    reporter.latency_askers += out_latencies != NULL;
    while (standing.question < question)
        condition_wait(&reporter.answered, NEVER);
    reporter.latency_askers -= out_latencies != NULL;
    if (out_latencies)
        buffer_append(out_latencies, reporter.latencies.data, reporter.latencies.size);
}
