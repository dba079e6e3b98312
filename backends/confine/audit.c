/* A fact that is missing counts against the sandbox. Besides what it reads back, a backend may state weaknesses that
 * it knows of in a list named "known_gaps", and name further mechanisms in "also"; neither can raise a verdict. */

#include "backends/confine/audit.h"

#include <linux/seccomp.h>

#include "backends/sys/linux/landlock.h"
#include "protocol/base/alloc.h"

const char *const audit_state_names[] = {"none", "partial", "enforced", NULL};

static int64_t number(const struct evidence *evidence, enum dimension dimension, const char *name, int64_t missing)
{
    const struct fact *fact = evidence_find(evidence, dimension, name);
    return fact && (fact->type == FACT_INT || fact->type == FACT_BOOL) ? fact->number : missing;
}

static const struct strv *texts(const struct evidence *evidence, enum dimension dimension, const char *name)
{
    const struct fact *fact = evidence_find(evidence, dimension, name);
    return fact && (fact->type == FACT_LIST || fact->type == FACT_TEXT) ? &fact->texts : NULL;
}

static bool may_hold(const struct strv *list, const char *item)
{
    return !list || strv_contains(list, item);
}

static bool has_own_namespace(const struct evidence *evidence, enum dimension dimension, const char *kind)
{
    cleanup_free char *name = xasprintf("%s_namespace", kind);
    cleanup_free char *host_name = xasprintf("host_%s_namespace", kind);
    int64_t own = number(evidence, dimension, name, 0);
    int64_t host = number(evidence, dimension, host_name, 0);
    return own != 0 && host != 0 && own != host;
}

static int64_t proven_abi(const struct evidence *evidence)
{
    return number(evidence, DIMENSION_FILESYSTEM, "landlock_abi", 0);
}

bool audit_closes_host_sockets(const struct evidence *evidence)
{
    return proven_abi(evidence) >= LANDLOCK_ABI_UNIX_SOCKETS;
}

static bool has_seccomp(const struct evidence *evidence)
{
    return number(evidence, DIMENSION_PROCESS, "seccomp_mode", 0) == SECCOMP_MODE_FILTER &&
           number(evidence, DIMENSION_PROCESS, "seccomp_filters_added", 0) > 0;
}

static bool has_capabilities(const struct evidence *evidence)
{
    return number(evidence, DIMENSION_PROCESS, "capabilities_permitted", -1) != 0;
}

static void mechanism_if(struct verdict *verdict, bool present, const char *name)
{
    if (present)
        strv_add(&verdict->mechanisms, name);
}

static void gap_if(struct verdict *verdict, bool open, const char *text)
{
    if (open)
        strv_add(&verdict->gaps, text);
}

/* One gap for each item of a list that ought to be empty. */
static void gap_for_each(struct verdict *verdict, const struct strv *items, const char *what)
{
    if (!items) {
        strv_take(&verdict->gaps, xasprintf("not checked: %s", what));
        return;
    }
    STRV_EACH (item, items)
        strv_take(&verdict->gaps, xasprintf("%s: %s", what, item));
}

static void judge_filesystem(const struct evidence *evidence, struct verdict *verdict)
{
    const enum dimension self = DIMENSION_FILESYSTEM;
    bool own_root = has_own_namespace(evidence, self, "mount") && !number(evidence, self, "host_root", true);
    int64_t abi = proven_abi(evidence);
    mechanism_if(verdict, own_root, "mount-namespace");
    mechanism_if(verdict, abi > 0, "landlock");
    if (verdict->mechanisms.count == 0)
        return;

    gap_if(verdict, has_capabilities(evidence), "the command holds capabilities");
    gap_for_each(verdict, texts(evidence, self, "daemon_paths_reachable"), "the daemon's own files can be reached");
    if (own_root) {
        gap_for_each(verdict, texts(evidence, self, "unexpected_writable_mounts"), "a mount is writable");
        return;
    }
    gap_if(verdict, abi < LANDLOCK_ABI_TRUNCATE && number(evidence, self, "can_truncate_outside", true),
           "this kernel's Landlock does not stop truncating files");
    gap_if(verdict, number(evidence, self, "can_chmod_outside", true),
           "the mode, times and attributes of the caller's files outside the workspace can be changed");
    gap_if(verdict,
           !audit_closes_host_sockets(evidence) && number(evidence, self, "can_connect_outside", true) &&
               may_hold(texts(evidence, DIMENSION_NETWORK, "socket_families"), "unix"),
           "the host's Unix sockets can be reached by path");
}

static void judge_process(const struct evidence *evidence, struct verdict *verdict)
{
    const enum dimension self = DIMENSION_PROCESS;
    bool own_pids = has_own_namespace(evidence, self, "pid");
    bool own_ipc = has_own_namespace(evidence, self, "ipc");
    bool scoped = proven_abi(evidence) >= LANDLOCK_ABI_SCOPES && !number(evidence, self, "shared_processes", false);
    mechanism_if(verdict, own_pids, "pid-namespace");
    mechanism_if(verdict, has_seccomp(evidence), "seccomp");
    mechanism_if(verdict, scoped, "landlock");
    if (verdict->mechanisms.count == 0)
        return;

    bool no_new_privs = number(evidence, self, "no_new_privs", false);
    mechanism_if(verdict, own_ipc, "ipc-namespace");
    mechanism_if(verdict, has_own_namespace(evidence, self, "user"), "user-namespace");
    mechanism_if(verdict, no_new_privs, "no-new-privs");
    gap_if(verdict, !own_pids && !scoped, "the caller's other processes can be signalled");
    gap_if(verdict, !own_ipc && number(evidence, self, "can_use_sysv_ipc", true),
           "the host's System V IPC objects can be reached");
    gap_if(verdict, !has_seccomp(evidence), "no seccomp filter limits system calls");
    gap_if(verdict, !no_new_privs, "set-id programs can gain privilege");
    gap_if(verdict, has_capabilities(evidence), "the command holds capabilities");
}

