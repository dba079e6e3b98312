#include "backends/masks/placeholder.h"
#include "protocol/base/alloc.h"
#include "protocol/wire/mask_set.h"
#include "tests/unit/policy/unit.h"

#define OPAQUE "# " PLACEHOLDER_VALUE ": this file is masked\n"

static struct mask_set set_of(struct strv hidden, char *readonly)
{
    struct mask_set set = {0};
    STRV_EACH (path, &hidden)
        mask_set_add(&set, &(struct mask){.path = path, .mode = MASK_HIDE});
    mask_set_add(&set, &(struct mask){.path = readonly, .mode = MASK_READONLY});
    mask_set_sort(&set);
    return set;
}

/* '-' and '.' sort before '/', so a directory's entries do not follow it directly. */
TEST(lookups_go_by_whole_components)
{
    cleanup_mask_set struct mask_set set = set_of(LIST("a-b", "a.c", "a/b", "ro/x"), "ro");
    assert_string_equal(mask_set_find(&set, "a/b/c")->path, "a/b");
    assert_null(mask_set_find(&set, "a"));
    assert_null(mask_set_find(&set, "a/bc"));
    assert_null(mask_set_find(&set, ""));
    assert_string_equal(mask_set_find(&set, "ro/x")->path, "ro/x");
    assert_string_equal(mask_set_find(&set, "ro/y")->path, "ro");
    assert_string_equal(mask_set_find_beneath(&set, "a")->path, "a/b");
    assert_string_equal(mask_set_find_beneath(&set, "")->path, "a-b");
    assert_null(mask_set_find_beneath(&set, "a/b"));
}

static int round_trip(char *path)
{
    cleanup_mask_set struct mask_set set = set_of(LIST(path), "ro");
    cleanup_buffer struct buffer encoded = {0};
    pass_mask_set(PASS_WRITE(&encoded), &set);
    struct record record = {.data = encoded.data, .size = encoded.size};
    cleanup_mask_set struct mask_set decoded = {0};
    pass_mask_set(PASS_READ(&record), &decoded);
    return record_end(&record) == 0 && mask_set_find(&decoded, path) ? 0 : -EBADMSG;
}

TEST(decoding_refuses_paths_that_leave_the_source)
{
    assert_int_equal(round_trip("a/.../b"), 0);
    STRV_EACH (path, &LIST("", "/a", "a/../b", "a//b", "a/", ".", "ro"))
        assert_int_equal(round_trip(path), -EBADMSG);
}

static void assert_placeholder(const char *content, const char *expected)
{
    cleanup_buffer struct buffer out = {0};
    placeholder_render(content, strlen(content), &out);
    assert_string_equal(out.data, expected);
}

TEST(a_placeholder_keeps_names_and_nothing_else)
{
    assert_placeholder("\xef\xbb\xbf# OLD=secret\r\nA=secret # note\r\n\r\nexport B = 'x'\r\nC=",
                       "A=" PLACEHOLDER_VALUE "\nexport B=" PLACEHOLDER_VALUE "\nC=" PLACEHOLDER_VALUE "\n");
    assert_placeholder("A=\"one\\\"\nSECRET=two\"\nB=one\\\nSECRET=two\n",
                       "A=" PLACEHOLDER_VALUE "\nB=" PLACEHOLDER_VALUE "\n");
}

TEST(what_only_looks_like_an_assignment_is_not_kept)
{
    assert_placeholder("c2VjcmV0IGtleQ==\n", OPAQUE);
    assert_placeholder("A=1\n-----BEGIN KEY-----\nSECRET=\n", OPAQUE);
    assert_placeholder("A='never closed\nSECRET=x\n", OPAQUE);
    assert_placeholder("", OPAQUE);
}

TEST(a_name_without_a_value_is_kept_only_if_plainly_a_name)
{
    STRV_EACH (secret, &LIST("JBSWY3DPEHPK3PXPJBSWY3DPEE======\n", "JBSWY3DPEHPK3PX=", "JBSWYDP=\r\n",
                             "EE======", "JBSWY3DPEE====== # mail\n", "c2VjcmV0IGtleQo= label\n", "JBSWYDPEHPKPXPJB=\n",
                             "c2Vj_mV0IGtleQo=\n", "JBSWY3DPEHPK3PXP_EE=\n", "JBSWY3DPEE = \n"))
        assert_placeholder(secret, OPAQUE);
    assert_placeholder("S3_KEY=\nJBSWY3DPEE======\nPASSWORD= # unset\nname = x\n",
                       "S3_KEY=" PLACEHOLDER_VALUE "\nPASSWORD=" PLACEHOLDER_VALUE "\nname=" PLACEHOLDER_VALUE "\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lookups_go_by_whole_components),
        cmocka_unit_test(decoding_refuses_paths_that_leave_the_source),
        cmocka_unit_test(a_placeholder_keeps_names_and_nothing_else),
        cmocka_unit_test(what_only_looks_like_an_assignment_is_not_kept),
        cmocka_unit_test(a_name_without_a_value_is_kept_only_if_plainly_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
