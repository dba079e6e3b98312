#include "daemon/proxy/dial.h"

#include <netdb.h>
#include <poll.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"
#include "protocol/wire/forward.h"

#define HEAD_START_MS 250 /* of each address over the next, so that a dead route costs little */

static void list_add(struct address_list *list, const char *host, uint16_t port)
{
    if (list->count < LIMIT_ADDRESSES && address_parse(host, port, &list->items[list->count]) == 0)
        list->count++;
}

bool endpoint_is_loopback(const struct endpoint *target)
{
    union address address;
    if (address_parse(target->host, 0, &address) == 0)
        return address_scope_of(&address) == SCOPE_LOOPBACK;
    const char *dot = strrchr(target->host, '.');
    return string_equal(dot ? dot + 1 : target->host, "localhost");
}

/* An address is itself, and "localhost" with all beneath it is loopback whatever a resolver says (RFC 6761). */
static bool resolve_by_spelling(const struct endpoint *target, struct address_list *list)
{
    if (target->is_address) {
        list_add(list, target->host, target->port);
    } else if (endpoint_is_loopback(target)) {
        list_add(list, "127.0.0.1", target->port);
        list_add(list, "::1", target->port);
    }
    return list->count > 0;
}

/* `table` is "name=address,name=address", and stands in for the resolver in tests. */
static void resolve_by_table(const char *table, const struct endpoint *target, struct address_list *list)
{
    cleanup_free char *copy = xstrdup(table);
    for (char *rest = copy, *entry; (entry = strsep(&rest, ","));)
        if (string_equal(strsep(&entry, "="), target->host) && entry)
            list_add(list, entry, target->port);
}

static int resolve_by_system(const struct endpoint *target, struct address_list *list)
{
    cleanup_free char *port = xasprintf("%u", target->port);
    struct addrinfo *found = NULL;
    int r = getaddrinfo(target->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV},
                        &found);
    if (r != 0)
        return r;
    for (const struct addrinfo *item = found; item && list->count < LIMIT_ADDRESSES; item = item->ai_next)
        if ((item->ai_family == AF_INET || item->ai_family == AF_INET6) && item->ai_addrlen <= sizeof(union address))
            memcpy(&list->items[list->count++], item->ai_addr, item->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

int dial_resolve(const struct endpoint *target, struct address_list *ret, struct error *err)
{
    struct address_list list = {0};
    int failure = 0;
    if (!resolve_by_spelling(target, &list)) {
        const char *table = test_hook("HOSTS");
        if (table)
            resolve_by_table(table, target, &list);
        else
            failure = resolve_by_system(target, &list);
    }
    if (list.count == 0)
        return error_raise(err, ERROR_NOT_FOUND, "cannot resolve %s: %s", target->host,
                           gai_strerror(failure ? failure : EAI_NONAME));
    *ret = list;
    return 0;
}

/* Connections under way. A place whose attempt has failed holds -1. */
struct race {
    struct pollfd attempts[LIMIT_ADDRESSES];
    size_t started;
    size_t running;
    int failure;
};

static void race_start(struct race *race, const union address *address, int channel_fd)
{
    int family = address->any.sa_family;
    int fd = channel_fd >= 0 ? forward_socket(channel_fd, family, CONNECT_TIMEOUT_MS)
                             : socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && connect(fd, &address->any, address_size(address)) < 0 && errno != EINPROGRESS) {
        race->failure = -errno;
        fd_close(&fd);
    }
    race->attempts[race->started++] = (struct pollfd){.fd = MAX(fd, -1), .events = POLLOUT};
    race->running += fd >= 0;
}

/* Returns the first connection that was made, or -1. */
static int race_wait(struct race *race, int timeout_ms)
{
    if (race->running == 0 || poll(race->attempts, race->started, timeout_ms) <= 0)
        return -1;
    for (size_t i = 0; i < race->started; i++) {
        struct pollfd *attempt = &race->attempts[i];
        int failure = EIO;
        if (!attempt->revents)
            continue;
        if (getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)}) == 0 && failure == 0)
            return TAKE_FD(attempt->fd);
        race->failure = -failure;
        race->running--;
        fd_close(&attempt->fd);
    }
    return -1;
}

int dial_any(const struct address_list *addresses, int channel_fd)
{
    struct race race = {.failure = -ENETUNREACH};
    int64_t deadline = monotonic_ms() + CONNECT_TIMEOUT_MS;
    int fd = -1;
    for (int64_t left = CONNECT_TIMEOUT_MS; fd < 0 && left > 0; left = deadline - monotonic_ms()) {
        if (race.started < addresses->count)
            race_start(&race, &addresses->items[race.started], channel_fd);
        else if (race.running == 0)
            return race.failure;
        fd = race_wait(&race, race.started < addresses->count ? HEAD_START_MS : (int)left);
    }
    for (size_t i = 0; i < race.started; i++)
        fd_close(&race.attempts[i].fd);
    return fd < 0 ? -ETIMEDOUT : fd;
}

int dial_inside(int channel_fd, const struct endpoint *target)
{
    struct address_list addresses = {0};
    /* Servers print "any address" as their own, and connect() takes it for the loopback. */
    if (strcmp(target->host, "0.0.0.0") == 0 || strcmp(target->host, "::") == 0)
        return dial_inside(channel_fd, &(struct endpoint){.host = "localhost", .port = target->port});
    if (channel_fd < 0 || !endpoint_is_loopback(target) || !resolve_by_spelling(target, &addresses))
        return -ENETUNREACH;
    return dial_any(&addresses, channel_fd);
}