static void judge_network(const struct evidence *evidence, struct verdict *verdict)
{
    const enum dimension self = DIMENSION_NETWORK;
    if (has_own_namespace(evidence, self, "network")) {
        strv_add(&verdict->mechanisms, "network-namespace");
        mechanism_if(verdict, texts(evidence, self, "proxy"), "proxy");
        const struct strv *interfaces = texts(evidence, self, "interfaces");
        gap_if(verdict, !interfaces || interfaces->count > (size_t)strv_contains(interfaces, "lo"),
               "an interface other than loopback is up");
        return;
    }
    const struct strv *families = texts(evidence, self, "socket_families");
    bool has_ip = may_hold(families, "inet") || may_hold(families, "inet6");
    if (!has_seccomp(evidence) || (has_ip && number(evidence, self, "can_use_ip_directly", true)))
        return;
    strv_add(&verdict->mechanisms, "seccomp");
    mechanism_if(verdict, texts(evidence, self, "proxy"), "proxy");
    gap_if(verdict,
           proven_abi(evidence) < LANDLOCK_ABI_SCOPES && number(evidence, self, "can_connect_abstract", true) &&
               may_hold(families, "unix"),
           "the host's abstract Unix sockets can be reached");
}

/* A filtered environment hides nothing from a command that can read the client's in /proc. */
static void judge_environment(const struct evidence *evidence, struct verdict *verdict)
{
    const enum dimension self = DIMENSION_ENVIRONMENT;
    bool shielded = has_own_namespace(evidence, DIMENSION_PROCESS, "pid") || proven_abi(evidence) > 0;
    if (!shielded || !texts(evidence, self, "variables"))
        return;
    strv_add(&verdict->mechanisms, "allow-list");
    gap_for_each(verdict, texts(evidence, self, "inherited_descriptors"), "a descriptor is inherited");
}

static void judge_resources(const struct evidence *evidence, struct verdict *verdict)
{
    static const struct {
        const char *fact;
        const char *mechanism;
        const char *gap;
    } limits[] = {
        {"cgroup_memory_bytes", "cgroup", NULL},
        {"cgroup_processes", "cgroup", NULL},
        {"cgroup_cpu_ms", "cgroup", NULL},
        {"rlimit_memory_bytes", "rlimit", "no cgroup: memory is limited for each process, and their sum is sampled"},
        {"rlimit_processes", "rlimit", "no cgroup: the number of processes is sampled, so a burst can pass the limit"},
        {"rlimit_cpu_ms", "rlimit", "no cgroup: CPU time is limited for each process, and their sum is sampled"},
        {"tmpfs_layer_bytes", "tmpfs", NULL},
        {"sampled_layer_bytes", "sampling", "the size of the layer is sampled, so a burst can pass the limit"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        if (number(evidence, DIMENSION_RESOURCES, limits[i].fact, 0) <= 0)
            continue;
        mechanism_if(verdict, !strv_contains(&verdict->mechanisms, limits[i].mechanism), limits[i].mechanism);
        gap_if(verdict, limits[i].gap, limits[i].gap);
    }
}

static void conclude(const struct evidence *evidence, enum dimension dimension, struct verdict *verdict)
{
    if (verdict->mechanisms.count == 0)
        return;
    const struct strv *also = texts(evidence, dimension, "also");
    if (also)
        strv_extend(&verdict->mechanisms, also);
    const struct strv *known_gaps = texts(evidence, dimension, "known_gaps");
    if (known_gaps)
        strv_extend(&verdict->gaps, known_gaps);
    verdict->state = verdict->gaps.count > 0 ? AUDIT_PARTIAL : AUDIT_ENFORCED;
}

void audit_compute(const struct evidence *evidence, struct audit *ret)
{
    static void (*const judges[DIMENSION_COUNT])(const struct evidence *, struct verdict *) = {
        [DIMENSION_FILESYSTEM] = judge_filesystem, [DIMENSION_PROCESS] = judge_process,
        [DIMENSION_NETWORK] = judge_network,       [DIMENSION_ENVIRONMENT] = judge_environment,
        [DIMENSION_RESOURCES] = judge_resources,
    };
    *ret = (struct audit){.full = true};
    for (enum dimension dimension = 0; dimension < DIMENSION_COUNT; dimension++) {
        struct verdict *verdict = &ret->dimensions[dimension];
        judges[dimension](evidence, verdict);
        conclude(evidence, dimension, verdict);
        if (dimension != DIMENSION_RESOURCES && verdict->state != AUDIT_ENFORCED)
            ret->full = false;
    }
}

void audit_free(struct audit *audit)
{
    for (size_t i = 0; i < DIMENSION_COUNT; i++) {
        strv_free(&audit->dimensions[i].mechanisms);
        strv_free(&audit->dimensions[i].gaps);
    }
}
