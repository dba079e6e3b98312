/* A plan arrives as it was sent, or not at all. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "protocol/wire/plan.h"

#define ONE(text) \
    { \
        .items = (char *[]){text, NULL}, .count = 1 \
    }

static struct view_entry entries[] = {
    {"/home/me", VIEW_PRIVATE, REASON_HOME},
    {"/out", VIEW_WRITE, REASON_WRITE},
    {"/out/key", VIEW_HIDDEN, REASON_HIDE},
    {"/out.d", VIEW_READ, REASON_READ},
};

static const struct plan example = {
    .kind = PLAN_SCRIPT,
    .backend = BACKEND_NATIVE,
    .credentials = {1000, 100, (gid_t[]){7, 8}, 2},
    .argv = ONE("echo \xff"),
    .env = ONE("A=b"),
    .home = "/home/me",
    .store = "/state/layers/1000",
    .view = {.entries = entries, .count = ARRAY_SIZE(entries)},
    .network = NETWORK_ALLOWLIST,
    .limits = {.processes = 8, .cpu_ms = 9},
};

static int decode(const struct buffer *encoded, size_t size, struct plan *out)
{
    return plan_decode(&(struct record){.data = encoded->data, .size = size}, out, NULL);
}

static void a_plan_survives_the_journey(void **state)
{
    (void)state;
    cleanup_buffer struct buffer encoded = {0};
    plan_encode(&example, &encoded);
    CLEANUP(plan_free) struct plan plan = {0};
    assert_int_equal(decode(&encoded, encoded.size, &plan), 0);
    assert_true(credentials_equal(&plan.credentials, &example.credentials));
    assert_string_equal(plan.argv.items[0], "echo \xff");
    assert_int_equal(view_find(&plan.view, "/out/file")->access, VIEW_WRITE);
    assert_int_equal(view_find(&plan.view, "/out/key/part")->access, VIEW_HIDDEN);
    assert_null(view_find(&plan.view, "/outside"));
    assert_null(plan.cwd);
    assert_int_equal(plan.network, NETWORK_ALLOWLIST);
    assert_memory_equal(&plan.limits, &example.limits, sizeof(plan.limits));
}

static void a_plan_that_is_cut_short_is_refused(void **state)
{
    (void)state;
    cleanup_buffer struct buffer encoded = {0};
    plan_encode(&example, &encoded);
    for (size_t size = 0; size < encoded.size; size++) {
        CLEANUP(plan_free) struct plan plan = {0};
        assert_true(decode(&encoded, size, &plan) < 0);
    }
}

static void an_unsound_view_or_no_program_is_refused(void **state)
{
    (void)state;
    struct plan unsound[] = {example, example, example, example, example};
    unsound[0].view = (struct view){(struct view_entry[]){entries[0], {"relative", VIEW_READ}}, 2};
    unsound[2].view = (struct view){(struct view_entry[]){entries[0], {"/out/../etc", VIEW_WRITE}}, 2};
    unsound[3].view = (struct view){(struct view_entry[]){entries[1], entries[0]}, 2};
    unsound[4].view = (struct view){&entries[1], 1};
    unsound[1].argv = (struct strv){0};
    for (size_t i = 0; i < ARRAY_SIZE(unsound); i++) {
        cleanup_buffer struct buffer encoded = {0};
        plan_encode(&unsound[i], &encoded);
        CLEANUP(plan_free) struct plan plan = {0};
        assert_true(decode(&encoded, encoded.size, &plan) < 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_survives_the_journey),
        cmocka_unit_test(a_plan_that_is_cut_short_is_refused),
        cmocka_unit_test(an_unsound_view_or_no_program_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
