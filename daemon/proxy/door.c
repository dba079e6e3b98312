#include "daemon/proxy/door.h"

#include <poll.h>

#include "backends/sys/tcp_listener.h"
#include "daemon/proxy/hosts_file.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/policy/proxy_env.h"

#define ENTER_TIMEOUT_MS 10000

void door_answer(int reply_fd, enum door_message answer, int failure)
{
    cleanup_buffer struct buffer payload = {0};
    record_put_int(&payload, failure);
    (void)message_send(reply_fd, answer, &payload, NULL);
}

int door_take_client(int reply_fd, int stop_fd)
{
    struct pollfd fds[] = {{reply_fd, POLLIN}, {stop_fd, POLLIN}};
    cleanup_message struct message message = {0};
    if (poll(fds, ARRAY_SIZE(fds), ENTER_TIMEOUT_MS) <= 0 || !fds[0].revents ||
        message_receive(reply_fd, &message) <= 0 || message.type != DOOR_ENTER || message.fds.count != 1)
        return -1;
    return TAKE_FD(message.fds.fds[0]);
}

/* Whether `guest` may reach the address under a name that /etc/hosts gives it, which then replaces it. Else it is
 * denied. */
static bool restore_from_hosts_file(struct proxy *proxy, struct guest *guest, const union address *address,
                                    struct endpoint *target)
{
    cleanup_strv struct strv names = {0};
    hosts_file_names_of(address, &names);
    STRV_EACH (name, &names) {
        struct endpoint named;
        if (endpoint_parse(name, strlen(name), &named) < 0)
            continue;
        named.port = target->port;
        if (access_allows_host(&guest->access, &named)) {
            *target = named;
            return true;
        }
    }
    cleanup_free char *known = strv_join(&names, ", ");
    cleanup_free char *reason = xasprintf("%s is not in network.allow%s%.200s",
                                          endpoint_is_loopback(target) ? "this port of the host" : "the address",
                                          names.count > 0 ? "; /etc/hosts calls it " : "", known);
    proxy_deny(proxy, guest, target, target, reason, NULL);
    return false;
}

/* A program that waits for a server of its own, or tries both of localhost's addresses, has been refused nothing. */
static bool is_worth_a_denial(struct guest *guest, const union address *address, uint16_t port)
{
    const struct endpoint sibling = {"127.0.0.1", true, port};
    return tcp_has_listener(&address->any) &&
           !(address->any.sa_family == AF_INET6 && access_allows_host(&guest->access, &sibling));
}

void door_serve(struct proxy *proxy, struct guest *guest, struct endpoint target, int reply_fd)
{
    cleanup_fd int fd = reply_fd;
    union address address;
    if (address_parse(target.host, target.port, &address) < 0)
        return;
    bool is_loopback = endpoint_is_loopback(&target);
    if (is_loopback && target.port == PROXY_PORT && guest->has_proxy) {
        door_answer(fd, DOOR_ALLOWED, 0);
        door_answer(fd, DOOR_CONNECTED, 0);
        int client_fd = door_take_client(fd, proxy->stop_fd);
        fd_close(&fd);
        if (client_fd >= 0)
            proxy_serve(proxy, guest, client_fd);
        return;
    }

    bool is_known = names_restore(&proxy->names, &target) || access_allows_host(&guest->access, &target);
    if (is_known || ((!is_loopback || is_worth_a_denial(guest, &address, target.port)) &&
                     restore_from_hosts_file(proxy, guest, &address, &target)))
        proxy_serve_plain(proxy, guest, &target, fd);
    else
        door_answer(fd, DOOR_FAILED, ENETUNREACH);
}
