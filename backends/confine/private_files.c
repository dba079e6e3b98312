#include "backends/confine/private_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define LIMIT_ETC_DEPTH 6
#define WALK_LIFETIME_MS 60000

static int64_t expires_ms;

static void walk(const char *path, int depth, struct strv *out) /* NOLINT(misc-no-recursion): bounded */
{
    cleanup_dir DIR *dir = opendir(path);
    for (const struct dirent *entry = NULL; dir && (entry = readdir(dir));) {
        struct stat status;
        if (entry->d_type == DT_LNK || string_equal(entry->d_name, ".") || string_equal(entry->d_name, "..") ||
            fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        bool is_directory = S_ISDIR(status.st_mode);
        bool is_private = is_directory ? !(status.st_mode & S_IXOTH) : !(status.st_mode & S_IROTH) && status.st_size;
        if (!is_private && (!is_directory || depth == LIMIT_ETC_DEPTH))
            continue;
        cleanup_free char *child = xasprintf("%s/%s", path, entry->d_name);
        if (is_private)
            strv_add(out, child);
        else
            walk(child, depth + 1, out);
    }
}

const struct strv *private_files_get(void)
{
    static struct strv found;
    static struct timespec changed;

    struct stat etc = {0};
    (void)stat("/etc", &etc);
    if (monotonic_ms() < expires_ms && etc.st_mtim.tv_sec == changed.tv_sec && etc.st_mtim.tv_nsec == changed.tv_nsec)
        return &found;
    strv_free(&found);
    walk("/etc", 0, &found);
    changed = etc.st_mtim;
    expires_ms = monotonic_ms() + WALK_LIFETIME_MS;
    return &found;
}

int64_t private_files_expiry_ms(void)
{
    return expires_ms;
}
