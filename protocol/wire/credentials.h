/* Who a caller is: what the kernel says of the socket's peer, nothing that the client says. */
#pragma once

#include <sys/types.h>

#include "protocol/base/record.h"

#define LIMIT_GROUPS 4096

struct credentials {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    size_t group_count;
};

int credentials_of_peer(int socket_fd, struct credentials *ret, pid_t *ret_pid, struct error *err);
bool credentials_equal(const struct credentials *a, const struct credentials *b);
struct credentials credentials_copy(const struct credentials *credentials);
void credentials_encode(const struct credentials *credentials, struct buffer *out);
void credentials_decode(struct record *record, struct credentials *out);
void credentials_free(struct credentials *credentials);
