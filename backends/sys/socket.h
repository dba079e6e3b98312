/* Unix stream sockets, where systems differ. Errors are negative errno. */
#pragma once

#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

#include "protocol/base/error.h"
#include "protocol/base/strv.h"

#define LIMIT_GROUPS 4096
#define SOCKET_ATOMIC_BYTES 32768

/* Who a caller is: what the kernel says of the socket's peer, nothing that the client says. */
struct credentials {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
};

int credentials_of_peer(int socket_fd, struct credentials *ret, pid_t *ret_pid, struct error *err);
/* (uid_t)-1 if it cannot be told. */
uid_t uid_of_peer(int socket_fd);

/* Two connected sockets, blocking and close-on-exec, for protocol/wire/message.h. One send of at most
 * SOCKET_ATOMIC_BYTES is made whole or not at all, so any number of threads and processes may write to an end. */
int socket_pair_new(int *ret_one_fd, int *ret_other_fd);
/* A blocking, close-on-exec socket. The path may be longer than an address. */
int socket_connect(const char *path);

/* Appends the paths to which the host's Unix sockets were bound, as their owners spelled them. */
void bound_sockets_list(struct strv *out);
