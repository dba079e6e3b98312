#include "protocol/wire/mount_requests.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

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

static void pass_resident(struct pass pass, void *item)
{
    struct resident *resident = item;
    PASS_INT(pass, &resident->pid);
    PASS_INT(pass, &resident->started);
    PASS_INT(pass, &resident->command_began);
    PASS_INT(pass, &resident->disk_bytes);
    PASS_INT(pass, &resident->any_bytes);
    PASS_INT(pass, &resident->child_faults);
    pass_string(pass, &resident->name);
    pass_strv(pass, &resident->held);
    if (pass.in && !resident->name)
        pass.in->failed = true;
}

void pass_census(struct pass pass, struct census *census)
{
    PASS_ARRAY(pass, &census->residents, &census->count, LIMIT_CENSUS_PROCESSES, pass_resident);
    PASS_BOOL(pass, &census->is_partial);
    pass_strv(pass, &census->mount_points);
    pass_bytes(pass, &census->watches);
    if (pass.in && census->watches.size % sizeof(struct census_watch) != 0)
        pass.in->failed = true;
}

void census_free(struct census *census)
{
    pass_census(PASS_FREE, census);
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
    if (r < 0)
        return r;
    struct record record = message_record(&answer);
    pass_census(PASS_READ(&record), out);
    return record_end(&record);
}
