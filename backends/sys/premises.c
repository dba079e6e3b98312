#include "backends/sys/premises.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/sys/beneath.h"
#include "backends/sys/listing.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/record.h"
#include "protocol/base/text.h"

/* A file's times move in steps. One that changed within the last step could change again and show the same time. */
#define TIME_STEP_MS 20
#define COARSE_TIME_STEP_MS 2000

static bool changed_lately(const struct stat *status)
{
    int64_t age_ms = realtime_ms() - (status->st_ctim.tv_sec * 1000 + status->st_ctim.tv_nsec / 1000000);
    return llabs(age_ms) <= (status->st_ctim.tv_nsec ? TIME_STEP_MS : COARSE_TIME_STEP_MS);
}

static int examine(int root_fd, const char *path, struct stat *ret, struct buffer *out)
{
    cleanup_fd int fd = open_beneath(root_fd, path + strspn(path, "/"), O_PATH, 0);
    if (fd >= 0)
        return fstat(fd, ret) < 0 ? -errno : 0;
    if (fd != -ELOOP && fd != -EXDEV)
        return fd;
    cleanup_free char *resolved = realpath(path, NULL);
    int r = !resolved || stat(resolved, ret) < 0 ? -errno : 0;
    record_put_string(out, resolved);
    return r;
}

/* Returns whether every later change would give another description. */
static bool describe(int root_fd, enum premise kind, const char *path, struct buffer *out)
{
    if (kind == PREMISE_NAMES) {
        cleanup_strv struct strv names = {0};
        record_put_int(out, directory_names(AT_FDCWD, path, &names));
        record_put_strv(out, &names);
        return true;
    }

    struct stat status = {0};
    int r = examine(root_fd, path, &status, out);
    record_put_int(out, r);
    if (r < 0)
        return true;
    bool with_state = kind == PREMISE_STATE || (kind == PREMISE_BOUND && !S_ISDIR(status.st_mode));
    record_put_int(out, status.st_mode);
    /* Init's user namespace knows no other uid. */
    record_put_int(out, status.st_uid == geteuid());
    if (with_state || S_ISDIR(status.st_mode)) {
        record_put_int(out, (int64_t)status.st_dev);
        record_put_int(out, (int64_t)status.st_ino);
    }
    if (with_state) {
        record_put_int(out, status.st_ctim.tv_sec);
        record_put_int(out, status.st_ctim.tv_nsec);
    }
    return !with_state || !changed_lately(&status);
}

static void note(struct premises *premises, int root_fd, enum premise kind, const char *path)
{
    cleanup_buffer struct buffer description = {0};
    premises->spoilt |= !describe(root_fd, kind, path, &description);
    record_put_int(&premises->encoded, kind);
    record_put_string(&premises->encoded, path);
    record_put_bytes(&premises->encoded, buffer_string(&description), description.size);
    premises->spoilt |= premises->encoded.size > LIMIT_PREMISES_BYTES;
}

static bool is_overlaid(const struct premises *premises, const char *path)
{
    STRV_EACH (top, &premises->overlaid)
        if (path_is_within(path, top) && !string_equal(path, top))
            return true;
    return false;
}

static void note_way(struct premises *premises, int root_fd, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        cleanup_free char *parent = xmemdup(path, (size_t)(slash - path));
        if (!is_overlaid(premises, parent) || (premises->last_way && path_is_within(premises->last_way, parent)))
            continue;
        note(premises, root_fd, PREMISE_PLACE, parent);
        free(premises->last_way);
        premises->last_way = TAKE_PTR(parent);
    }
}

void premises_add(struct premises *premises, enum premise kind, const char *path)
{
    if (!premises->wanted || premises->spoilt)
        return;
    cleanup_fd int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    premises->spoilt = root_fd < 0;
    note_way(premises, root_fd, path);
    note(premises, root_fd, kind, path);
}

void premises_expire(struct premises *premises, int64_t deadline_ms)
{
    record_put_int(&premises->encoded, PREMISE_TIME);
    record_put_int(&premises->encoded, deadline_ms);
}

void premises_free(struct premises *premises)
{
    strv_free(&premises->overlaid);
    free(TAKE_PTR(premises->last_way));
    buffer_free(&premises->encoded);
}

void premises_add_beneath(struct premises *premises, enum premise kind, const char *directory, const char *relative)
{
    cleanup_free char *path = premises->wanted ? xasprintf("%s/%s", directory, relative) : NULL;
    premises_add(premises, kind, path);
}

bool premises_hold(const char *encoded, size_t size)
{
    cleanup_fd int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    cleanup_buffer struct buffer now = {0};
    struct record record = {.data = encoded, .size = size};
    do {
        enum premise kind = (enum premise)record_get_range(&record, PREMISE_PLACE, PREMISE_TIME);
        if (kind == PREMISE_TIME) {
            if (monotonic_ms() >= record_get_int(&record))
                return false;
            continue;
        }
        cleanup_free char *path = record_get_string(&record);
        size_t then_size = 0;
        const char *then = record_get_bytes(&record, &then_size);
        if (record.failed || !path || root_fd < 0)
            return false;
        buffer_truncate(&now, 0);
        (void)describe(root_fd, kind, path, &now);
        if (now.size != then_size || memcmp(now.data, then, then_size) != 0)
            return false;
    } while (record.size > 0);
    return true;
}
