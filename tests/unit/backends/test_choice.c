/* The choice of backend and mode on hosts that the tests cannot be run on. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "backends/confine/choice/choice.h"

#define WITHOUT(mechanism) (1U << MECHANISM_##mechanism)
#define NO_NAMESPACES (WITHOUT(NAMESPACES) | WITHOUT(USER_NAMESPACES) | WITHOUT(OVERLAY) | WITHOUT(TMPFS_XATTRS))
#define NO_BWRAP (WITHOUT(BWRAP) | WITHOUT(BWRAP_OVERLAY))

static const struct policy agent = {
    .require = {REQUIRE_REQUIRED, REQUIRE_REQUIRED, REQUIRE_REQUIRED, REQUIRE_REQUIRED, REQUIRE_PREFERRED}};

static int choose(unsigned missing, struct choice_request request, struct choice *ret, struct error *err)
{
    struct host_features features = {0};
    for (int mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++)
        features.mechanisms[mechanism].reason = missing & 1U << mechanism ? "it is missing" : NULL;
    request.allowed_backends = UINT32_MAX;
    request.features = &features;
    return choice_make(&request, ret, err);
}

static void assert_chosen(unsigned missing, struct choice_request request, enum backend_id backend,
                          enum stage_mode mode)
{
    struct choice choice = {0};
    assert_int_equal(choose(missing, request, &choice, NULL), 0);
    assert_int_equal(choice.backend, backend);
    assert_int_equal(choice.mode, mode);
}

static void assert_refused(unsigned missing, struct choice_request request, const char *in_message, const char *in_hint)
{
    struct choice choice = {0};
    struct error err = {0};
    assert_true(choose(missing, request, &choice, &err) < 0);
    assert_int_equal(err.kind, ERROR_UNAVAILABLE);
    if (!strstr(err.message, in_message) || !strstr(err.hint, in_hint))
        fail_msg("%s; hint: %s", err.message, err.hint);
}

static void bubblewrap_serves_where_only_it_may_make_namespaces(void **state)
{
    (void)state;
    struct choice_request request = {.policy = &agent};
    assert_chosen(NO_NAMESPACES, request, BACKEND_BWRAP, MODE_OVERLAY);
    assert_chosen(NO_NAMESPACES | WITHOUT(BWRAP_OVERLAY), request, BACKEND_BWRAP, MODE_COPY);
}

static void a_container_takes_part_only_with_an_image(void **state)
{
    (void)state;
    struct policy policy = agent;
    struct choice_request request = {.policy = &policy};
    assert_refused(NO_NAMESPACES | NO_BWRAP, request, "process", "--require process=preferred");
    policy.container_image = "image";
    assert_chosen(NO_NAMESPACES | NO_BWRAP, request, BACKEND_CONTAINER, MODE_COPY);
    assert_chosen(0, request, BACKEND_NATIVE, MODE_OVERLAY);
    request = (struct choice_request){.backend = BACKEND_CONTAINER, .mode = MODE_DIRECT, .policy = &policy};
    assert_refused(0, request, "container (copy, worktree)", "--backend native --mode overlay");
}

static void required_limits_need_a_cgroup(void **state)
{
    (void)state;
    struct policy policy = agent;
    policy.require[DIMENSION_RESOURCES] = REQUIRE_REQUIRED;
    policy.limits.processes = 10;
    struct choice_request request = {.policy = &policy};
    assert_chosen(0, request, BACKEND_NATIVE, MODE_OVERLAY);
    assert_refused(WITHOUT(CGROUP), request, "cgroup", "{\"require\": {\"resources\": \"preferred\"}}");
}

static void an_old_tmpfs_takes_only_mode_tmpfs_away(void **state)
{
    (void)state;
    assert_chosen(WITHOUT(TMPFS_XATTRS), (struct choice_request){.policy = &agent}, BACKEND_NATIVE, MODE_OVERLAY);
    assert_refused(WITHOUT(TMPFS_XATTRS), (struct choice_request){.mode = MODE_TMPFS, .policy = &agent},
                   "native (overlay, copy, worktree, direct)", "--mode overlay");
}

/* Whatever is missing, the option in a refusal's hint is enough, and `auto` never ends up unconfined. */
static void every_host_gets_confinement_or_a_hint_that_works(void **state)
{
    (void)state;
    for (unsigned missing = 0; missing < 1U << MECHANISM_COUNT; missing++) {
        struct policy policy = agent;
        struct choice_request request = {.policy = &policy};
        struct choice choice = {0};
        struct error err = {0};
        if (choose(missing, request, &choice, &err) < 0 && strstr(err.hint, "--backend host --policy none"))
            continue;
        if (strstr(err.hint, "--require process=preferred"))
            policy.require[DIMENSION_PROCESS] = REQUIRE_PREFERRED;
        assert_int_equal(choose(missing, request, &choice, NULL), 0);
        assert_int_not_equal(choice.backend, BACKEND_HOST);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bubblewrap_serves_where_only_it_may_make_namespaces),
        cmocka_unit_test(a_container_takes_part_only_with_an_image),
        cmocka_unit_test(required_limits_need_a_cgroup),
        cmocka_unit_test(an_old_tmpfs_takes_only_mode_tmpfs_away),
        cmocka_unit_test(every_host_gets_confinement_or_a_hint_that_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
