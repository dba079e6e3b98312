#include "daemon/gate/state_directory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "backends/sys/fd.h"
#include "backends/sys/listing.h"
#include "daemon/gate/tenant.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/wire/vouchers.h"

/* Others may pass through root's state to reach their own open store, but may list nothing. */
static mode_t passage_mode(void)
{
    return geteuid() == 0 ? 0711 : 0700;
}

int directory_open_or_make(const char *path, mode_t mode, char **ret_canonical, struct error *err)
{
    mode_t saved = umask(0);
    int r = make_directories(path, strlen(path), mode, err);
    umask(saved);
    if (r < 0)
        return r;

    cleanup_free char *canonical = realpath(path, NULL);
    int fd = canonical ? open(canonical, O_HANDLE | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return error_set(err, -errno, "cannot open the directory %s", path);
    *ret_canonical = TAKE_PTR(canonical);
    return fd;
}

static int check_and_lock(struct error *err)
{
    struct stat status;
    if (faccessat(gate.state_fd, ".", W_OK, AT_EACCESS) < 0 || fstat(gate.state_fd, &status) < 0)
        return error_set(err, -errno, "cannot write to it");
    if (status.st_uid != geteuid() || status.st_mode & S_IWOTH) {
        error_raise(err, ERROR_PERMISSION_DENIED, "it must belong to uid %u and not be writable by others", geteuid());
        return error_hint(err, "name a directory of its own with --state-dir; the daemon makes it");
    }
    /* The lock lasts as long as the descriptor, and so ends with the process however that ends. */
    if (flock(gate.state_fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return error_set(err, -errno, "cannot lock it");
        error_raise(err, ERROR_BUSY, "another sandboxd is already running on it and holds its lock");
        return error_hint(err, "use that daemon, or name another --state-dir");
    }
    mode_t mode = (status.st_mode & 07757) | passage_mode();
    return mode != (status.st_mode & 07777) && fchmod(gate.state_fd, mode) < 0
               ? error_set(err, -errno, "cannot set its mode")
               : 0;
}

static int make_parent(const char *name, mode_t mode, struct error *err)
{
    if (mkdirat(gate.state_fd, name, 0700) < 0 && errno != EEXIST)
        return error_set(err, -errno, "cannot make %s in it", name);
    cleanup_fd int fd = openat(gate.state_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(err, -errno, "cannot open %s in it", name);
    if (status.st_uid != geteuid())
        return error_raise(err, ERROR_PERMISSION_DENIED, "%s in it belongs to uid %u", name, status.st_uid);
    return fchmod(fd, mode) < 0 ? error_set(err, -errno, "cannot set the mode of %s in it", name) : 0;
}

static int prepare(const char *path, struct error *err)
{
    cleanup_fd int place = directory_open_or_make(path, passage_mode(), &gate.state_dir, err);
    if (place < 0)
        return place;
    gate.state_fd = openat(place, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (gate.state_fd < 0)
        return error_set(err, -errno, "cannot open it");

    int r = check_and_lock(err);
    if (r == 0)
        r = make_parent("layers", 0700, err);
    if (r == 0 && geteuid() == 0)
        r = make_parent(VOUCHER_DIRECTORY, 0700, err);
    return r < 0 ? r : make_parent("open", passage_mode(), err);
}

int state_directory_open(const char *path, struct error *err)
{
    return prepare(path, err) < 0 ? error_prefix(err, "cannot use the state directory %s", path) : 0;
}

int state_directory_find_users(struct error *err)
{
    if (geteuid() != 0) {
        tenant_get(geteuid());
        return 0;
    }
    cleanup_strv struct strv names = {0};
    int r = make_parent(USERS_DIRECTORY, 0700, err);
    if (r == 0 && (r = directory_names(gate.state_fd, USERS_DIRECTORY, &names)) < 0)
        error_set(err, r, "cannot list " USERS_DIRECTORY " in it");
    STRV_EACH (name, &names) {
        char *end = NULL;
        unsigned long uid = strtoul(name, &end, 10);
        if (!*end && uid < (uid_t)-1)
            tenant_get((uid_t)uid);
    }
    return r < 0 ? error_prefix(err, "cannot use the state directory %s", gate.state_dir) : 0;
}

/* The directory is the user's, so root looks at nothing in it. Its parent is the daemon's. */
static int open_user_directory(const char *parent, uid_t uid, struct fd_list *out, struct error *err)
{
    cleanup_free char *path = parent ? xasprintf("%s/%u", parent, uid) : xstrdup(".");
    if (mkdirat(gate.state_fd, path, 0700) < 0 && errno != EEXIST)
        return error_set(err, -errno, "cannot make %s/%s", gate.state_dir, path);
    cleanup_fd int fd = openat(gate.state_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(err, -errno, "cannot open %s/%s", gate.state_dir, path);
    if (status.st_uid != uid && fchown(fd, uid, (gid_t)-1) < 0)
        return error_set(err, -errno, "cannot give %s/%s to its user", gate.state_dir, path);
    fd_list_add(out, TAKE_FD(fd));
    return 0;
}

int state_directory_open_user(uid_t uid, struct fd_list *out, struct error *err)
{
    const char *parents[USER_DIRECTORY_COUNT] = {
        [USER_PRIVATE_STORE] = "layers",
        [USER_OPEN_STORE] = "open",
        [USER_DATABASE] = geteuid() == 0 ? USERS_DIRECTORY : NULL,
    };
    int r = 0;
    for (size_t i = 0; i < USER_DIRECTORY_COUNT && r == 0; i++)
        r = open_user_directory(parents[i], uid, out, err);
    return r;
}
