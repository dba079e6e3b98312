/* What a change of policy means for a live sandbox, for each key and in both directions. */
#include "tests/unit/policy/unit.h"

#include "daemon/server/workspace/policy_compare.h"
#include "protocol/policy/json/policy_json.h"

static struct policy resolved(const char *text)
{
    struct policy policy = {0};
    struct error err;
    if (policy_resolve_text(text, NULL, &policy, &err) < 0)
        fail_msg("%s: %s", text, err.message);
    return policy;
}

static void assert_key(const char *found, const char *expected, const char *policy)
{
    if (!string_equal(found ?: "no key", expected ?: "no key"))
        fail_msg("%s: %s, not %s", policy, found ?: "no key", expected ?: "no key");
}

static const struct {
    const char *loose;
    const char *tight;
    const char *key;
    bool is_live;     /* on backend native */
    bool is_unshared; /* the same */
} pairs[] = {
    {"{}", "{\"preset\":\"strict\"}", "preset", false, true},
    {"{\"network\":{\"mode\":\"host\"}}", "{}", "network.mode", false, true},
    {"{\"network\":{\"allow\":[\"a.test\"]}}", "{}", "network.mode", true, true},
    {"{\"network\":{\"allow\":[\"*.a.test\"]}}", "{\"network\":{\"allow\":[\"b.a.test:80\"]}}", "network.allow", true,
     true},
    {"{\"network\":{\"publish\":[3000,3001]}}", "{\"network\":{\"publish\":[3001]}}", "network.publish", true, true},
    {"{\"filesystem\":{\"read\":[\"/data\"]}}", "{}", "filesystem.read"},
    {"{\"filesystem\":{\"read\":[\"~\",\"~/.ssh\"]}}", "{\"filesystem\":{\"read\":[\"~\"]}}", "filesystem.read"},
    {"{\"filesystem\":{\"write\":[\"/data\"]}}", "{\"filesystem\":{\"read\":[\"/data\"]}}", "filesystem.write"},
    {"{}", "{\"filesystem\":{\"hide\":[\"/data\"]}}", "filesystem.hide", false, true},
    {"{}", "{\"filesystem\":{\"protect\":[\"src/\"]}}", "filesystem.protect", false, true},
    {"{}", "{\"filesystem\":{\"home\":\"empty\"}}", "filesystem.home", false, true},
    {"{}", "{\"masks\":[{\"pattern\":\"key\"}]}", "masks", false, true},
    {"{\"unmask\":[\".env\"]}", "{}", "unmask", false, true},
    {"{\"env\":{\"allow\":[\"APP_*\"]}}", "{\"env\":{\"allow\":[\"APP_ONE\"]}}", "env.allow"},
    {"{}", "{\"commands\":{\"node_permissions\":true}}", "commands.node_permissions"},
    {"{}", "{\"limits\":{\"memory_bytes\":1073741824}}", "limits.memory_bytes"},
    {"{\"limits\":{\"processes\":200}}", "{\"limits\":{\"processes\":100}}", "limits.processes"},
    {"{}", "{\"limits\":{\"cpu_ms\":1000}}", "limits.cpu_ms"},
    {"{}", "{\"limits\":{\"layer_bytes\":1073741824}}", "limits.layer_bytes", true, true},
    {"{}", "{\"require\":{\"resources\":\"required\"}}", "require"},
    {"{}", "{\"commands\":{\"deny\":[\"rm\"]},\"filesystem\":{\"sensitive\":[\"x\"]}}", NULL, true},
};

TEST(each_key_is_tighter_in_one_direction)
{
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        cleanup_policy struct policy loose = resolved(pairs[i].loose);
        cleanup_policy struct policy tight = resolved(pairs[i].tight);
        assert_key(policy_tighter_key(&loose, &tight, BACKEND_NATIVE), pairs[i].key, pairs[i].tight);
        assert_key(policy_tighter_key(&tight, &loose, BACKEND_NATIVE), NULL, pairs[i].loose);
        assert_key(policy_unshared_key(&tight, &loose, BACKEND_NATIVE), pairs[i].is_unshared ? pairs[i].key : NULL,
                   pairs[i].loose);
    }
}

TEST(only_live_parts_are_taken_over)
{
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        cleanup_policy struct policy loose = resolved(pairs[i].loose);
        cleanup_policy struct policy tight = resolved(pairs[i].tight);
        cleanup_policy struct policy held = policy_with_live_parts(&loose, &tight, true);
        assert_string_equal(held.text, pairs[i].is_live ? tight.text : loose.text);
        assert_string_equal(held.hash, pairs[i].is_live ? tight.hash : loose.hash);
    }
}

TEST(without_doors_only_the_list_changes)
{
    cleanup_policy struct policy built = resolved("{\"network\":{\"allow\":[\"a.test\"],\"publish\":[3000]}}");
    cleanup_policy struct policy other = resolved("{\"network\":{\"allow\":[\"b.test\"]}}");
    cleanup_policy struct policy none = resolved("{}");
    cleanup_policy struct policy under_other = policy_with_live_parts(&built, &other, false);
    cleanup_policy struct policy under_none = policy_with_live_parts(&built, &none, false);
    assert_string_equal(policy_tighter_key(&under_other, &other, BACKEND_BWRAP), "network.publish");
    assert_string_equal(policy_tighter_key(&under_none, &none, BACKEND_BWRAP), "network.mode");
}

TEST(what_looks_looser_and_may_not_be_is_tighter)
{
    static const char *const changes[][3] = {
        {"{\"masks\":[{\"pattern\":\".env\",\"mode\":\"readonly\"}]}", "{}", "masks"},
        {"{\"filesystem\":{\"protect\":[\"*.c\",\"!a.c\"]}}", "{\"filesystem\":{\"protect\":[\"*.c\"]}}",
         "filesystem.protect"},
        {"{\"unmask\":[\"*.key\"]}", "{\"unmask\":[\"*.key\",\"!a.key\"]}", "unmask"},
        {"{\"filesystem\":{\"write\":[\"/a\"]}}", "{\"filesystem\":{\"write\":[\"/a\"],\"read\":[\"/a/b\"]}}",
         "filesystem.write"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        cleanup_policy struct policy held = resolved(changes[i][0]);
        cleanup_policy struct policy wanted = resolved(changes[i][1]);
        assert_key(policy_tighter_key(&held, &wanted, BACKEND_NATIVE), changes[i][2], changes[i][1]);
    }
}

TEST(some_keys_matter_on_some_backends)
{
    cleanup_policy struct policy plain = resolved("{}");
    cleanup_policy struct policy image = resolved("{\"container\":{\"image\":\"other\"}}");
    cleanup_policy struct policy reads = resolved("{\"filesystem\":{\"read\":[\"/data\"]}}");
    assert_null(policy_tighter_key(&plain, &image, BACKEND_NATIVE));
    assert_string_equal(policy_tighter_key(&plain, &image, BACKEND_CONTAINER), "container.image");
    assert_string_equal(policy_unshared_key(&plain, &reads, BACKEND_BWRAP), "filesystem.read");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_key_is_tighter_in_one_direction),
        cmocka_unit_test(only_live_parts_are_taken_over),
        cmocka_unit_test(without_doors_only_the_list_changes),
        cmocka_unit_test(what_looks_looser_and_may_not_be_is_tighter),
        cmocka_unit_test(some_keys_matter_on_some_backends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
