#include "daemon/worker/job.h"

#include <poll.h>

#include "protocol/base/io.h"

#define PROGRESS_INTERVAL_MS 100

void job_send_event(const struct job *job, enum job_message type, struct json_object *content)
{
    cleanup_buffer struct buffer text = {0};
    json_write(&text, content);
    (void)message_send(job->socket_fd, type, &text, NULL);
}

/* The server sends nothing on a job's socket, so it is readable only once it has been shut down. */
static bool is_cancelled(const struct job *job)
{
    return poll(&(struct pollfd){.fd = job->socket_fd, .events = POLLIN}, 1, 0) > 0;
}

bool job_report_progress(void *context, const char *phase, int64_t done, int64_t total)
{
    struct job *job = context;
    int64_t now = monotonic_ms();
    if (now - job->reported_ms >= PROGRESS_INTERVAL_MS) {
        job->reported_ms = now;
        cleanup_json struct json_object *event = json_new_object();
        json_set_string(event, "phase", phase);
        json_set_int(event, "done", done);
        json_set_int(event, "total", total);
        job_send_event(job, JOB_EVENT_PROGRESS, event);
    }
    return !is_cancelled(job);
}
