#include "daemon/worker/policy/host_path.h"

#include <limits.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

static void drop_last_component(struct buffer *path)
{
    const char *slash = strrchr(buffer_string(path), '/');
    buffer_truncate(path, slash ? (size_t)(slash - path->data) : 0);
}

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

int host_path_resolve(const char *path, struct strv *steps, char **ret)
{
    cleanup_buffer struct buffer done = {0};
    cleanup_free char *pending = xstrdup(path);
    int links = 0;
    for (char *rest = pending, *name; (name = strsep(&rest, "/"));) {
        if (!name[0] || string_equal(name, "."))
            continue;
        if (string_equal(name, "..")) {
            drop_last_component(&done);
            continue;
        }
        buffer_printf(&done, "/%s", name);
        if (steps)
            strv_add(steps, done.data);

        char target[PATH_MAX];
        int r = read_link(done.data, target);
        if (r < 0 || (r > 0 && ++links > LIMIT_LINKS_IN_A_PATH))
            return r < 0 ? r : -ELOOP;
        if (r == 0)
            continue;
        drop_last_component(&done);
        if (target[0] == '/')
            buffer_truncate(&done, 0);
        char *spliced = xasprintf("%s/%s", target, rest ? rest : "");
        free(pending);
        rest = pending = spliced;
    }
    *ret = done.size > 0 ? buffer_take(&done) : xstrdup("/");
    return 0;
}

void host_paths_resolve(struct strv *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        char *resolved = NULL;
        if (host_path_resolve(paths->items[i], NULL, &resolved) == 0) {
            free(paths->items[i]);
            paths->items[i] = resolved;
        }
    }
}
