/* A verdict follows from the evidence, and no missing or weaker fact goes unnoticed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "backends/confine/audit.h"
#include "protocol/base/text.h"

#define FILESYSTEM DIMENSION_FILESYSTEM
#define PROCESS DIMENSION_PROCESS
#define NETWORK DIMENSION_NETWORK
#define ENVIRONMENT DIMENSION_ENVIRONMENT

/* The least that makes an audit full: a number, or else a list of at most one item. */
static const struct sample {
    enum dimension dimension;
    const char *name;
    int64_t number;
    bool is_list;
    const char *item;
} sufficient[] = {
    {FILESYSTEM, "mount_namespace", 11},
    {FILESYSTEM, "host_mount_namespace", 1},
    {FILESYSTEM, "host_root", false},
    {FILESYSTEM, "daemon_paths_reachable", .is_list = true},
    {FILESYSTEM, "unexpected_writable_mounts", .is_list = true},
    {PROCESS, "pid_namespace", 12},
    {PROCESS, "host_pid_namespace", 2},
    {PROCESS, "ipc_namespace", 13},
    {PROCESS, "host_ipc_namespace", 3},
    {PROCESS, "seccomp_mode", 2},
    {PROCESS, "seccomp_filters_added", 2},
    {PROCESS, "no_new_privs", true},
    {PROCESS, "capabilities_permitted", 0},
    {NETWORK, "network_namespace", 14},
    {NETWORK, "host_network_namespace", 4},
    {NETWORK, "interfaces", .is_list = true, .item = "lo"},
    {ENVIRONMENT, "variables", .is_list = true, .item = "PATH"},
    {ENVIRONMENT, "inherited_descriptors", .is_list = true},
};

static void add(struct evidence *evidence, const struct sample *sample)
{
    if (!sample->is_list)
        evidence_set_int(evidence, sample->dimension, sample->name, sample->number);
    else if (sample->item)
        evidence_append(evidence, sample->dimension, sample->name, sample->item);
    else
        evidence_set_list(evidence, sample->dimension, sample->name, &(struct strv){0});
}

static struct audit audit_of(const char *left_out, const struct sample *extra)
{
    CLEANUP(evidence_free) struct evidence evidence = {0};
    for (size_t i = 0; i < ARRAY_SIZE(sufficient); i++)
        if (!string_equal(sufficient[i].name, left_out))
            add(&evidence, &sufficient[i]);
    if (extra)
        add(&evidence, extra);
    struct audit audit;
    audit_compute(&evidence, &audit);
    return audit;
}

static void no_evidence_is_no_isolation(void **state)
{
    (void)state;
    CLEANUP(audit_free) struct audit audit;
    audit_compute(&(struct evidence){0}, &audit);
    for (size_t i = 0; i < DIMENSION_COUNT; i++)
        assert_int_equal(audit.dimensions[i].state, AUDIT_NONE);
    assert_false(audit.full);
}

static void every_fact_is_needed(void **state)
{
    (void)state;
    CLEANUP(audit_free) struct audit whole = audit_of(NULL, NULL);
    assert_true(whole.full);
    for (size_t i = 0; i < ARRAY_SIZE(sufficient); i++) {
        CLEANUP(audit_free) struct audit audit = audit_of(sufficient[i].name, NULL);
        assert_int_not_equal(audit.dimensions[sufficient[i].dimension].state, AUDIT_ENFORCED);
        assert_false(audit.full);
    }
}

static void a_weaker_fact_lowers_its_dimension(void **state)
{
    (void)state;
    static const struct {
        struct sample fact;
        enum audit_state state;
    } cases[] = {
        {{FILESYSTEM, "mount_namespace", 1}, AUDIT_NONE},
        {{FILESYSTEM, "host_root", true}, AUDIT_NONE},
        {{FILESYSTEM, "unexpected_writable_mounts", .is_list = true, .item = "/usr"}, AUDIT_PARTIAL},
        {{FILESYSTEM, "daemon_paths_reachable", .is_list = true, .item = "/run/socket"}, AUDIT_PARTIAL},
        {{FILESYSTEM, "known_gaps", .is_list = true, .item = "a weakness"}, AUDIT_PARTIAL},
        {{PROCESS, "pid_namespace", 2}, AUDIT_PARTIAL},
        {{PROCESS, "seccomp_filters_added", 0}, AUDIT_PARTIAL},
        {{PROCESS, "capabilities_permitted", 1}, AUDIT_PARTIAL},
        {{NETWORK, "network_namespace", 4}, AUDIT_NONE},
        {{NETWORK, "interfaces", .is_list = true, .item = "eth0"}, AUDIT_PARTIAL},
        {{ENVIRONMENT, "inherited_descriptors", .is_list = true, .item = "7"}, AUDIT_PARTIAL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(audit_free) struct audit audit = audit_of(NULL, &cases[i].fact);
        const struct verdict *verdict = &audit.dimensions[cases[i].fact.dimension];
        assert_int_equal(verdict->state, cases[i].state);
        assert_int_equal(verdict->gaps.count > 0, cases[i].state == AUDIT_PARTIAL);
        assert_false(audit.full);
    }
}

static void only_a_cgroup_enforces_limits(void **state)
{
    (void)state;
    CLEANUP(audit_free)
    struct audit cgroup = audit_of(NULL, &(struct sample){DIMENSION_RESOURCES, "cgroup_processes", 8});
    CLEANUP(audit_free)
    struct audit rlimit = audit_of(NULL, &(struct sample){DIMENSION_RESOURCES, "rlimit_processes", 8});
    assert_int_equal(cgroup.dimensions[DIMENSION_RESOURCES].state, AUDIT_ENFORCED);
    assert_int_equal(rlimit.dimensions[DIMENSION_RESOURCES].state, AUDIT_PARTIAL);
    assert_true(rlimit.full);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_evidence_is_no_isolation),
        cmocka_unit_test(every_fact_is_needed),
        cmocka_unit_test(a_weaker_fact_lowers_its_dimension),
        cmocka_unit_test(only_a_cgroup_enforces_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
