#include "daemon/proxy/http.h"

#include <ctype.h>
#include <strings.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define DIGITS "0123456789"
#define TOKEN_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" DIGITS "!#$%&'*+-.^_`|~"
#define SCHEME "http://"
#define VERSION "HTTP/1."
#define CONNECTION_HEADER "Connection:"
#define HTTP_PORT 80
#define SWITCHING_PROTOCOLS 101
#define CHUNK_LINE_BYTES 4096

static int malformed(struct error *err, const char *what)
{
    return error_raise(err, ERROR_INVALID_REQUEST, "%s", what);
}

static bool has_control_bytes(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (((unsigned char)text[i] < ' ' && text[i] != '\t') || text[i] == 0x7f)
            return true;
    return false;
}

/* Cuts a whole head into its lines. Returns as the parsers do. */
static ssize_t head_split(const char *data, size_t size, struct strv *lines, struct error *err)
{
    const char *end = data + MIN(size, LIMIT_HTTP_HEAD_BYTES);
    if (size == 0)
        return 0;
    if (!memmem(data, (size_t)(end - data), "\n\r\n", 3) && !memmem(data, (size_t)(end - data), "\n\n", 2)) {
        if (size >= LIMIT_HTTP_HEAD_BYTES)
            return error_raise(err, ERROR_LIMIT_EXCEEDED, "the headers exceed %d bytes", LIMIT_HTTP_HEAD_BYTES);
        return data[0] >= 'A' && data[0] <= 'z' ? 0 : malformed(err, "this is not HTTP");
    }
    for (const char *at = data;;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        size_t length = (size_t)(newline - at) - (newline > at && newline[-1] == '\r');
        if (length == 0)
            return lines->count > 0 ? newline + 1 - data : malformed(err, "the first line is empty");
        if (has_control_bytes(at, length))
            return malformed(err, "a header holds a control character");
        strv_take(lines, xmemdup(at, length));
        at = newline + 1;
    }
}

/* Cuts "Name: value" in two, in place. Returns the value, or NULL. */
static char *header_split(char *line)
{
    size_t length = strspn(line, TOKEN_BYTES);
    if (length == 0 || line[length] != ':')
        return NULL;
    line[length] = '\0';
    char *value = line + length + 1 + strspn(line + length + 1, " \t");
    for (size_t size = strlen(value); size > 0 && strchr(" \t", value[size - 1]);)
        value[--size] = '\0';
    return value;
}

