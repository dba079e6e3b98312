#include "backends/confine/native/template.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/memory_files.h"
#include "backends/confine/mount_calls.h"
#include "backends/sys/beneath.h"
#include "backends/view/system_directories.h"

#define NO_DIRECTORY "no-directory"
#define NO_FILE "no-file"

static int make_tmpfs(struct root_template *base)
{
    cleanup_fd int fd = mount_tmpfs(AT_FDCWD, TEMPLATE_PATH);
    if (fd < 0)
        return fd;
    struct stat status;
    if (fstat(fd, &status) < 0 || mkdirat(fd, NO_DIRECTORY, 0) < 0 || mknodat(fd, NO_FILE, S_IFREG, 0) < 0 ||
        mkdirat(fd, TEMPLATE_SYSTEM, 0755) < 0 || mkdirat(fd, TEMPLATE_SCRATCH, 0755) < 0)
        return -errno;
    base->device = status.st_dev;
    return open_beneath(fd, TEMPLATE_SYSTEM, O_PATH | O_DIRECTORY, 0);
}

static int bind_at(int root_fd, const char *from, const char *path, bool is_directory, unsigned attributes)
{
    cleanup_fd int point = mount_point_open(root_fd, path, is_directory, true);
    return point < 0 ? point : mount_bind(AT_FDCWD, from, point, "", is_directory, attributes);
}

/* One that is missing, or lies behind a link, is left to each sandbox's view. */
static int add_system_directory(struct root_template *base, int root_fd, const char *path)
{
    cleanup_fd int host_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    cleanup_fd int fd = open_beneath(host_fd, path + 1, O_PATH | O_DIRECTORY, 0);
    if (fd < 0)
        return 0;
    strv_add(&base->mounts, path);
    return bind_at(root_fd, path, path, true, MOUNT_READ_ONLY);
}

static int add_devices(struct root_template *base, int root_fd)
{
    static const char *const links[][2] = {
        {"dev/fd", "/proc/self/fd"},       {"dev/stdin", "/proc/self/fd/0"}, {"dev/stdout", "/proc/self/fd/1"},
        {"dev/stderr", "/proc/self/fd/2"}, {"dev/ptmx", "pts/ptmx"},
    };
    if (mkdirat(root_fd, "dev", 0755) < 0 || mkdirat(root_fd, "dev/pts", 0755) < 0 ||
        mkdirat(root_fd, "dev/shm", 0755) < 0 || mkdirat(root_fd, &SHELL_CHANNEL_DIRECTORY[1], 0755) < 0)
        return -errno;
    strv_add(&base->mounts, "/dev");
    int r = mount_bind(root_fd, "dev", root_fd, "dev", false, MOUNT_WRITABLE);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(links); i++)
        r = symlinkat(links[i][1], root_fd, links[i][0]) < 0 ? -errno : 0;
    for (const char *const *path = harmless_devices; r == 0 && *path; path++)
        if (access(*path, F_OK) == 0)
            r = bind_at(root_fd, *path, *path, false, MOUNT_DEVICE);
    return r;
}

int template_build(struct root_template *base, struct error *err)
{
    cleanup_fd int root_fd = make_tmpfs(base);
    if (root_fd < 0)
        return error_set(err, root_fd, "cannot make the sandbox's root");
    int r = add_devices(base, root_fd);
    if (r < 0)
        return error_set(err, r, "cannot make the sandbox's /dev");
    for (const char *const *path = system_directories; *path; path++) {
        r = add_system_directory(base, root_fd, *path);
        if (r < 0)
            return error_set(err, r, "cannot show %s in the sandbox", *path);
    }
    return 0;
}

int template_cover(const struct root_template *base, int target_fd)
{
    struct stat status;
    if (fstat(target_fd, &status) < 0)
        return -errno;
    if (status.st_dev == base->device)
        return 0;
    const char *nothing = S_ISDIR(status.st_mode) ? TEMPLATE_PATH "/" NO_DIRECTORY : TEMPLATE_PATH "/" NO_FILE;
    return mount_bind(AT_FDCWD, nothing, target_fd, "", false, MOUNT_READ_ONLY);
}
