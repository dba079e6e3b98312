#include "daemon/worker/job.h"

#include <poll.h>

#include "protocol/base/io.h"
#include "protocol/wire/jobs.h"

#define PROGRESS_INTERVAL_MS 100

bool job_is_cancelled(const struct job *job)
{
    struct pollfd watch = {.fd = job->socket_fd, .events = POLLRDHUP};
    return poll(&watch, 1, 0) > 0;
}

void job_send_event(const struct job *job, struct json_object *event)
{
    cleanup_buffer struct buffer text = {0};
    json_write(&text, event);
    (void)message_send(job->socket_fd, JOB_EVENT, &text, NULL);
}

void job_report_progress(struct job *job, const char *phase, int64_t done, int64_t total)
{
    int64_t now = monotonic_ms();
    if (now - job->reported_ms < PROGRESS_INTERVAL_MS)
        return;
    job->reported_ms = now;

    cleanup_json struct json_object *event = json_new_object();
    json_set_string(event, "phase", phase);
    json_set_int(event, "done", done);
    json_set_int(event, "total", total);
    job_send_event(job, event);
}
