#include "daemon/proxy/upstream.h"

#include <ctype.h>
#include <strings.h>

#include "daemon/proxy/address.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define SCHEME "http://"
#define DEFAULT_PORT 80
#define SEPARATORS ", \t"

static void append_unescaped(struct buffer *out, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '%' && i + 2 < size && isxdigit((unsigned char)text[i + 1]) &&
            isxdigit((unsigned char)text[i + 2])) {
            buffer_append_byte(out, (char)strtol((char[]){text[i + 1], text[i + 2], '\0'}, NULL, 16));
            i += 2;
        } else {
            buffer_append_byte(out, text[i]);
        }
    }
}

static void append_authorization(struct buffer *out, const char *user, size_t size)
{
    cleanup_buffer struct buffer plain = {0};
    append_unescaped(&plain, user, size);
    if (!memchr(user, ':', size))
        buffer_append_byte(&plain, ':');
    buffer_append_string(out, "Proxy-Authorization: Basic ");
    base64_encode(out, plain.data, plain.size);
    buffer_append_string(out, "\r\n");
}

int upstream_parse(const char *url, struct endpoint *ret, struct buffer *headers, struct error *err)
{
    if (strncasecmp(url, SCHEME, strlen(SCHEME)) == 0)
        url += strlen(SCHEME);
    else if (strstr(url, "://"))
        return error_raise(err, ERROR_UNAVAILABLE, "the upstream proxy must be an http:// one");

    const char *user_end = strrchr(url, '@');
    const char *host = user_end ? user_end + 1 : url;
    if (endpoint_parse(host, strcspn(host, "/"), ret) < 0)
        return error_raise(err, ERROR_INVALID_PARAMS, "the upstream proxy's URL has no valid host");
    if (ret->port == 0)
        ret->port = DEFAULT_PORT;
    if (user_end)
        append_authorization(headers, url, (size_t)(user_end - url));
    return 0;
}

static bool network_has(char *entry, const struct endpoint *target)
{
    char *slash = strchr(entry, '/');
    *slash = '\0';
    char *end = NULL;
    unsigned long bits = strtoul(slash + 1, &end, 10);
    union address network;
    union address address;
    return end > slash + 1 && !*end && bits <= 128 && address_parse(entry, 0, &network) == 0 &&
           address_parse(target->host, 0, &address) == 0 && address_is_in(&address, &network, (unsigned)bits);
}

/* An entry of no_proxy is "*", a network, an address, or a name with all beneath it; the last two may have a port. */
static bool exemption_has(char *entry, const struct endpoint *target)
{
    if (string_equal(entry, "*"))
        return true;
    if (strchr(entry, '/'))
        return network_has(entry, target);
    char *name = entry + strspn(entry, "*.");
    cleanup_free char *beneath = xasprintf("*.%s", name);
    char *rules[] = {name, beneath, NULL};
    return host_rules_allow(&(struct strv){.items = rules, .count = 2}, target);
}

static const char *get_either(const struct strv *env, const char *lower, const char *upper)
{
    const char *value = strv_getenv(env, lower);
    if (!value || !value[0])
        value = strv_getenv(env, upper);
    return value && value[0] ? value : NULL;
}

const char *upstream_choose(const struct strv *env, const struct endpoint *target, bool is_tunnel)
{
    cleanup_free char *exemptions = xstrdup_or_null(get_either(env, "no_proxy", "NO_PROXY"));
    for (char *rest = exemptions, *entry; (entry = strsep(&rest, SEPARATORS));)
        if (exemption_has(entry, target))
            return NULL;
    const char *url =
        is_tunnel ? get_either(env, "https_proxy", "HTTPS_PROXY") : get_either(env, "http_proxy", "HTTP_PROXY");
    return url ? url : get_either(env, "all_proxy", "ALL_PROXY");
}
