#include "daemon/proxy/http.h"
#include "protocol/base/alloc.h"
#include "tests/unit/policy/unit.h"

#define cleanup_request CLEANUP(http_request_free)

static ssize_t parse(const char *text, struct http_request *out)
{
    return http_request_parse(text, strlen(text), out, NULL);
}

TEST(a_request_is_rewritten_for_its_origin)
{
    cleanup_request struct http_request request = {0};
    const char *head = "POST http://u:p@A.test?q#f HTTP/1.1\r\nHost: b.test\r\nProxy-Authorization: x\r\n"
                       "Connection: keep-alive\r\nContent-Length:  2 \r\n\r\n";
    cleanup_free char *text = xasprintf("%sab", head);
    assert_int_equal(parse(text, &request), strlen(head));
    assert_int_equal(request.target.port, 80);

    cleanup_buffer struct buffer out = {0};
    http_request_write(&request, NULL, &out);
    assert_string_equal(out.data,
                        "POST /?q HTTP/1.1\r\nHost: a.test\r\nContent-Length: 2\r\nConnection: close\r\n\r\n");
}

TEST(an_unfinished_head_waits_for_more_up_to_the_limit)
{
    const char *head = "CONNECT [::1]:443 HTTP/1.1\r\nA: b\r\n\r\n";
    cleanup_request struct http_request request = {0};
    for (size_t size = 0; size < strlen(head); size++)
        assert_int_equal(http_request_parse(head, size, &request, NULL), 0);
    assert_int_equal(parse(head, &request), strlen(head));
    assert_null(request.path);

    cleanup_free char *endless = xasprintf("GET http://a/ HTTP/1.1\r\nA: %*s", LIMIT_HTTP_HEAD_BYTES, "");
    assert_int_equal(parse(endless, &(struct http_request){0}), -E2BIG);
}

TEST(ambiguous_requests_are_refused)
{
    STRV_EACH (head,
               &LIST("GET / HTTP/1.1", "GET https://a/ HTTP/1.1", "GET http://a/ HTTP/2", "GET  http://a/ HTTP/1.1",
                     "GET http:///x HTTP/1.1", "CONNECT a HTTP/1.1", "connect http://a/ HTTP/1.1", "GET",
                     "\x16\x03\x01", "GET http://a/ HTTP/1.1\r\nA : b", "GET http://a/ HTTP/1.1\r\nA: b\r\n c",
                     "GET http://a/ HTTP/1.1\r\nA: b\rC: d", "PUT http://a/ HTTP/1.1\r\nContent-Length: -1",
                     "PUT http://a/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 1",
                     "PUT http://a/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
                     "PUT http://a/ HTTP/1.1\r\nTransfer-Encoding: gzip",
                     "PUT http://a/ HTTP/1.0\r\nTransfer-Encoding: chunked")) {
        cleanup_request struct http_request request = {0};
        cleanup_free char *text = xasprintf("%s\r\n\r\n", head);
        if (parse(text, &request) >= 0)
            fail_msg("accepted: %s", head);
    }
}

TEST(a_chunked_body_ends_at_the_same_byte_however_it_arrives)
{
    const char *body = "3;x=y\r\n0\r\n\r\nA\r\n0123456789\r\n0\r\nT: v\r\n\r\n";
    cleanup_free char *stream = xasprintf("%sGET http://other/ HTTP/1.1\r\n\r\n", body);
    for (size_t step = 1; step <= strlen(stream); step++) {
        struct http_body scanner = {.state = BODY_CHUNK_SIZE};
        size_t taken = 0;
        for (size_t come = 0; come < strlen(stream);) {
            come = MIN(come + step, strlen(stream));
            ssize_t size = http_body_scan(&scanner, stream + taken, come - taken);
            assert_true(size >= 0);
            taken += (size_t)size;
        }
        assert_int_equal(taken, strlen(body));
        assert_int_equal(scanner.state, BODY_DONE);
    }
}

TEST(malformed_chunks_are_refused)
{
    STRV_EACH (body, &LIST("1\nx\r\n", "0x1\r\n", "-1\r\n", "ffffffffffffffff\r\n", "1\r\nxy\r\n",
                           "0\r\nGET http://a/ HTTP/1.1\r\n"))
        assert_int_equal(http_body_scan(&(struct http_body){.state = BODY_CHUNK_SIZE}, body, strlen(body)), -EBADMSG);
}

TEST(a_final_response_says_that_the_connection_closes)
{
    const char *head = "HTTP/1.1 200 OK\r\nconnection: keep-alive\r\nA: b\r\n\r\n";
    cleanup_buffer struct buffer response = {0};
    int status = 0;
    assert_int_equal(http_response_parse(head, strlen(head), &status, &response), strlen(head));
    assert_int_equal(status, 200);
    assert_string_equal(response.data,
                        "HTTP/1.1 200 OK\r\nA: b\r\nConnection: close\r\nProxy-Connection: close\r\n\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_rewritten_for_its_origin),
        cmocka_unit_test(an_unfinished_head_waits_for_more_up_to_the_limit),
        cmocka_unit_test(ambiguous_requests_are_refused),
        cmocka_unit_test(a_chunked_body_ends_at_the_same_byte_however_it_arrives),
        cmocka_unit_test(malformed_chunks_are_refused),
        cmocka_unit_test(a_final_response_says_that_the_connection_closes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
