#include "daemon/proxy/resolver.h"

#include <resolv.h>
#include <strings.h>

#include "daemon/proxy/dns.h"
#include "protocol/base/text.h"

void resolver_open(struct resolver *resolver, int fd)
{
    *resolver = (struct resolver){.fd = fd};
    struct __res_state settings = {0};
    if (fd < 0 || res_ninit(&settings) < 0)
        return;
    for (char **domain = settings.dnsrch; *domain; domain++)
        strv_add(&resolver->domains, *domain);
    res_nclose(&settings);
    (void)gethostname(resolver->own_name, sizeof(resolver->own_name) - 1);
    (void)setsockopt(fd, IPPROTO_IP, IP_PKTINFO, &(int){1}, sizeof(int));
}

void resolver_close(struct resolver *resolver)
{
    fd_close(&resolver->fd);
    strv_free(&resolver->domains);
}

/* The name without the search domain that it ends in. Its host is empty if it ends in none. */
static struct endpoint before_domain(const struct resolver *resolver, struct endpoint name)
{
    for (char *dot = name.host; (dot = strchr(dot, '.')); dot++) {
        STRV_EACH (domain, &resolver->domains) {
            if (strcasecmp(dot + 1, domain) == 0) {
                *dot = '\0';
                return name;
            }
        }
    }
    return (struct endpoint){0};
}

static bool anyone_may_reach(struct guest *guests, const struct endpoint *name)
{
    for (struct guest *guest = guests; guest; guest = guest->next)
        if (guest->door_fd >= 0 && access_allows_name(&guest->access, name))
            return true;
    return false;
}

/* A name that any guest may reach has an address for all: the door refuses the others, and knows who they are. */
static bool look_up(const struct resolver *resolver, struct proxy *proxy, struct guest *guests,
                    const struct dns_query *query, struct in_addr *ret)
{
    const struct endpoint *name = &query->name;
    struct endpoint stem = before_domain(resolver, *name);
    /* A program that has appended a search domain goes on to try the name without. */
    if (!name->host[0] || (stem.host[0] && anyone_may_reach(guests, &stem)))
        return false;
    if (anyone_may_reach(guests, name) && !endpoint_is_loopback(name)) {
        *ret = names_address_of(&proxy->names, name->host);
        return true;
    }
    if (endpoint_is_loopback(name) || strcasecmp(name->host, resolver->own_name) == 0 ||
        strcasecmp(stem.host, resolver->own_name) == 0) {
        ret->s_addr = htonl(INADDR_LOOPBACK);
        return true;
    }
    const struct endpoint *meant = strchr(stem.host, '.') ? &stem : name;
    if (query->type == ns_t_a || query->type == ns_t_aaaa)
        proxy_deny(proxy, NULL, meant, meant, "the host is not in network.allow", NULL);
    return false;
}

void resolver_serve(const struct resolver *resolver, struct proxy *proxy, struct guest *guests)
{
    uint8_t data[LIMIT_DNS_QUERY_BYTES];
    struct sockaddr_in peer;
    /* Sent back as it came, this makes the answer come from the address that was asked. */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in_pktinfo))];
    struct iovec content = {data, sizeof(data)};
    struct msghdr message = {.msg_name = &peer,
                             .msg_namelen = sizeof(peer),
                             .msg_iov = &content,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    ssize_t size = recvmsg(resolver->fd, &message, MSG_DONTWAIT);
    struct dns_query query;
    if (size < 0 || !dns_query_parse(data, (size_t)size, &query))
        return;

    struct in_addr address;
    cleanup_buffer struct buffer answer = {0};
    dns_answer_write(data, &query, look_up(resolver, proxy, guests, &query, &address) ? &address : NULL, &answer);
    content = (struct iovec){answer.data, answer.size};
    (void)sendmsg(resolver->fd, &message, MSG_DONTWAIT);
}
