#include "protocol/wire/control.h"

#include <signal.h>

struct network_fds {
    int *all[5];
};

static struct network_fds network_fds_of(struct ready *ready)
{
    return (struct network_fds){
        {&ready->door_fd, &ready->agent_fd, &ready->proxy_fd, &ready->dial_fd, &ready->resolver_fd}};
}

static void put_optional_fd(struct buffer *payload, struct fd_list *fds, int fd)
{
    record_put_int(payload, fd >= 0);
    if (fd >= 0)
        fd_list_add(fds, fd);
}

int ready_send(int control_fd, const struct ready *ready)
{
    cleanup_buffer struct buffer payload = {0};
    struct fd_list fds = {0};
    pass_evidence(PASS_WRITE(&payload), (struct evidence *)&ready->evidence);
    record_put_strv(&payload, &ready->warnings);
    record_put_int(&payload, ready->home_is_overlay);
    record_put_int(&payload, ready->is_sealed);
    put_optional_fd(&payload, &fds, ready->terminal_fd);
    struct network_fds network = network_fds_of((struct ready *)ready);
    for (size_t i = 0; i < ARRAY_SIZE(network.all); i++)
        put_optional_fd(&payload, &fds, *network.all[i]);
    for (size_t i = 0; i < ready->session.count; i++)
        fd_list_add(&fds, ready->session.fds[i]);
    return message_send(control_fd, EVENT_READY, &payload, &fds);
}

static int take_optional_fd(struct record *record, struct fd_list *fds, size_t *next)
{
    if (!record_get_range(record, 0, 1))
        return -1;
    if (*next == fds->count) {
        record->failed = true;
        return -1;
    }
    size_t index = (*next)++;
    return TAKE_FD(fds->fds[index]);
}

int ready_decode(struct message *message, struct ready *out, struct error *err)
{
    *out = (struct ready){0};
    struct record record = message_record(message);
    pass_evidence(PASS_READ(&record), &out->evidence);
    record_get_strv(&record, &out->warnings);
    out->home_is_overlay = record_get_range(&record, 0, 1);
    out->is_sealed = record_get_range(&record, 0, 1);
    size_t next = 0;
    out->terminal_fd = take_optional_fd(&record, &message->fds, &next);
    struct network_fds network = network_fds_of(out);
    for (size_t i = 0; i < ARRAY_SIZE(network.all); i++)
        *network.all[i] = take_optional_fd(&record, &message->fds, &next);
    for (; next < message->fds.count; next++)
        fd_list_add(&out->session, TAKE_FD(message->fds.fds[next]));

    if (record_end(&record) < 0)
        return error_raise(err, ERROR_INTERNAL, "the sandbox sent malformed evidence");
    return 0;
}

void ready_close_network(struct ready *ready)
{
    struct network_fds network = network_fds_of(ready);
    for (size_t i = 0; i < ARRAY_SIZE(network.all); i++)
        fd_close(network.all[i]);
}

void ready_free(struct ready *ready)
{
    evidence_free(&ready->evidence);
    strv_free(&ready->warnings);
    fd_close(&ready->terminal_fd);
    fd_list_close(&ready->session);
    ready_close_network(ready);
}

void pass_outcome(struct pass pass, struct outcome *outcome)
{
    PASS_RANGE(pass, &outcome->exit_code, -1, UINT8_MAX);
    PASS_RANGE(pass, &outcome->signal, 0, NSIG - 1);
    PASS_RANGE(pass, &outcome->limit, 0, LIMIT_HIT_COUNT - 1);
    PASS_COUNT(pass, &outcome->cpu_ms);
    PASS_COUNT(pass, &outcome->max_rss_bytes);
    PASS_BOOL(pass, &outcome->ended_background);
}

void failure_send(int socket_fd, const struct error *err)
{
    cleanup_buffer struct buffer payload = {0};
    record_put_error(&payload, err);
    (void)message_send(socket_fd, EVENT_FAILED, &payload, NULL);
}
