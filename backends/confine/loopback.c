#include "backends/confine/loopback.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <resolv.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "protocol/policy/proxy_env.h"
#include "protocol/wire/door.h"
#include "protocol/wire/forward.h"

#define LOOPBACK_INDEX 1

/* Makes the address one of the loopback's without giving it to the interface, which would change what getaddrinfo()
 * makes of AI_ADDRCONFIG. */
static void route_to_loopback(int netlink_fd, struct in_addr address)
{
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct {
            struct rtattr header;
            uint32_t value;
        } attributes[2];
    } request = {
        {.nlmsg_len = sizeof(request), .nlmsg_type = RTM_NEWROUTE, .nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE},
        {.rtm_family = AF_INET,
         .rtm_dst_len = 32,
         .rtm_table = RT_TABLE_LOCAL,
         .rtm_protocol = RTPROT_BOOT,
         .rtm_scope = RT_SCOPE_HOST,
         .rtm_type = RTN_LOCAL},
        {{{RTA_LENGTH(sizeof(uint32_t)), RTA_DST}, address.s_addr},
         {{RTA_LENGTH(sizeof(uint32_t)), RTA_OIF}, LOOPBACK_INDEX}},
    };
    (void)send(netlink_fd, &request, sizeof(request), 0);
}

/* For resolvers that do not connect their sockets, such as musl's. The others find the sandbox's resolver anyway. */
static void adopt_name_servers(void)
{
    struct __res_state settings = {0};
    cleanup_fd int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || res_ninit(&settings) < 0)
        return;
    for (int i = 0; i < settings.nscount; i++)
        if (settings.nsaddr_list[i].sin_family == AF_INET)
            route_to_loopback(fd, settings.nsaddr_list[i].sin_addr);
    res_nclose(&settings);
}

/* A sandbox works without one, as it does without a network. */
static void open_resolver(struct sandbox *sandbox, enum backend_id backend)
{
    cleanup_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(resolver_port(backend))};
    if (fd >= 0 && bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0)
        sandbox->ready.resolver_fd = TAKE_FD(fd);
}

int loopback_bring_up(struct sandbox *sandbox, struct error *err)
{
    cleanup_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
        return error_set(err, -errno, "cannot bring the sandbox's loopback up");
    adopt_name_servers();
    open_resolver(sandbox, BACKEND_NATIVE);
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
    const struct plan *plan = &sandbox->plan;
    int r = 0;
    /* The first sandbox of a network. Even one with no hosts and no ports has the channel, which the proxy of a later
     * policy would need. */
    if (sandbox->dial_fd < 0) {
        r = forward_channel_new(&sandbox->ready.dial_fd, &sandbox->dial_fd);
        if (!backend_traits[plan->backend].init_mounts)
            open_resolver(sandbox, plan->backend);
    }
    if (r == 0 && plan->kind != PLAN_FILE_CALL)
        r = socket_pair_new(&sandbox->ready.door_fd, &sandbox->door_fd);
    if (r < 0)
        return error_set(err, r, "cannot open the ways out of the sandbox's network");
    return plan->network == NETWORK_ALLOWLIST ? open_proxy(sandbox, err) : 0;
}
