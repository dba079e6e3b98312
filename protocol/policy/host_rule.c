#include "protocol/policy/host_rule.h"

#include <arpa/inet.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LABEL_BYTES 63
#define DIGITS "0123456789"

static int port_parse(const char *text, uint16_t *ret)
{
    size_t digits = strspn(text, DIGITS);
    long port = digits <= 5 && !text[digits] ? strtol(text, NULL, 10) : 0;
    if (port < 1 || port > UINT16_MAX)
        return -EINVAL;
    *ret = (uint16_t)port;
    return 0;
}

static bool address_parse(int family, const char *text, struct endpoint *endpoint)
{
    struct in6_addr address;
    endpoint->is_address =
        inet_pton(family, text, &address) == 1 && inet_ntop(family, &address, endpoint->host, sizeof(endpoint->host));
    return endpoint->is_address;
}

static int name_parse(char *text, struct endpoint *endpoint)
{
    size_t size = strlen(text);
    if (size > 0 && text[size - 1] == '.')
        text[--size] = '\0';
    if (size > HOST_NAME_BYTES)
        return -EINVAL;
    for (size_t i = 0; i <= size; i++)
        endpoint->host[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);

    for (const char *label = endpoint->host;;) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz-_" DIGITS);
        if (length == 0 || length > LABEL_BYTES || (label[length] && label[length] != '.'))
            return -EINVAL;
        if (!label[length]) {
            /* The resolver would read 127.1 or 0x7f000001 as an address. */
            struct in_addr address;
            return strspn(label, DIGITS) == length || inet_aton(endpoint->host, &address) ? -EINVAL : 0;
        }
        label += length + 1;
    }
}

int endpoint_parse(const char *text, size_t size, struct endpoint *ret)
{
    char copy[HOST_NAME_BYTES + sizeof(".:65535")];
    if (size >= sizeof(copy) || memchr(text, '\0', size))
        return -EINVAL;
    memcpy(copy, text, size);
    copy[size] = '\0';

    struct endpoint endpoint = {0};
    if (!address_parse(AF_INET6, copy, &endpoint)) {
        char *colon = strrchr(copy, ':');
        if (colon && copy[size - 1] != ']') {
            if (port_parse(colon + 1, &endpoint.port) < 0)
                return -EINVAL;
            *colon = '\0';
            size = (size_t)(colon - copy);
        }
        if (size > 2 && copy[0] == '[' && copy[size - 1] == ']') {
            copy[size - 1] = '\0';
            if (!address_parse(AF_INET6, copy + 1, &endpoint))
                return -EINVAL;
        } else if (!address_parse(AF_INET, copy, &endpoint) && name_parse(copy, &endpoint) < 0) {
            return -EINVAL;
        }
    }
    *ret = endpoint;
    return 0;
}

char *endpoint_format(const struct endpoint *endpoint)
{
    struct buffer text = {0};
    buffer_printf(&text, strchr(endpoint->host, ':') ? "[%s]" : "%s", endpoint->host);
    if (endpoint->port)
        buffer_printf(&text, ":%u", endpoint->port);
    return buffer_take(&text);
}

int host_rule_parse(const char *text, struct host_rule *ret)
{
    struct host_rule rule = {.subdomains = string_starts_with(text, "*.")};
    if (rule.subdomains)
        text += strlen("*.");
    if (endpoint_parse(text, strlen(text), &rule.endpoint) < 0 || (rule.subdomains && rule.endpoint.is_address))
        return -EINVAL;
    *ret = rule;
    return 0;
}

char *host_rule_format(const struct host_rule *rule)
{
    cleanup_free char *endpoint = endpoint_format(&rule->endpoint);
    return xasprintf("%s%s", rule->subdomains ? "*." : "", endpoint);
}

static bool rule_covers(const struct host_rule *rule, const struct host_rule *wanted)
{
    if (rule->endpoint.port && rule->endpoint.port != wanted->endpoint.port)
        return false;
    if (string_equal(rule->endpoint.host, wanted->endpoint.host))
        return rule->subdomains == wanted->subdomains;
    if (!rule->subdomains || wanted->endpoint.is_address)
        return false;
    for (const char *dot = wanted->endpoint.host; (dot = strchr(dot, '.')); dot++)
        if (string_equal(dot + 1, rule->endpoint.host))
            return true;
    return false;
}

static bool any_rule_covers(const struct strv *rules, const struct host_rule *wanted)
{
    STRV_EACH (text, rules) {
        struct host_rule rule;
        if (host_rule_parse(text, &rule) == 0 && rule_covers(&rule, wanted))
            return true;
    }
    return false;
}

bool host_rules_cover(const struct strv *rules, const char *wanted)
{
    struct host_rule rule;
    return host_rule_parse(wanted, &rule) == 0 && any_rule_covers(rules, &rule);
}

bool host_rules_allow(const struct strv *rules, const struct endpoint *target)
{
    return any_rule_covers(rules, &(struct host_rule){.endpoint = *target});
}

bool host_rules_name(const struct strv *rules, const struct endpoint *host)
{
    STRV_EACH (text, rules) {
        struct host_rule rule;
        struct host_rule wanted = {.endpoint = *host};
        if (host_rule_parse(text, &rule) < 0)
            continue;
        wanted.endpoint.port = rule.endpoint.port;
        if (rule_covers(&rule, &wanted))
            return true;
    }
    return false;
}
