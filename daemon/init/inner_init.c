/* The init inside a sandbox that bubblewrap or a container engine built. Runs as the caller, without capabilities. */

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backends/confine/bwrap/session.h"
#include "backends/confine/inner/inner.h"
#include "backends/confine/loopback.h"
#include "backends/confine/mount_calls.h"
#include "backends/confine/root_ruleset.h"
#include "backends/confine/seccomp_filter.h"
#include "backends/sys/privilege.h"
#include "daemon/init/init.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

static int cgroup_fd; /* the run's, which only the outer init can move a process into; or -1 */

/* What the engine sets by itself, or copies from the caller's configuration. */
static bool is_engine_variable(const char *name)
{
    return string_equal(name, "HOME") || string_equal(name, "TERM") || string_starts_with(name, "SANDBOXD_TEST_") ||
           strcasestr(name, "_proxy");
}

/* An image says where its tools are, through the environment that its first process gets. */
static void adopt_image_environment(struct strv *env)
{
    for (char **variable = environ; *variable; variable++) {
        cleanup_free char *name = xmemdup(*variable, strcspn(*variable, "="));
        const char *value = getenv(name);
        const char *given = strv_getenv(env, name);
        if (!value || is_engine_variable(name) || (given && !string_equal(name, "PATH")))
            continue;
        cleanup_free char *merged = given ? xasprintf("%s:%s", value, given) : xstrdup(value);
        strv_setenv(env, name, merged);
    }
}

/* Every tool makes these. */
static void expect_kernel_mounts(struct sandbox *sandbox)
{
    cleanup_strv struct strv points = {0};
    mount_points_list("/proc/self", &points);
    STRV_EACH (point, &points)
        if (path_is_within(point, "/dev") || path_is_within(point, "/proc"))
            strv_add(&sandbox->writable, point);
}

static int prepare(struct sandbox *sandbox, struct error *err)
{
    struct plan *plan = &sandbox->plan;
    bool uses_image = backend_traits[plan->backend].uses_image;
    /* Under a rootless engine, the caller may appear as another user. */
    plan->credentials.uid = getuid();
    expect_kernel_mounts(sandbox);
    evidence_append(&sandbox->ready.evidence, DIMENSION_FILESYSTEM, "also", uses_image ? "container" : "bubblewrap");

    if (uses_image)
        adopt_image_environment(&plan->env);

    int r = uses_image ? 0 : bwrap_shield_kernel(&plan->view, err);
    if (r >= 0)
        r = privilege_drop_capabilities(err);
    if (r >= 0 && !uses_image)
        r = root_ruleset_write(sandbox, false, err);
    if (r >= 0 && plan->network != NETWORK_HOST)
        r = loopback_open_doors(sandbox, err);
    return r < 0 || uses_image || plan->joins ? r : bwrap_session_offer(sandbox, err);
}

static bool ask_admission(int control_fd)
{
    cleanup_fd int answer_fd = -1;
    int their_fd = -1;
    if (socket_pair_new(&answer_fd, &their_fd) < 0)
        return false;
    int r = message_send(control_fd, INNER_ADMIT, NULL, &(struct fd_list){{their_fd}, 1});
    close(their_fd);
    char admitted = 0;
    return r >= 0 && TEMP_FAILURE_RETRY(read(answer_fd, &admitted, 1)) == 1;
}

/* If the outer init cannot move this process, rlimits take over, and the evidence says so. */
static int confine(struct sandbox *sandbox, struct error *err)
{
    if (cgroup_fd >= 0 && ask_admission(sandbox->control_fd)) {
        sandbox->limiter.cgroup_fd = cgroup_fd;
        sandbox->limiter.procs_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
        int r = limiter_enter(&sandbox->limiter, &sandbox->ready.evidence, err);
        if (r < 0)
            return r;
        evidence_set_bool(&sandbox->ready.evidence, DIMENSION_RESOURCES, "in_cgroup", true);
    }
    int r = root_ruleset_enforce(sandbox, err);
    return r < 0 ? r : seccomp_filter_install(sandbox, true, err);
}

static void confined(struct sandbox *sandbox)
{
    if (evidence_find(&sandbox->ready.evidence, DIMENSION_RESOURCES, "in_cgroup"))
        sandbox->limiter.cgroup_fd = cgroup_fd;
}

static void check_mounts(struct record *record, struct error *mismatch)
{
    while (record->size > 0 && !record->failed) {
        cleanup_free char *target = record_get_string(record);
        uint64_t device = (uint64_t)record_get_int(record);
        uint64_t inode = (uint64_t)record_get_int(record);
        struct stat status;
        if (target && (stat(target, &status) < 0 || status.st_dev != device || status.st_ino != inode))
            error_format_kind(mismatch, ERROR_CONFLICT, "%s was replaced while the run was starting", target);
    }
}

static int receive_context(struct sandbox *sandbox, struct error *mismatch)
{
    cleanup_message struct message message = {0};
    if (message_receive(sandbox->control_fd, &message) <= 0 || message.type != INNER_CONTEXT)
        return -EPROTO;
    struct record record = message_record(&message);
    size_t cgroups = (size_t)record_get_range(&record, 0, message.fds.count > 0);
    cgroup_fd = cgroups ? TAKE_FD(message.fds.fds[0]) : -1;
    sandbox->dial_fd = message.fds.count > cgroups ? TAKE_FD(message.fds.fds[cgroups]) : -1;
    size_t size = 0;
    const char *host = record_get_bytes(&record, &size);
    if (size != sizeof(sandbox->host))
        return -EPROTO;
    memcpy(&sandbox->host, host, size);
    record_get_strv(&record, &sandbox->ready.warnings);
    record_get_strv(&record, &sandbox->writable);
    check_mounts(&record, mismatch);
    return record_end(&record);
}

int inner_main(const char *channel)
{
    static const struct backend inner_backend = {.prepare = prepare, .confine = confine, .confined = confined};
    static struct sandbox sandbox;
    sandbox_init(&sandbox);
    sandbox.backend = &inner_backend;

    cleanup_message struct message run = {0};
    struct error err = {0};
    sandbox.control_fd = channel[0] == '/' ? socket_connect(channel) : (int)strtol(channel, NULL, 10);
    int r = sandbox.control_fd < 0 ? sandbox.control_fd : receive_context(&sandbox, &err);
    if (r >= 0 &&
        (message_receive(sandbox.control_fd, &run) <= 0 || run.type != INNER_RUN || run.fds.count != SANDBOX_STREAMS))
        r = -EPROTO;
    if (r < 0) {
        fprintf(stderr, "cannot reach the init outside the sandbox: %s\n", strerror(-r));
        return EXIT_FAILURE;
    }
    if (err.code < 0 || sandbox_load(&sandbox, &run, &err) < 0)
        sandbox_fail(&sandbox, &err);
    init_run(&sandbox);
}
