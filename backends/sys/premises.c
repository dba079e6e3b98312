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

#define OPEN_DIRECTORIES 8
#define REMEMBERED_WAYS 64

/* Tells a directory with these entries from any other. Zeros where that cannot be told. */
struct version {
    int64_t device;
    int64_t inode;
    struct timespec changed;
};

/* Most premises are about names in a few directories, which stay open for one round of looking. */
struct finder {
    int root_fd;
    struct directory {
        char *path;
        int fd; /* or a negative errno */
        struct version version;
    } directories[OPEN_DIRECTORIES];
    size_t opened;
};

static bool changed_lately(const struct stat *status)
{
    int64_t age_ms = realtime_ms() - (status->st_ctim.tv_sec * 1000 + status->st_ctim.tv_nsec / 1000000);
    return llabs(age_ms) <= (status->st_ctim.tv_nsec ? TIME_STEP_MS : COARSE_TIME_STEP_MS);
}

static void finder_close(struct finder *finder)
{
    fd_close(&finder->root_fd);
    for (size_t i = 0; i < MIN(finder->opened, OPEN_DIRECTORIES); i++) {
        free(finder->directories[i].path);
        fd_close(&finder->directories[i].fd);
    }
}

static struct finder finder_open(void)
{
    return (struct finder){.root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC)};
}

/* The one that holds `path`. Valid until the next call. */
static const struct directory *find_parent(struct finder *finder, const char *path)
{
    const char *slash = strrchr(path, '/');
    size_t length = slash ? (size_t)(slash - path) : 0;
    for (size_t i = 0; i < MIN(finder->opened, OPEN_DIRECTORIES); i++)
        if (strncmp(finder->directories[i].path, path, length) == 0 && !finder->directories[i].path[length])
            return &finder->directories[i];

    struct directory *slot = &finder->directories[finder->opened % OPEN_DIRECTORIES];
    if (finder->opened++ >= OPEN_DIRECTORIES) {
        free(slot->path);
        fd_close(&slot->fd);
    }
    *slot = (struct directory){xmemdup(path, length)};
    slot->fd = open_beneath(finder->root_fd, slot->path + strspn(slot->path, "/"), O_PATH | O_DIRECTORY, 0);
    struct stat status;
    if (slot->fd >= 0 && fstat(slot->fd, &status) == 0 && !changed_lately(&status))
        slot->version = (struct version){(int64_t)status.st_dev, (int64_t)status.st_ino, status.st_ctim};
    return slot;
}

static int examine(struct finder *finder, const char *path, struct stat *ret, struct buffer *out)
{
    const struct directory *parent = find_parent(finder, path);
    int r = parent->fd;
    if (r >= 0)
        r = fstatat(r, path + strlen(parent->path) + 1, ret, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0 ? -errno : 0;
    bool meets_link = r == 0 ? S_ISLNK(ret->st_mode) : r == -ELOOP || r == -EXDEV;
    if (!meets_link)
        return r;
    cleanup_free char *resolved = realpath(path, NULL);
    r = !resolved || stat(resolved, ret) < 0 ? -errno : 0;
    record_put_string(out, resolved);
    return r;
}

/* Returns whether every later change would give another description. */
static bool describe(struct finder *finder, enum premise kind, const char *path, struct buffer *out)
{
    if (kind == PREMISE_NAMES) {
        cleanup_strv struct strv names = {0};
        record_put_int(out, directory_names(AT_FDCWD, path, &names));
        record_put_strv(out, &names);
        return true;
    }

    struct stat status = {0};
    int r = examine(finder, path, &status, out);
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

static void note(struct premises *premises, struct finder *finder, enum premise kind, const char *path)
{
    cleanup_buffer struct buffer description = {0};
    premises->spoilt |= !describe(finder, kind, path, &description);
    record_put_int(&premises->encoded, kind);
    record_put_string(&premises->encoded, path);
    /* Most names are missing, and still are while their directory has not changed. */
    struct record described = {.data = description.data, .size = description.size};
    bool is_missing =
        kind != PREMISE_NAMES && description.size == sizeof(int64_t) && record_get_int(&described) == -ENOENT;
    const struct version *version = &find_parent(finder, path)->version;
    record_put_bytes(&premises->encoded, version, is_missing && version->inode != 0 ? sizeof(*version) : 0);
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

/* Paths come in about their order, so the latest are enough to look at. */
static bool is_noted(const struct strv *ways, const char *path)
{
    for (size_t i = ways->count - MIN(ways->count, REMEMBERED_WAYS); i < ways->count; i++)
        if (string_equal(ways->items[i], path))
            return true;
    return false;
}

static void note_way(struct premises *premises, struct finder *finder, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        cleanup_free char *parent = xmemdup(path, (size_t)(slash - path));
        if (!is_overlaid(premises, parent) || is_noted(&premises->ways, parent))
            continue;
        note(premises, finder, PREMISE_PLACE, parent);
        strv_take(&premises->ways, TAKE_PTR(parent));
    }
}

void premises_add(struct premises *premises, enum premise kind, const char *path)
{
    if (!premises->wanted || premises->spoilt)
        return;
    CLEANUP(finder_close) struct finder finder = finder_open();
    premises->spoilt = finder.root_fd < 0;
    note_way(premises, &finder, path);
    note(premises, &finder, kind, path);
}

void premises_expire(struct premises *premises, int64_t deadline_ms)
{
    record_put_int(&premises->encoded, PREMISE_TIME);
    record_put_int(&premises->encoded, deadline_ms);
}

void premises_free(struct premises *premises)
{
    strv_free(&premises->overlaid);
    strv_free(&premises->ways);
    buffer_free(&premises->encoded);
}

void premises_add_beneath(struct premises *premises, enum premise kind, const char *directory, const char *relative)
{
    cleanup_free char *path = premises->wanted ? xasprintf("%s/%s", directory, relative) : NULL;
    premises_add(premises, kind, path);
}

bool premises_hold(const char *encoded, size_t size)
{
    CLEANUP(finder_close) struct finder finder = finder_open();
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
        size_t version_size = 0;
        const char *version = record_get_bytes(&record, &version_size);
        size_t then_size = 0;
        const char *then = record_get_bytes(&record, &then_size);
        if (record.failed || !path || path[0] != '/' || finder.root_fd < 0)
            return false;
        if (version_size == sizeof(struct version) &&
            memcmp(version, &find_parent(&finder, path)->version, version_size) == 0)
            continue;
        buffer_truncate(&now, 0);
        (void)describe(&finder, kind, path, &now);
        if (now.size != then_size || memcmp(now.data, then, then_size) != 0)
            return false;
    } while (record.size > 0);
    return true;
}
