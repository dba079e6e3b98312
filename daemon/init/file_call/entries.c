/* Lists, describes and removes directory entries. Runs as the caller, inside the sandbox. */
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/init/file_call/operations.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define REMOVE_OPEN_DIRECTORIES 32

static void put_info(struct buffer *out, const struct stat *status)
{
    record_put_int(out, status->st_mode);
    record_put_int(out, status->st_size);
    record_put_int(out, status->st_mtim.tv_sec * 1000 + status->st_mtim.tv_nsec / 1000000);
}

static bool is_dot_name(const char *name)
{
    return string_equal(name, ".") || string_equal(name, "..");
}

static void keep_first(struct strv *names, size_t count)
{
    strv_sort_unique(names);
    while (names->count > count) {
        names->count--;
        pointer_free((void *)&names->items[names->count]);
        names->items[names->count] = NULL;
    }
}

/* The first `count` names after `after`, in memory that does not depend on the size of the directory. */
static int select_names(DIR *dir, const char *after, size_t count, struct strv *out)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry)
            break;
        if (!is_dot_name(entry->d_name) && strcmp(entry->d_name, after) > 0)
            strv_add(out, entry->d_name);
        if (out->count >= 2 * count)
            keep_first(out, count);
    }
    int r = -errno;
    keep_first(out, count);
    return r;
}

int file_list(const struct file_request *request, struct buffer *out, struct error *err)
{
    cleanup_dir DIR *dir = opendir(request->path);
    if (!dir)
        return error_set(err, -errno, "cannot list %s", request->path);

    size_t limit = (size_t)request->count;
    cleanup_strv struct strv names = {0};
    int r = select_names(dir, request->after ?: "", limit + 1, &names);
    if (r < 0)
        return error_set(err, r, "cannot list %s", request->path);

    size_t count = MIN(names.count, limit);
    record_put_int(out, names.count > limit);
    record_put_int(out, (int64_t)count);
    for (size_t i = 0; i < count; i++) {
        /* Like ls, list a name that cannot be examined, with nothing known about it. */
        struct stat status;
        if (fstatat(dirfd(dir), names.items[i], &status, AT_SYMLINK_NOFOLLOW) < 0)
            status = (struct stat){0};
        record_put_string(out, names.items[i]);
        put_info(out, &status);
    }
    return 0;
}

int file_stat(const struct file_request *request, struct buffer *out, struct error *err)
{
    struct stat status;
    if (lstat(request->path, &status) < 0)
        return error_set(err, -errno, "cannot examine %s", request->path);

    char target[PATH_MAX] = "";
    if (S_ISLNK(status.st_mode) && readlink(request->path, target, sizeof(target) - 1) < 0)
        return error_set(err, -errno, "cannot read the link %s", request->path);
    put_info(out, &status);
    record_put_string(out, S_ISLNK(status.st_mode) ? target : NULL);
    return 0;
}

static int remove_visited(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status;
    (void)type;
    (void)position;
    return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

/* Inside a sandbox, a mount point is what the policy protects. */
static int removal_error(void)
{
    return errno == EBUSY ? -EACCES : -errno;
}

int file_remove(const struct file_request *request, struct buffer *out, struct error *err)
{
    (void)out;
    cleanup_free char *copy = xstrdup(request->path);
    const char *name = basename(copy);
    if (is_dot_name(name) || string_equal(name, "/")) {
        error_raise(err, ERROR_INVALID_PATH, "refusing to remove %s", request->path);
        return error_hint(err, "name the entry itself, not '.', '..' or '/'");
    }

    /* basename() cut the trailing slashes from the copy, so a link to a directory goes and its target stays. */
    if (remove(copy) == 0)
        return 0;
    if (errno != ENOTEMPTY && errno != EEXIST)
        return error_set(err, removal_error(), "cannot remove %s", request->path);
    if (!request->recursive) {
        error_raise(err, ERROR_IS_DIRECTORY, "%s is a directory that is not empty", request->path);
        return error_hint(err, "pass recursive: true to remove it with everything in it");
    }
    if (nftw(copy, remove_visited, REMOVE_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS) < 0)
        return error_set(err, removal_error(), "cannot remove everything in %s", request->path);
    return 0;
}
