#include "protocol/wire/jobs.h"
#include "tests/unit/policy/unit.h"

TEST(a_request_arrives_with_its_arguments_and_any_bytes_in_its_paths)
{
    const struct job_request sent = {
        .kind = JOB_STORE_GC,
        .workspace = {.source = "/a\xff\n", .mode = MODE_COPY, .is_live = true},
        .policy = "null",
        .params = "{}",
        .arguments.gc = {LIST("w_1", "w_2"), .undo_ms = INT64_MAX},
    };
    cleanup_message struct message message = {0};
    job_request_encode(&sent, &message.payload);

    CLEANUP(job_request_free) struct job_request got = {0};
    assert_int_equal(job_request_decode(&message, &got), 0);
    assert_true(got.kind == JOB_STORE_GC && got.workspace.mode == MODE_COPY && got.workspace.is_live);
    assert_string_equal(got.workspace.source, "/a\xff\n");
    assert_null(got.workspace.id);
    assert_string_equal(got.arguments.gc.keep.items[1], "w_2");
    assert_true(got.arguments.gc.undo_ms == INT64_MAX);
}

TEST(a_reply_that_is_cut_short_anywhere_is_refused)
{
    const struct job_reply sent = {.warnings = LIST("w"), .run = {.cursor = 7, .staging = {"a\0b", 3}}};
    cleanup_message struct message message = {0};
    job_reply_encode(&sent, &message.payload);

    cleanup_job_reply struct job_reply whole = {0};
    assert_int_equal(job_reply_decode(&message, &whole), 0);
    assert_true(whole.run.cursor == 7 && whole.run.staging.size == 3);
    while (message.payload.size > 0) {
        buffer_truncate(&message.payload, message.payload.size - 1);
        cleanup_job_reply struct job_reply part = {0};
        assert_int_equal(job_reply_decode(&message, &part), -EBADMSG);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_arrives_with_its_arguments_and_any_bytes_in_its_paths),
        cmocka_unit_test(a_reply_that_is_cut_short_anywhere_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
