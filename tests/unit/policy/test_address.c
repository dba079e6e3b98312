/* The rules on hosts and addresses. No test here opens a connection or asks a resolver. */

#include "daemon/proxy/address.h"
#include "daemon/proxy/upstream.h"
#include "protocol/base/alloc.h"
#include "tests/unit/policy/unit.h"

static union address address_of(const char *text, uint16_t port)
{
    union address address;
    assert_int_equal(address_parse(text, port, &address), 0);
    return address;
}

static struct endpoint endpoint_of(const char *text)
{
    struct endpoint endpoint;
    assert_int_equal(endpoint_parse(text, strlen(text), &endpoint), 0);
    return endpoint;
}

static void assert_scope(enum address_scope scope, struct strv texts)
{
    STRV_EACH (text, &texts) {
        union address address = address_of(text, 80);
        if (address_scope_of(&address) != scope)
            fail_msg("%s is not %s", text, address_scope_names[scope]);
        assert_int_equal(address_is_allowed(&address, &LIST("example.test")), scope == SCOPE_PUBLIC);
    }
}

TEST(only_public_addresses_are_allowed_by_a_name)
{
    assert_scope(SCOPE_LOOPBACK, LIST("127.0.0.1", "127.255.255.254", "::1"));
    assert_scope(SCOPE_UNSPECIFIED, LIST("0.0.0.0", "0.1.2.3", "::"));
    assert_scope(SCOPE_LINK_LOCAL, LIST("169.254.0.1", "169.254.255.255", "fe80::1", "febf::1"));
    assert_scope(SCOPE_PRIVATE, LIST("10.0.0.1", "172.16.0.0", "172.31.255.255", "192.168.1.1", "100.64.0.0",
                                     "100.127.255.255", "fc00::1", "fd12::1"));
    assert_scope(SCOPE_MAPPED,
                 LIST("::ffff:127.0.0.1", "::ffff:203.0.113.1", "64:ff9b::10.0.0.1", "2002:7f00:1::", "2001::1"));
    assert_scope(SCOPE_RESERVED, LIST("224.0.0.1", "255.255.255.255", "ff02::1", "::127.0.0.1", "64:ff9b:1::1"));
    assert_scope(SCOPE_PUBLIC, LIST("203.0.113.1", "172.15.255.255", "172.32.0.0", "100.63.255.255", "100.128.0.0",
                                    "2001:db8::1", "64:ff9b::203.0.113.1"));
}

TEST(a_list_can_name_an_address_and_its_port)
{
    union address address = address_of("10.0.0.7", 8080);
    assert_true(address_is_allowed(&address, &LIST("10.0.0.7")));
    assert_true(address_is_allowed(&address, &LIST("10.0.0.7:8080")));
    assert_false(address_is_allowed(&address, &LIST("10.0.0.7:80", "10.0.0.8")));
    address = address_of("::1", 80);
    assert_true(address_is_allowed(&address, &LIST("[0:0::1]:80")));
    assert_false(address_is_allowed(&address, &LIST("localhost", "127.0.0.1")));
}

TEST(rules_match_whole_labels)
{
    static const struct {
        char *rule;
        const char *target;
        bool expected;
    } cases[] = {
        {"a.test", "A.Test.:443", true},      {"a.test", "b.a.test:443", false},
        {"a.test", "ba.test:443", false},     {"a.test", "a.test.b.test:443", false},
        {"*.a.test", "c.b.a.test:1", true},   {"*.a.test", "a.test:443", false},
        {"*.a.test", "ba.test:443", false},   {"a.test:80", "a.test:443", false},
        {"*.a.test:80", "b.a.test:80", true},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct endpoint target = endpoint_of(cases[i].target);
        if (host_rules_allow(&LIST(cases[i].rule), &target) != cases[i].expected)
            fail_msg("%s against %s", cases[i].rule, cases[i].target);
    }
}

TEST(odd_spellings_of_hosts_are_refused)
{
    STRV_EACH (text, &LIST("", "*", "*.", "a..b", "a b", "127.1", "2130706433", "0x7f000001", "0177.0.0.1", "1.2.3.4.",
                           "a:0", "a:65536", "a:", "a:8x", "[::1", "[a]", "fe80::1%eth0", "http://a", "a/b", "u@a",
                           "*.1.2.3.4", "a.*.b")) {
        struct host_rule rule;
        if (host_rule_parse(text, &rule) == 0)
            fail_msg("\"%s\" was accepted", text);
    }
}

static const char *chosen(struct strv env, const char *target, bool is_tunnel)
{
    struct endpoint endpoint = endpoint_of(target);
    const char *url = upstream_choose(&env, &endpoint, is_tunnel);
    return url ? url : "direct";
}

TEST(the_upstream_follows_the_scheme_and_no_proxy)
{
    assert_string_equal(chosen(LIST("http_proxy=a", "HTTP_PROXY=b", "HTTPS_PROXY=c"), "x.test:80", false), "a");
    assert_string_equal(chosen(LIST("http_proxy=a", "HTTPS_PROXY=c"), "x.test:443", true), "c");
    assert_string_equal(chosen(LIST("http_proxy=a"), "x.test:443", true), "direct");
    assert_string_equal(chosen(LIST("https_proxy=", "ALL_PROXY=d"), "x.test:443", true), "d");
    assert_string_equal(chosen(LIST("all_proxy=d", "no_proxy=*"), "x.test:443", true), "direct");

    struct strv env = LIST("all_proxy=d", "NO_PROXY=.a.test, b.test:81,10.0.0.0/8,::1");
    STRV_EACH (target, &LIST("a.test:1", "x.a.test:1", "b.test:81", "10.9.9.9:1", "[::1]:1"))
        assert_string_equal(chosen(env, target, true), "direct");
    STRV_EACH (target, &LIST("xa.test:1", "b.test:82", "11.0.0.1:1"))
        assert_string_equal(chosen(env, target, true), "d");
}

TEST(an_upstream_url_gives_credentials_and_never_leaks_them)
{
    struct endpoint upstream;
    cleanup_buffer struct buffer headers = {0};
    assert_int_equal(upstream_parse("http://Aladdin:open%20sesam%65@p.test:3128/", &upstream, &headers, NULL), 0);
    assert_string_equal(upstream.host, "p.test");
    assert_int_equal(upstream.port, 3128);
    assert_string_equal(headers.data, "Proxy-Authorization: Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==\r\n");

    STRV_EACH (url, &LIST("socks5://u:hunter2@p.test", "http://u:hunter2@")) {
        struct error err = {0};
        assert_true(upstream_parse(url, &upstream, &headers, &err) < 0);
        assert_null(strstr(err.message, "hunter2"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_public_addresses_are_allowed_by_a_name),
        cmocka_unit_test(a_list_can_name_an_address_and_its_port),
        cmocka_unit_test(rules_match_whole_labels),
        cmocka_unit_test(odd_spellings_of_hosts_are_refused),
        cmocka_unit_test(the_upstream_follows_the_scheme_and_no_proxy),
        cmocka_unit_test(an_upstream_url_gives_credentials_and_never_leaks_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
