/* A repository's files are as hostile as the rest of a source. Each is opened without blocking and must be a regular
 * file. Runs as the caller. */

#include "backends/git/tracking.h"

#include <fcntl.h>
#include <limits.h>

#include "backends/git/objects.h"
#include "backends/git/paths.h"
#include "backends/sys/fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define OPEN_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* The git directory of the work tree at the absolute `top`: its ".git", or where that file points. NULL for none. */
static char *find_git_directory(struct git_tracking *tracking, const char *top)
{
    cleanup_free char *path = xasprintf("%s/.git", top);
    struct stat status;
    if (stat(path, &status) < 0)
        return NULL;
    if (S_ISDIR(status.st_mode))
        return TAKE_PTR(path);

    cleanup_buffer struct buffer link = {0};
    cleanup_fd int fd = S_ISREG(status.st_mode) ? open(path, OPEN_FLAGS) : -1;
    if (lease_list_add(tracking->leases, fd, &status) < 0 || read_all(fd, PATH_MAX, &link) < 0 ||
        !string_starts_with(buffer_string(&link), GIT_LINK_PREFIX))
        return NULL;
    char *target = link.data + strlen(GIT_LINK_PREFIX);
    target[strcspn(target, "\r\n")] = '\0';
    return target[0] == '/' ? xstrdup(target) : xasprintf("%s/%s", top, target);
}

char *git_tracking_find_repository(struct git_tracking *tracking)
{
    cleanup_free char *top = xasprintf("%s/%s", tracking->source, tracking->directory);
    char *found = find_git_directory(tracking, top);
    if (found || tracking->directory[0])
        return found;

    top[strlen(tracking->source)] = '\0';
    for (char *slash; (slash = strrchr(top, '/')) && slash > top;) {
        *slash = '\0';
        found = find_git_directory(tracking, top);
        if (found) {
            tracking->prefix = xasprintf("%s/", tracking->source + strlen(top) + 1);
            return found;
        }
    }
    return NULL;
}

static bool read_entries(const char *directory, int fd, struct index_file *out)
{
    cleanup_fd int directory_fd = open(directory, O_HANDLE | O_DIRECTORY | O_CLOEXEC);
    const struct plain_git_files beside = plain_git_files(directory_fd, "");
    cleanup_buffer struct buffer bytes = {0};
    return read_all(fd, LIMIT_GIT_INDEX_BYTES, &bytes) == 0 && index_parse(&bytes, 0, &beside.files, out) == 0;
}

static void tracking_load(struct git_tracking *tracking)
{
    tracking->loaded = true;
    cleanup_free char *directory = git_tracking_find_repository(tracking);
    if (!directory)
        return;

    struct stat status;
    cleanup_free char *path = xasprintf("%s/index", directory);
    if (stat(path, &status) < 0) {
        /* Nothing is tracked yet. The first index will show in the directory. */
        cleanup_fd int directory_fd = open(directory, OPEN_FLAGS | O_DIRECTORY);
        (void)lease_list_add(tracking->leases, directory_fd, &status);
        if (stat(path, &status) < 0)
            return;
    }
    cleanup_fd int fd = S_ISREG(status.st_mode) ? open(path, OPEN_FLAGS) : -1;
    tracking->unreadable = lease_list_add(tracking->leases, fd, &status) < 0 || !S_ISREG(status.st_mode) ||
                           !read_entries(directory, fd, &tracking->index);
    tracking->index_path = realpath(path, NULL);
    tracking->stamp = status_stamp(&status);
}

const struct index_entry *git_tracking_find(struct git_tracking *tracking, const char *path)
{
    if (!tracking->loaded)
        tracking_load(tracking);
    const char *inside = tracking->directory[0] ? path + strlen(tracking->directory) + 1 : path;
    cleanup_free char *name = xasprintf("%s%s", tracking->prefix ? tracking->prefix : "", inside);
    const struct index_entry *entry = index_find(&tracking->index, name);
    for (size_t end = strlen(name); !entry && end-- > 0;) {
        name[end + 1] = '\0';
        entry = name[end] == '/' ? index_find(&tracking->index, name) : NULL;
    }
    return entry;
}

static bool blob_is(const struct object_id *wanted, const char *content, size_t size)
{
    struct object_id id = object_id_of(wanted->size, OBJECT_BLOB, content, size);
    return id_equal(&id, wanted);
}

bool git_entry_has_content(const struct index_entry *entry, const char *content, size_t size)
{
    if (blob_is(&entry->id, content, size))
        return true;
    cleanup_buffer struct buffer plain = {0};
    for (size_t i = 0; i < size; i++)
        if (content[i] != '\r' || i + 1 == size || content[i + 1] != '\n')
            buffer_append_byte(&plain, content[i]);
    return blob_is(&entry->id, buffer_string(&plain), plain.size);
}

void git_tracking_free(struct git_tracking *tracking)
{
    free(tracking->directory);
    free(tracking->prefix);
    free(tracking->index_path);
    index_free(&tracking->index);
}
