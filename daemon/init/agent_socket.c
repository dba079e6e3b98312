#include "daemon/init/agent_socket.h"

#include <stdio.h>
#include <sys/random.h>

#define VARIABLE "SSH_AUTH_SOCK"

int agent_socket_open(struct sandbox *sandbox, struct error *err)
{
    /* The workspace's other runs may share the directory. */
    const char *directory = backend_traits[sandbox->plan.backend].works_in_place ? sandbox->paths.tmp : "/run";
    uint32_t serial = 0;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (getrandom(&serial, sizeof(serial), 0) < 0)
        return error_set(err, -errno, "cannot name the ssh agent's socket");
    if (snprintf(address.sun_path, sizeof(address.sun_path), "%s/ssh.%08x", directory, serial) >=
        (int)sizeof(address.sun_path)) {
        error_raise(err, ERROR_UNAVAILABLE, "the path %s is too long to hold the ssh agent's socket", directory);
        return error_hint(err, "use backend native, or a daemon with a shorter --state-dir");
    }

    cleanup_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_set(err, -errno, "cannot listen for the ssh agent at %s", address.sun_path);
    /* The worker serves a sandbox for as long as it has a door. */
    int r = sandbox->door_fd < 0 ? socket_pair_new(&sandbox->ready.door_fd, &sandbox->door_fd) : 0;
    if (r < 0)
        return error_set(err, r, "cannot make a socket pair");
    strv_setenv(&sandbox->plan.env, VARIABLE, address.sun_path);
    sandbox->ready.agent_fd = TAKE_FD(fd);
    return 0;
}

void agent_socket_remove(const struct sandbox *sandbox)
{
    if (sandbox->plan.ssh_agent)
        (void)unlink(strv_getenv(&sandbox->plan.env, VARIABLE));
}