static void make_lower_case(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

/* Collects what the head's Connection headers list, in lower case and sorted. */
static void find_connection_options(const struct strv *lines, struct strv *out)
{
    for (size_t i = 1; i < lines->count; i++) {
        if (strncasecmp(lines->items[i], CONNECTION_HEADER, strlen(CONNECTION_HEADER)) != 0)
            continue;
        cleanup_free char *list = xstrdup(lines->items[i] + strlen(CONNECTION_HEADER));
        make_lower_case(list);
        char *rest = NULL;
        for (char *option = strtok_r(list, ", \t", &rest); option; option = strtok_r(NULL, ", \t", &rest))
            strv_add(out, option);
    }
    strv_sort_unique(out);
}

static int compare_option(const void *name, const void *item)
{
    return strcmp(name, *(char *const *)item);
}

/* Whether a header is meant for this hop alone (RFC 9110, 7.6.1). Bodies pass as they are framed, so the headers that
 * frame them stay whatever Connection says: without them the next hop would read a body as another message. */
static bool is_hop_header(const char *name, const struct strv *connection_options)
{
    static const char *const always[] = {"connection", "keep-alive", NULL};
    static const char *const framing[] = {"content-length", "transfer-encoding", NULL};
    cleanup_free char *lower = xstrdup(name);
    make_lower_case(lower);
    if (names_find(always, lower) >= 0 || string_starts_with(lower, "proxy-"))
        return true;
    return connection_options->count > 0 && names_find(framing, lower) < 0 &&
           bsearch(lower, connection_options->items, connection_options->count, sizeof(char *), compare_option);
}

static int parse_url(const char *url, struct http_request *request, struct error *err)
{
    if (strncasecmp(url, SCHEME, strlen(SCHEME)) != 0)
        return malformed(err, "a proxy takes an http:// URL, or CONNECT for anything else");
    const char *authority = url + strlen(SCHEME);
    const char *path = authority + strcspn(authority, "/?#");
    const char *user_end = memrchr(authority, '@', (size_t)(path - authority));
    if (user_end)
        authority = user_end + 1;
    if (endpoint_parse(authority, (size_t)(path - authority), &request->target) < 0)
        return malformed(err, "the URL has no valid host");
    if (request->target.port == 0)
        request->target.port = HTTP_PORT;
    request->path = xasprintf("%s%.*s", path[0] == '/' ? "" : "/", (int)strcspn(path, "#"), path);
    return 0;
}

static int parse_request_line(char *line, struct http_request *request, struct error *err)
{
    const char *method = strsep(&line, " ");
    const char *target = strsep(&line, " ");
    if (!line || !method[0] || method[strspn(method, TOKEN_BYTES)] || strchr(target, '\t') ||
        !(string_equal(line, VERSION "0") || string_equal(line, VERSION "1")))
        return malformed(err, "the request line is not HTTP/1");
    request->method = xstrdup(method);
    request->minor_version = line[strlen(VERSION)] - '0';
    if (strcasecmp(method, "CONNECT") != 0)
        return parse_url(target, request, err);
    if (endpoint_parse(target, strlen(target), &request->target) < 0 || request->target.port == 0)
        return malformed(err, "CONNECT takes host:port");
    return 0;
}

/* Returns 1 for a header that frames the body, and 0 for any other. */
static int parse_framing(const char *name, const char *value, struct http_request *request, struct error *err)
{
    if (strcasecmp(name, "Transfer-Encoding") == 0) {
        request->body.state = BODY_CHUNK_SIZE;
        return strcasecmp(value, "chunked") == 0 && request->minor_version == 1
                   ? 1
                   : malformed(err, "the transfer encoding is unknown");
    }
    if (strcasecmp(name, "Content-Length") != 0)
        return 0;
    size_t digits = strspn(value, DIGITS);
    if (digits == 0 || digits > 18 || value[digits])
        return malformed(err, "Content-Length is not a number");
    request->body.remaining = strtoull(value, NULL, 10);
    request->body.state = request->body.remaining > 0 ? BODY_COUNTED : BODY_DONE;
    return 1;
}

static int parse_request_headers(const struct strv *lines, struct http_request *request, struct error *err)
{
    cleanup_strv struct strv options = {0};
    find_connection_options(lines, &options);
    int framings = 0;
    for (size_t i = 1; i < lines->count; i++) {
        char *name = lines->items[i];
        const char *value = header_split(name);
        int r = value ? parse_framing(name, value, request, err) : malformed(err, "a header is malformed");
        if (r < 0)
            return r;
        framings += r;
        /* The proxy takes part in an upgrade, so it asks the next hop for the same one. That to HTTP/2 is only an
         * offer, and is void without the HTTP2-Settings that Connection names. */
        bool is_upgrade = strcasecmp(name, "Upgrade") == 0;
        if (is_upgrade && strcasecmp(value, "h2c") == 0)
            continue;
        request->upgrades |= is_upgrade;
        if (is_upgrade ||
            (!is_hop_header(name, &options) && strcasecmp(name, "Host") != 0 && strcasecmp(name, "Max-Forwards") != 0))
            buffer_printf(&request->headers, "%s: %s\r\n", name, value);
    }
    return framings > 1 ? malformed(err, "the body has more than one length") : 0;
}

ssize_t http_request_parse(const char *data, size_t size, struct http_request *out, struct error *err)
{
    cleanup_strv struct strv lines = {0};
    ssize_t head_size = head_split(data, size, &lines, err);
    if (head_size <= 0)
        return head_size;
    int r = parse_request_line(lines.items[0], out, err);
    if (r == 0)
        r = parse_request_headers(&lines, out, err);
    return r < 0 ? r : head_size;
}

/* The status code in "HTTP/1.1 200 OK", or 0. */
static int parse_status_line(const char *line)
{
    if (!string_starts_with(line, VERSION) || strlen(line) < strlen(VERSION "1 200") ||
        line[strlen(VERSION "1")] != ' ')
        return 0;
    const char *code = line + strlen(VERSION "1 ");
    return strspn(code, DIGITS) == 3 && code[0] != '0' ? (int)strtol(code, NULL, 10) : 0;
}

/* Joins to its header each line that continues one, so that they are kept or dropped together. */
static void unfold(struct strv *lines)
{
    struct strv joined = {0};
    for (size_t i = 0; i < lines->count;) {
        struct buffer line = {0};
        buffer_append_string(&line, lines->items[i++]);
        while (joined.count > 0 && i < lines->count && strspn(lines->items[i], " \t") > 0)
            buffer_append_string(&line, lines->items[i++]);
        strv_take(&joined, buffer_take(&line));
    }
    strv_free(lines);
    *lines = joined;
}

ssize_t http_response_parse(const char *data, size_t size, int *ret_status, struct buffer *out)
{
    cleanup_strv struct strv lines = {0};
    ssize_t head_size = head_split(data, size, &lines, NULL);
    if (head_size <= 0)
        return head_size;
    *ret_status = parse_status_line(lines.items[0]);
    if (*ret_status == 0)
        return -EPROTO;

    cleanup_strv struct strv options = {0};
    unfold(&lines);
    find_connection_options(&lines, &options);
    bool switches = *ret_status == SWITCHING_PROTOCOLS;
    buffer_printf(out, "%s\r\n", lines.items[0]);
    for (size_t i = 1; i < lines.count; i++) {
        cleanup_free char *name = xmemdup(lines.items[i], strcspn(lines.items[i], ": \t"));
        if (!is_hop_header(name, &options) || (switches && strcasecmp(name, "Upgrade") == 0))
            buffer_printf(out, "%s\r\n", lines.items[i]);
    }
    if (switches)
        buffer_append_string(out, "Connection: Upgrade\r\n");
    else if (*ret_status >= 200)
        buffer_append_string(out, "Connection: close\r\nProxy-Connection: close\r\n");
    buffer_append_string(out, "\r\n");
    return head_size;
}

void http_request_write(const struct http_request *request, const char *proxy_headers, struct buffer *out)
{
    struct endpoint shown = request->target;
    if (request->path && shown.port == HTTP_PORT)
        shown.port = 0;
    cleanup_free char *authority = endpoint_format(&shown);
    if (!request->path) {
        buffer_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", authority, authority,
                      proxy_headers ? proxy_headers : "");
        return;
    }
    buffer_printf(out, "%s ", request->method);
    if (proxy_headers)
        buffer_printf(out, SCHEME "%s", authority);
    buffer_printf(out, "%s " VERSION "%d\r\nHost: %s\r\n%s%sConnection: %s\r\n\r\n", request->path,
                  request->minor_version, authority, buffer_string(&request->headers),
                  proxy_headers ? proxy_headers : "", request->upgrades ? "Upgrade" : "close");
}

