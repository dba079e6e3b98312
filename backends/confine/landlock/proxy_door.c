#include "backends/confine/landlock/proxy_door.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "backends/sys/fd.h"
#include "protocol/policy/proxy_env.h"

int proxy_door_sign(const struct proxy_door *door, int socket_fd)
{
    struct sockaddr_in peer = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    /* A prefix of no bits covers every address, since a local peer can choose its own. */
    struct tcp_md5sig signature = {.tcpm_flags = TCP_MD5SIG_FLAG_PREFIX, .tcpm_keylen = sizeof(door->key)};
    memcpy(&signature.tcpm_addr, &peer, sizeof(peer));
    memcpy(signature.tcpm_key, door->key, sizeof(door->key));
    return setsockopt(socket_fd, IPPROTO_TCP, TCP_MD5SIG_EXT, &signature, sizeof(signature)) < 0 ? -errno : 0;
}

/* The session is a file that holds the `struct proxy_door`. */
static int make_door(struct sandbox *sandbox, struct proxy_door *door)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    cleanup_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || getrandom(door->key, sizeof(door->key), 0) != sizeof(door->key))
        return -errno;
    if (proxy_door_sign(door, fd) < 0)
        strv_add(&sandbox->ready.warnings, "this kernel cannot keep the host's other users from the run's proxy");
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) < 0)
        return -errno;
    door->port = ntohs(address.sin_port);

    int session_fd = memory_file_new("proxy", door, sizeof(*door));
    if (session_fd < 0)
        return session_fd;
    fd_list_add(&sandbox->ready.session, session_fd);
    sandbox->ready.proxy_fd = TAKE_FD(fd);
    return 0;
}

int proxy_door_open(struct sandbox *sandbox, struct proxy_door *out, struct error *err)
{
    bool shared = sandbox->plan.joins && sandbox->handles.count > 0 &&
                  pread(sandbox->handles.fds[0], out, sizeof(*out), 0) == sizeof(*out);
    int r = shared ? 0 : make_door(sandbox, out);
    if (r < 0)
        return error_set(err, r, "cannot listen for the proxy");
    proxy_env_set(&sandbox->plan.env, out->port);
    evidence_set_text(&sandbox->ready.evidence, DIMENSION_NETWORK, "proxy",
                      strv_getenv(&sandbox->plan.env, "http_proxy"));
    return 0;
}
