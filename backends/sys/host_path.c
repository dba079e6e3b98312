#include "backends/sys/host_path.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "backends/sys/fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

/* Returns 1 and the target for a link, and 0 for anything else, be it missing. */
static int read_link(const char *path, char target[static PATH_MAX])
{
    if (path_is_within(path, "/proc"))
        return 0;
    ssize_t size = readlink(path, target, PATH_MAX - 1);
    if (size < 0)
        return errno == EINVAL || errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
    target[size] = '\0';
    return 1;
}

int host_path_resolve(const char *known, const char *path, struct strv *steps, struct strv *links, char **ret)
{
    const char *start = known && path_is_within(path, known) ? known : "";
    cleanup_buffer struct buffer done = {0};
    buffer_append_string(&done, start);
    cleanup_free char *pending = xstrdup(path + strlen(start));
    int followed = 0;
    for (char *rest = pending, *name; (name = strsep(&rest, "/"));) {
        if (!name[0] || string_equal(name, "."))
            continue;
        if (string_equal(name, "..")) {
            buffer_truncate(&done, path_parent_length(buffer_string(&done)));
            continue;
        }
        buffer_printf(&done, "/%s", name);
        if (steps)
            strv_add(steps, done.data);

        char target[PATH_MAX];
        int r = read_link(done.data, target);
        if (r < 0 || (r > 0 && ++followed > LIMIT_LINKS_IN_A_PATH))
            return r < 0 ? r : -ELOOP;
        if (r == 0)
            continue;
        if (links)
            strv_add(links, done.data);
        buffer_truncate(&done, target[0] == '/' ? 0 : path_parent_length(done.data));
        char *spliced = xasprintf("%s/%s", target, rest ? rest : "");
        free(pending);
        rest = pending = spliced;
    }
    *ret = done.size > 0 ? buffer_take(&done) : xstrdup("/");
    return 0;
}

mode_t host_path_type(const char *path)
{
    struct stat status;
    return lstat(path, &status) < 0 ? 0 : status.st_mode & S_IFMT;
}

int host_file_read(const char *path, size_t limit, struct buffer *out)
{
    cleanup_fd int handle = open(path, O_HANDLE | O_CLOEXEC);
    struct stat status;
    if (handle < 0 || fstat(handle, &status) < 0)
        return -errno;
    /* The kernel's own files have no size, and reading one may wait. */
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return S_ISREG(status.st_mode) ? 0 : -EINVAL;
    return read_file_at(AT_FDCWD, fd_path(handle).text, limit, out);
}
