/* What the proxy reads: a confined command's requests, servers' responses, hosts and the upstream proxy's URL. */
#include "daemon/proxy/dns.h"
#include "daemon/proxy/http.h"
#include "daemon/proxy/upstream.h"
#include "tests/fuzz/fuzz.h"

static bool endpoints_equal(const struct endpoint *a, const struct endpoint *b)
{
    return string_equal(a->host, b->host) && a->port == b->port && a->is_address == b->is_address;
}

/* Where the body ends, or -1 if it is malformed, when bytes arrive `step` at a time. */
static ssize_t body_end(struct http_body body, const char *data, size_t size, size_t step)
{
    size_t taken = 0;
    for (size_t arrived = 0; arrived < size && body.state != BODY_DONE;) {
        arrived = MIN(arrived + step, size);
        ssize_t more = http_body_scan(&body, data + taken, arrived - taken);
        if (more < 0)
            return -1;
        taken += more;
        PROPERTY(taken <= arrived);
    }
    return (ssize_t)taken;
}

/* The next hop must read the same target and the same body as the one that the allow-list was asked about. */
static void check_request(const char *data, size_t size)
{
    CLEANUP(http_request_free) struct http_request request = {0};
    CLEANUP(http_request_free) struct http_request forwarded = {0};
    struct error err;
    ssize_t head = http_request_parse(data, size, &request, &err);
    if (head <= 0)
        return;
    PROPERTY((size_t)head <= size && request.target.port != 0);

    cleanup_buffer struct buffer written = {0};
    http_request_write(&request, "", &written);
    PROPERTY(http_request_parse(written.data, written.size, &forwarded, &err) == (ssize_t)written.size);
    PROPERTY(endpoints_equal(&request.target, &forwarded.target));
    PROPERTY(!request.path ||
             (request.body.state == forwarded.body.state && request.body.remaining == forwarded.body.remaining));

    size_t rest = size - head;
    PROPERTY(body_end(request.body, data + head, rest, rest) == body_end(request.body, data + head, rest, 3));
}

static void check_response(const char *data, size_t size)
{
    cleanup_buffer struct buffer head = {0};
    cleanup_buffer struct buffer head_again = {0};
    int status = 0;
    int status_again = 0;
    if (http_response_parse(data, size, &status, &head) <= 0)
        return;
    PROPERTY(http_response_parse(head.data, head.size, &status_again, &head_again) == (ssize_t)head.size);
    PROPERTY(status_again == status);
}

static void check_host_rule(const char *text)
{
    struct host_rule rule;
    struct host_rule again;
    if (host_rule_parse(text, &rule) < 0)
        return;
    cleanup_free char *spelling = host_rule_format(&rule);
    PROPERTY(host_rule_parse(spelling, &again) == 0);
    PROPERTY(endpoints_equal(&rule.endpoint, &again.endpoint) && rule.subdomains == again.subdomains);
}

static void check_upstream(const char *text)
{
    struct endpoint upstream;
    cleanup_buffer struct buffer headers = {0};
    struct error err;
    if (upstream_parse(text, &upstream, &headers, &err) == 0 && headers.size > 0)
        PROPERTY(strchr(headers.data, '\n') == headers.data + headers.size - 1);

    cleanup_strv struct strv env = {0};
    strv_setenv(&env, "https_proxy", "proxy.example:3128");
    strv_setenv(&env, "no_proxy", text);
    const char *chosen = upstream_choose(&env, &(struct endpoint){.host = "a.example", .port = 443}, true);
    PROPERTY(!chosen || string_equal(chosen, "proxy.example:3128"));
}

static void check_dns(const uint8_t *data, size_t size)
{
    struct dns_query query;
    struct dns_query again;
    if (!dns_query_parse(data, size, &query))
        return;
    cleanup_buffer struct buffer answer = {0};
    dns_answer_write(data, &query, &(struct in_addr){1}, &answer);
    PROPERTY(query.size <= size && answer.size <= query.size + 16);
    PROPERTY(!dns_query_parse((const uint8_t *)answer.data, answer.size, &again));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_free char *text = xmemdup(data, size);
    check_request((const char *)data, size);
    check_response((const char *)data, size);
    check_dns(data, size);
    check_host_rule(text);
    check_upstream(text);
    return 0;
}
