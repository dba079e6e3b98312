#include "backends/sys/socket.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "backends/sys/fd.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#define LIMIT_SOCKET_TABLE_BYTES (64 << 20)

int credentials_of_peer(int socket_fd, struct credentials *ret, pid_t *ret_pid, struct error *err)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return error_set(err, -errno, "cannot identify the client");

    gid_t groups[LIMIT_GROUPS];
    size = sizeof(groups);
    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0) {
        if (errno == ERANGE)
            return error_raise(err, ERROR_LIMIT_EXCEEDED, "the client is in more than %d groups", LIMIT_GROUPS);
        return error_set(err, -errno, "cannot read the client's groups");
    }

    *ret = (struct credentials){peer.uid, peer.gid, (void *)xmemdup(groups, size), size / sizeof(gid_t)};
    *ret_pid = peer.pid;
    return 0;
}

uid_t uid_of_peer(int socket_fd)
{
    struct ucred peer;
    return getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) < 0 ? (uid_t)-1 : peer.uid;
}

/* Linux queues a send as one piece if it is at most 32 KiB and half of the socket's buffer, 208 KiB by default. */
int socket_pair_new(int *ret_one_fd, int *ret_other_fd)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    /* Or a peer's out-of-band byte would make an end look readable, and the read then wait. */
    for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
        (void)setsockopt(ends[i], SOL_SOCKET, SO_OOBINLINE, &(int){1}, sizeof(int));
    *ret_one_fd = ends[0];
    *ret_other_fd = ends[1];
    return 0;
}

int socket_connect(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    cleanup_fd int detour = -1;
    if (strlen(path) < sizeof(address.sun_path)) {
        memcpy(address.sun_path, path, strlen(path));
    } else {
        detour = open(path, O_PATH | O_CLOEXEC);
        if (detour < 0)
            return -errno;
        snprintf(address.sun_path, sizeof(address.sun_path), "%s", fd_path(detour).text);
    }

    cleanup_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0)
        return -errno;
    return TAKE_FD(fd);
}

void bound_sockets_list(struct strv *out)
{
    cleanup_buffer struct buffer table = {0};
    (void)read_file_at(AT_FDCWD, "/proc/self/net/unix", LIMIT_SOCKET_TABLE_BYTES, &table);
    for (char *rest = table.data, *line = NULL; (line = strsep(&rest, "\n"));) {
        const char *bound = strstr(line, " /");
        if (bound)
            strv_add(out, bound + 1);
    }
    strv_sort_unique(out);
}
