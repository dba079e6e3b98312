#include "backends/confine/loopback.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "protocol/policy/proxy_env.h"
#include "protocol/wire/forward.h"

int loopback_bring_up(struct error *err)
{
    cleanup_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
        return error_set(err, -errno, "cannot bring the sandbox's loopback up");
    return 0;
}

static int open_proxy(struct sandbox *sandbox, struct error *err)
{
    proxy_env_set(&sandbox->plan.env, PROXY_PORT);
    cleanup_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(PROXY_PORT), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0) {
        if (errno != EADDRINUSE || !sandbox->plan.joins)
            return error_set(err, -errno, "cannot listen for the proxy");
    } else {
        sandbox->ready.proxy_fd = TAKE_FD(fd);
    }
    evidence_set_text(&sandbox->ready.evidence, DIMENSION_NETWORK, "proxy",
                      strv_getenv(&sandbox->plan.env, "http_proxy"));
    return 0;
}

int loopback_open_doors(struct sandbox *sandbox, struct error *err)
{
    /* The proxy dials in too, for requests that name the sandbox's own loopback. Backend native always has the
     * channel, since a change of policy can give its live session a proxy or ports. */
    const struct plan *plan = &sandbox->plan;
    bool dials = plan->publishes || plan->network == NETWORK_ALLOWLIST || backend_traits[plan->backend].init_mounts;
    if (dials && sandbox->dial_fd < 0) {
        int r = forward_channel_new(&sandbox->ready.dial_fd, &sandbox->dial_fd);
        if (r < 0)
            return error_set(err, r, "cannot open the channel for published ports");
    }
    return sandbox->plan.network == NETWORK_ALLOWLIST ? open_proxy(sandbox, err) : 0;
}