/* Takes one line of chunked framing, given without its CRLF. */
static int body_take_line(struct http_body *body, const char *line)
{
    if (body->state == BODY_TRAILER) {
        body->state = line[0] ? BODY_TRAILER : BODY_DONE;
        return !line[0] || line[strspn(line, TOKEN_BYTES)] == ':' ? 0 : -EBADMSG;
    }
    if (body->state == BODY_CHUNK_END) {
        body->state = BODY_CHUNK_SIZE;
        return line[0] ? -EBADMSG : 0;
    }
    size_t digits = strspn(line, DIGITS "abcdefABCDEF");
    if (digits == 0 || digits > 15 || (line[digits] && line[digits] != ';'))
        return -EBADMSG;
    body->remaining = strtoull(line, NULL, 16);
    body->state = body->remaining > 0 ? BODY_CHUNK : BODY_TRAILER;
    return 0;
}

/* Returns how many bytes it took, which is 0 when the line is not whole yet. */
static ssize_t body_scan_line(struct http_body *body, const char *data, size_t size)
{
    const char *newline = memchr(data, '\n', MIN(size, CHUNK_LINE_BYTES));
    if (!newline)
        return size < CHUNK_LINE_BYTES ? 0 : -EBADMSG;
    size_t length = (size_t)(newline - data);
    if (length == 0 || newline[-1] != '\r' || has_control_bytes(data, length - 1))
        return -EBADMSG;
    cleanup_free char *line = xmemdup(data, length - 1);
    return body_take_line(body, line) < 0 ? -EBADMSG : (ssize_t)length + 1;
}

ssize_t http_body_scan(struct http_body *body, const char *data, size_t size)
{
    size_t taken = 0;
    while (taken < size && body->state != BODY_DONE) {
        if (body->state == BODY_COUNTED || body->state == BODY_CHUNK) {
            size_t step = MIN(size - taken, body->remaining);
            taken += step;
            body->remaining -= step;
            if (body->remaining == 0)
                body->state = body->state == BODY_CHUNK ? BODY_CHUNK_END : BODY_DONE;
            continue;
        }
        ssize_t step = body_scan_line(body, data + taken, size - taken);
        if (step <= 0)
            return step < 0 ? step : (ssize_t)taken;
        taken += (size_t)step;
    }
    return (ssize_t)taken;
}

void http_request_free(struct http_request *request)
{
    free(request->method);
    free(request->path);
    buffer_free(&request->headers);
    *request = (struct http_request){0};
}
