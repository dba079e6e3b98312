#include "backends/confine/native/template.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/memory_files.h"
#include "backends/confine/native/home_masks.h"
#include "backends/confine/native/mounts.h"
#include "backends/confine/private_files.h"
#include "backends/sys/beneath.h"
#include "backends/view/visibility.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define NO_DIRECTORY "no-directory"
#define NO_FILE "no-file"

static int make_tmpfs(struct root_template *base)
{
    static const char *const directories[] = {TEMPLATE_SYSTEM, TEMPLATE_HOME_STORES, TEMPLATE_SCRATCH};
    cleanup_fd int fd = mount_new("tmpfs", (const char *const[]){"mode", "0700", NULL}, MOUNT_WRITABLE);
    int r = fd < 0 ? fd : mount_attach(fd, AT_FDCWD, TEMPLATE_PATH);
    if (r < 0)
        return r;
    struct stat status;
    if (fstat(fd, &status) < 0 || mkdirat(fd, NO_DIRECTORY, 0) < 0 || mknodat(fd, NO_FILE, S_IFREG, 0) < 0)
        return -errno;
    base->device = status.st_dev;
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++)
        if (mkdirat(fd, directories[i], 0755) < 0)
            return -errno;
    cleanup_fd int stores_fd = open_beneath(fd, TEMPLATE_HOME_STORES, O_PATH | O_DIRECTORY, 0);
    r = stores_fd < 0 ? stores_fd : home_masks_add_stores(stores_fd);
    return r < 0 ? r : open_beneath(fd, TEMPLATE_SYSTEM, O_PATH | O_DIRECTORY, 0);
}

static int bind_at(int root_fd, const char *from, const char *path, bool is_directory, unsigned attributes)
{
    cleanup_fd int point = mount_point_open(root_fd, path, is_directory, true);
    return point < 0 ? point : mount_bind(AT_FDCWD, from, point, "", is_directory, attributes);
}

/* A link into another system directory (/bin to usr/bin) stays a link; one that leads elsewhere shows its target. */
static int add_system_directory(struct root_template *base, int root_fd, const char *path)
{
    cleanup_free char *target = realpath(path, NULL);
    if (!target)
        return 0;
    if (!string_equal(target, path) && template_shows(target) && !strchr(path + 1, '/')) {
        strv_add(&base->links, path);
        strv_add(&base->links, target + 1);
        return 0;
    }
    strv_add(&base->mounts, path);
    return bind_at(root_fd, target, path, true, MOUNT_READ_ONLY);
}

bool template_shows(const char *path)
{
    for (const char *const *directory = system_directories; *directory; directory++)
        if (path_is_within(path, *directory))
            return true;
    return false;
}

static int add_devices(struct root_template *base, int root_fd)
{
    static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                          "/dev/random", "/dev/urandom", "/dev/tty"};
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
    /* A device on a read-only mount can be written to, but root cannot change its mode on the host. */
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(devices); i++)
        if (access(devices[i], F_OK) == 0)
            r = bind_at(root_fd, devices[i], devices[i], false, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID);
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
    r = template_cover_secrets(base, root_fd, &(struct strv){0}, err);
    base->covers_secrets = r > 0 || geteuid() == 0;
    return MIN(r, 0);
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

/* Returns whether it took a cover. */
static int cover_secret(const struct root_template *base, int root_fd, const char *path, struct error *err)
{
    struct stat status;
    if (fstatat(root_fd, path + 1, &status, AT_SYMLINK_NOFOLLOW) < 0 || status.st_dev == base->device)
        return 0;
    cleanup_fd int fd = open_beneath(root_fd, path + 1, O_PATH, 0);
    if (fd < 0 || faccessat(fd, "", S_ISDIR(status.st_mode) ? X_OK : R_OK, AT_EMPTY_PATH) < 0)
        return 0;
    int r = template_cover(base, fd);
    return r < 0 ? error_set(err, r, "cannot hide %s", path) : 1;
}

void template_list_secrets(struct strv *out)
{
    for (const char *const *path = system_secrets; *path; path++)
        strv_add(out, *path);
    if (geteuid() == 0)
        strv_extend(out, private_files_get());
}

int template_cover_secrets(const struct root_template *base, int root_fd, const struct strv *spared, struct error *err)
{
    cleanup_strv struct strv secrets = {0};
    template_list_secrets(&secrets);
    int covered = 0;
    STRV_EACH (path, &secrets) {
        int r = strv_contains(spared, path) ? 0 : cover_secret(base, root_fd, path, err);
        if (r < 0)
            return r;
        covered += r;
    }
    return covered;
}
