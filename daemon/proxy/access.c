#include "daemon/proxy/access.h"

#include <sys/socket.h>

static bool is_allowed(const struct access *access, const struct passage *passage)
{
    if (passage->published_port != 0) {
        for (size_t i = 0; i < access->port_count; i++)
            if (access->ports[i] == passage->published_port)
                return true;
        return false;
    }
    for (size_t i = 0; i < passage->addresses.count; i++)
        if (!address_is_allowed(&passage->addresses.items[i], &access->allow))
            return false;
    return host_rules_allow(&access->allow, &passage->target);
}

/* Connecting to no address resets the connection and drops what is unsent, and leaves the descriptor to its thread. */
static void cut(int fd)
{
    if (connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) < 0)
        (void)shutdown(fd, SHUT_RDWR);
}

void access_change(struct access *access, const struct strv *hosts, const uint16_t *ports, size_t port_count)
{
    HOLD(&access->lock);
    strv_free(&access->allow);
    strv_extend(&access->allow, hosts);
    access->port_count = MIN(port_count, LIMIT_POLICY_PORTS);
    for (size_t i = 0; i < access->port_count; i++)
        access->ports[i] = ports[i];

    for (struct passage *passage = access->passages; passage; passage = passage->next) {
        if (is_allowed(access, passage))
            continue;
        cut(passage->client_fd);
        cut(passage->server_fd);
    }
}

bool access_allows_host(struct access *access, const struct endpoint *target)
{
    HOLD(&access->lock);
    return host_rules_allow(&access->allow, target);
}

bool access_allows_name(struct access *access, const struct endpoint *name)
{
    HOLD(&access->lock);
    return host_rules_name(&access->allow, name);
}

bool access_allows_address(struct access *access, const union address *address)
{
    HOLD(&access->lock);
    return address_is_allowed(address, &access->allow);
}

bool access_enter(struct access *access, struct passage *passage)
{
    HOLD(&access->lock);
    bool allowed = is_allowed(access, passage);
    if (allowed) {
        passage->next = access->passages;
        access->passages = passage;
    }
    return allowed;
}

void access_leave(struct access *access, struct passage *passage)
{
    HOLD(&access->lock);
    struct passage **place = &access->passages;
    while (*place && *place != passage)
        place = &(*place)->next;
    if (*place)
        *place = passage->next;
}
