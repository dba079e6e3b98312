#include "daemon/gate/listener.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "backends/sys/socket.h"
#include "daemon/gate/state_directory.h"
#include "daemon/gate/tenant.h"
#include "protocol/base/alloc.h"
#include "protocol/base/log.h"

#define ACCEPTS_PER_TURN 256

/* The socket's file, unless that is systemd's. */
static struct {
    int directory_fd;
    char *name;
    struct stat file;
} listener = {.directory_fd = -1};

static int take_from_systemd(int count, struct error *err)
{
    if (count != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, NULL, 0) <= 0)
        return error_raise(err, ERROR_UNAVAILABLE, "systemd must pass exactly one listening Unix stream socket");
    if (fcntl(SD_LISTEN_FDS_START, F_SETFL, O_NONBLOCK) < 0)
        return error_set(err, -errno, "cannot use the socket from systemd");

    struct sockaddr_un address = {0};
    socklen_t size = sizeof(address) - 1;
    if (getsockname(SD_LISTEN_FDS_START, (struct sockaddr *)&address, &size) == 0 && address.sun_path[0] == '/')
        gate.socket_path = realpath(address.sun_path, NULL);
    return SD_LISTEN_FDS_START;
}

/* A path too long for sun_path is reached through its directory's descriptor. */
static int make_address(struct sockaddr_un *ret, struct error *err)
{
    *ret = (struct sockaddr_un){.sun_family = AF_UNIX};
    const size_t room = sizeof(ret->sun_path);
    if ((size_t)snprintf(ret->sun_path, room, "%s", gate.socket_path) < room ||
        (size_t)snprintf(ret->sun_path, room, "/proc/self/fd/%d/%s", listener.directory_fd, listener.name) < room)
        return 0;
    return error_raise(err, ERROR_INVALID_PATH, "the file name of the socket %s is too long", gate.socket_path);
}

static int remove_stale_socket(const struct sockaddr_un *address, struct error *err)
{
    struct stat status;
    if (fstatat(listener.directory_fd, listener.name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_raise(err, ERROR_CONFLICT, "%s exists and is not a socket", gate.socket_path);

    cleanup_fd int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return error_set(err, -errno, "cannot make a socket");
    if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 || errno == EAGAIN) {
        error_raise(err, ERROR_CONFLICT, "another daemon is listening on %s", gate.socket_path);
        return error_hint(err, "use that one, or name another --socket");
    }
    if (errno != ECONNREFUSED || unlinkat(listener.directory_fd, listener.name, 0) < 0)
        return error_set(err, -errno, "cannot replace the socket %s", gate.socket_path);
    return 0;
}

static int bind_socket(mode_t mode, struct error *err)
{
    struct sockaddr_un address;
    int r = make_address(&address, err);
    if (r == 0)
        r = remove_stale_socket(&address, err);
    if (r < 0)
        return r;

    cleanup_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return error_set(err, -errno, "cannot make a socket");
    /* The mode comes from the umask, since a chmod by name could be led astray in a shared directory. */
    mode_t saved = umask(~mode & 0777);
    r = bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ? -errno : 0;
    umask(saved);
    if (r == 0 && (listen(fd, SOMAXCONN) < 0 ||
                   fstatat(listener.directory_fd, listener.name, &listener.file, AT_SYMLINK_NOFOLLOW) < 0))
        r = -errno;
    return r < 0 ? error_set(err, r, "cannot listen on %s", gate.socket_path) : TAKE_FD(fd);
}

int listener_open(const char *path, mode_t mode, struct error *err)
{
    int passed = sd_listen_fds(1);
    if (passed != 0)
        return take_from_systemd(passed, err);

    cleanup_free char *for_directory = xstrdup(path);
    cleanup_free char *for_name = xstrdup(path);
    cleanup_free char *directory = NULL;
    int fd = directory_open_or_make(dirname(for_directory), geteuid() == 0 ? 0755 : 0700, &directory, err);
    if (fd < 0)
        return error_prefix(err, "cannot make the socket %s", path);
    listener.directory_fd = fd;
    listener.name = xstrdup(basename(for_name));
    gate.socket_path = xasprintf("%s/%s", directory[1] ? directory : "", listener.name);
    return bind_socket(mode, err);
}

bool listener_accept(int fd)
{
    for (int turn = 0; turn < ACCEPTS_PER_TURN; turn++) {
        int client_fd = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (client_fd < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED))
            break;
        if (client_fd < 0) {
            /* Out of descriptors, most likely. Clients wait in the backlog meanwhile. */
            log_warning("cannot accept a client: %s", strerror(errno));
            return false;
        }
        uid_t uid = geteuid() == 0 ? uid_of_peer(client_fd) : geteuid();
        if (uid == (uid_t)-1)
            close(client_fd);
        else
            tenant_add_client(tenant_get(uid), client_fd);
    }
    return true;
}

void listener_close(int *fd)
{
    struct stat status;
    if (*fd >= 0 && listener.directory_fd >= 0 &&
        fstatat(listener.directory_fd, listener.name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_ino == listener.file.st_ino)
        unlinkat(listener.directory_fd, listener.name, 0);
    fd_close(fd);
}
