#include "daemon/gate/places.h"

#include "protocol/base/cleanup.h"

/* More than any tally can reach, and little enough that their sums cannot overflow. */
#define LARGEST_TALLY (UINT64_C(1) << 44)

static uint64_t totals_of_ended[TALLY_COUNT];
static uint64_t latencies[LATENCY_SAMPLES];
static size_t latency_count;
static uint64_t grants;

uint64_t places_held(const struct tenant *tenant)
{
    return tenant->places_granted - tenant->report.places_returned;
}

bool places_take_report(struct tenant *tenant, const struct server_report *report)
{
    if (report->places_returned < tenant->report.places_returned || report->places_returned > tenant->places_granted ||
        report->places_asked < tenant->places_granted)
        return false;
    if (report->tallies[TALLY_RUNS] != tenant->report.tallies[TALLY_RUNS])
        latencies[latency_count++ % LATENCY_SAMPLES] = MIN(report->latency_us, LARGEST_TALLY);
    tenant->is_owed_standing |= report->question != tenant->report.question;
    return true;
}

void places_forget(struct tenant *tenant)
{
    const struct server_report last = tenant->report;
    totals_of_ended[TALLY_RUNS] += MIN(last.tallies[TALLY_RUNS], LARGEST_TALLY);
    totals_of_ended[TALLY_FAILURES] += MIN(last.tallies[TALLY_FAILURES], LARGEST_TALLY);
    tenant->report = (struct server_report){
        .tallies[TALLY_WORKSPACES] = last.tallies[TALLY_WORKSPACES],
        .tallies[TALLY_DATABASE_BYTES] = last.tallies[TALLY_DATABASE_BYTES],
    };
    tenant->places_granted = 0;
}

static struct tenant *next_in_line(void)
{
    struct tenant *best = NULL;
    uint64_t held_by_all = 0;
    TENANT_EACH (tenant) {
        uint64_t held = places_held(tenant);
        held_by_all += held;
        if (tenant->state != TENANT_SERVING || tenant->report.places_asked == tenant->places_granted ||
            held >= (uint64_t)gate.limits.user_runs)
            continue;
        if (!best || held < places_held(best) || (held == places_held(best) && tenant->last_grant < best->last_grant))
            best = tenant;
    }
    return held_by_all < (uint64_t)gate.limits.total_runs ? best : NULL;
}

static void send_standing(struct tenant *tenant)
{
    struct standing standing = {.question = tenant->report.question, .places_granted = tenant->places_granted};
    for (size_t i = 0; i < TALLY_COUNT; i++) {
        standing.totals[i] = totals_of_ended[i];
        TENANT_EACH (other)
            standing.totals[i] +=
                i == TALLY_LIVE_RUNS ? places_held(other) : MIN(other->report.tallies[i], LARGEST_TALLY);
    }
    cleanup_buffer struct buffer payload = {0};
    buffer_append(&payload, &standing, sizeof(standing));
    if (tenant->report.wants_latencies)
        buffer_append(&payload, latencies, MIN(latency_count, LATENCY_SAMPLES) * sizeof(latencies[0]));
    tenant_send(tenant, GATE_STANDING, &payload, -1);
    tenant->is_owed_standing = false;
}

void places_grant(void)
{
    for (struct tenant *tenant; (tenant = next_in_line());) {
        tenant->places_granted++;
        tenant->last_grant = ++grants;
        tenant->is_owed_standing = true;
    }
    TENANT_EACH (tenant)
        if (tenant->is_owed_standing)
            send_standing(tenant);
}
