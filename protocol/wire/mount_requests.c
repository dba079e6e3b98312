#include "protocol/wire/mount_requests.h"

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/wire/message.h"
#include <fcntl.h>
#include <sys/socket.h>

#define PATIENCE_SECONDS 60

struct resident *census_add(struct census *census)
{
    census->residents = array_reserve(census->residents, &census->capacity, census->count + 1, sizeof(struct resident));
    census->residents[census->count] = (struct resident){0};
    return &census->residents[census->count++];
}

static int compare_with_pid(const void *pid, const void *resident)
{
    int64_t a = *(const int64_t *)pid;
    int64_t b = ((const struct resident *)resident)->pid;
    return (a > b) - (a < b);
}

const struct resident *census_find(const struct census *census, int64_t pid)
{
    return census->count ? bsearch(&pid, census->residents, census->count, sizeof(struct resident), compare_with_pid)
                         : NULL;
}

const struct resident *census_find_holder(const struct census *census, const char *path, const struct resident *last)
{
    for (const struct resident *one = last ? last + 1 : census->residents; one < census->residents + census->count;
         one++)
        STRV_EACH (held, &one->held)
            if (path_is_within(held, path))
                return one;
    return NULL;
}

bool census_has_mount_within(const struct census *census, const char *path)
{
    STRV_EACH (point, &census->mount_points)
        if (path_is_within(point, path))
            return true;
    return false;
}

void census_encode(const struct census *census, struct buffer *out)
{
    record_put_int(out, (int64_t)census->count);
    for (const struct resident *one = census->residents; one < census->residents + census->count; one++) {
        const int64_t numbers[] = {one->pid,        one->started,   one->command_began,
                                   one->disk_bytes, one->any_bytes, one->child_faults};
        for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
            record_put_int(out, numbers[i]);
        record_put_string(out, one->name);
        record_put_strv(out, &one->held);
    }
    record_put_int(out, census->is_partial);
    record_put_strv(out, &census->mount_points);
    record_put_bytes(out, buffer_string(&census->watches), census->watches.size);
}

static int census_decode(struct record *record, struct census *out)
{
    for (int64_t left = record_get_range(record, 0, LIMIT_CENSUS_PROCESSES); left > 0; left--) {
        struct resident *one = census_add(out);
        int64_t *const numbers[] = {&one->pid,        &one->started,   &one->command_began,
                                    &one->disk_bytes, &one->any_bytes, &one->child_faults};
        for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
            *numbers[i] = record_get_int(record);
        one->name = record_get_string(record);
        record_get_strv(record, &one->held);
        record->failed |= !one->name;
    }
    out->is_partial = record_get_range(record, 0, 1);
    record_get_strv(record, &out->mount_points);
    size_t size = 0;
    const char *watches = record_get_bytes(record, &size);
    buffer_append(&out->watches, watches, size - size % sizeof(struct census_watch));
    return record_end(record);
}

void census_free(struct census *census)
{
    for (size_t i = 0; i < census->count; i++) {
        free(census->residents[i].name);
        strv_free(&census->residents[i].held);
    }
    free(census->residents);
    strv_free(&census->mount_points);
    buffer_free(&census->watches);
    *census = (struct census){0};
}

static int ask(int helper_fd, enum mount_request request, const struct buffer *payload, struct message *ret)
{
    int r = message_send(helper_fd, request, payload, NULL);
    if (r == 0)
        r = message_receive(helper_fd, ret);
    if (r <= 0) {
        /* A late answer would be taken for the next one. */
        (void)shutdown(helper_fd, SHUT_RDWR);
        return r < 0 ? r : -EPIPE;
    }
    struct record record = message_record(ret);
    return ret->type == request ? 0 : error_negative((int)record_get_range(&record, -4095, -1));
}

int mount_helper_open_trees(int helper_fd, const struct strv *paths, struct fd_list *out)
{
    cleanup_buffer struct buffer payload = {0};
    cleanup_message struct message answer = {0};
    record_put_strv(&payload, paths);
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    if (fcntl(helper_fd, F_SETFL, 0) < 0 ||
        setsockopt(helper_fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0)
        return -errno;
    int r = ask(helper_fd, MOUNT_OPEN_TREES, &payload, &answer);
    if (r < 0 || answer.fds.count != paths->count)
        return r < 0 ? r : -EBADMSG;
    *out = answer.fds;
    answer.fds.count = 0;
    return 0;
}

int mount_helper_forget_names(int helper_fd)
{
    cleanup_message struct message answer = {0};
    return ask(helper_fd, MOUNT_FORGET_NAMES, NULL, &answer);
}

int mount_helper_take_census(int helper_fd, bool with_details, struct census *out)
{
    cleanup_buffer struct buffer payload = {0};
    cleanup_message struct message answer = {0};
    record_put_int(&payload, with_details);
    int r = ask(helper_fd, MOUNT_TAKE_CENSUS, &payload, &answer);
    struct record record = message_record(&answer);
    return r < 0 ? r : census_decode(&record, out);
}
