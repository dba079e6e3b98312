/* sandboxd-launcher: the only process that forks for the daemon. See requests.h. */

#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "backends/confine/inner/inner.h"
#include "backends/confine/native/namespaces.h"
#include "backends/confine/seccomp_filter.h"
#include "daemon/launcher/launcher.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/text.h"

#define SETTLE_RETRY_MS 20

static const struct request_type {
    int (*launch)(struct launcher *launcher, struct message *request, struct error *err);
    size_t least_fds;
    size_t most_fds;
} request_types[] = {
    [LAUNCH_PROBE] = {launch_probe, 1, 1},
    [LAUNCH_WORKER] = {launch_worker, 1, 1},
    [LAUNCH_RUN] = {launch_run, 1 + SANDBOX_STREAMS, MESSAGE_MAX_FDS - 1},
    [LAUNCH_REFRESH] = {launch_refresh, 1, MESSAGE_MAX_FDS},
    [LAUNCH_MEMORY_STORE] = {launch_memory_store, 1, 1},
    [LAUNCH_ANCHOR] = {launch_anchor, 1, 2},
    [LAUNCH_MOUNT_HELPER] = {launch_mount_helper, 3, MESSAGE_MAX_FDS - 1},
};

static int dispatch(struct launcher *launcher, struct message *request, struct error *err)
{
    const struct request_type *type = request->type < ARRAY_SIZE(request_types) ? &request_types[request->type] : NULL;
    if (!type || !type->launch || request->fds.count < type->least_fds || request->fds.count > type->most_fds)
        return error_raise(err, ERROR_INTERNAL, "the launcher got a malformed request of type %u", request->type);
    return type->launch(launcher, request, err);
}

/* Returns false at the end of the socket. */
static bool take_request(struct launcher *launcher)
{
    cleanup_message struct message request = {0};
    int r = message_receive(LAUNCHER_SOCKET_FD, &request);
    if (r < 0 && r != -EAGAIN)
        log_error("the launcher cannot read a request: %s", strerror(-r));
    if (r <= 0)
        return r == -EAGAIN || r == -EMFILE || r == -EBADMSG;

    struct error err = {0};
    if (dispatch(launcher, &request, &err) < 0 && request.fds.count > 0)
        failure_send(request.fds.fds[0], &err);
    return true;
}

static bool variable_is_needed(const char *variable)
{
    static const char *const prefixes[] = {
        "PATH=",          "JOURNAL_STREAM=",
#ifdef SANDBOXD_TEST_HOOKS
        "SANDBOXD_TEST_", "ASAN_OPTIONS=",   "UBSAN_OPTIONS=", "LSAN_OPTIONS=",
#endif
    };
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (string_starts_with(variable, prefixes[i]))
            return true;
    return false;
}

/* A daemon that was started on demand has all of its user's environment. Every init is a copy of this process, so the
 * memory itself is wiped. */
static void scrub_environment(void)
{
    static struct strv kept;
    static char *none[] = {NULL};
    for (char **variable = environ; *variable; variable++) {
        if (variable_is_needed(*variable))
            strv_add(&kept, *variable);
        explicit_bzero(*variable, strlen(*variable));
    }
    environ = kept.items ? kept.items : none;
}

static int open_worker(void)
{
    char path[PATH_MAX] = {0};
    char *slash = readlink("/proc/self/exe", path, sizeof(path) - 1) < 0 ? NULL : strrchr(path, '/');
    if (!slash)
        return -ENOENT;
    *slash = '\0';
    cleanup_free char *worker = xasprintf("%s/sandboxd-worker", path);
    int fd = open(worker, O_PATH | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* Returns a descriptor that tells of ended children. Commands inherit what is not reset here. */
static int take_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, number == SIGPIPE ? SIG_IGN : SIG_DFL);
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    return sigprocmask(SIG_SETMASK, &children, NULL) < 0 ? -1 : signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
}

static int launcher_start(struct launcher *launcher, struct error *err)
{
    scrub_environment();
    /* A signal from the daemon's terminal is the daemon's to act on. */
    (void)setsid();
    umask(022);
    int lifeline[2];
    if (fcntl(LAUNCHER_SOCKET_FD, F_SETFD, FD_CLOEXEC) < 0 || close_range(LAUNCHER_SOCKET_FD + 1, UINT_MAX, 0) < 0 ||
        chdir("/") < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0 || pipe2(lifeline, O_CLOEXEC) < 0)
        return error_set(err, -errno, "cannot start the launcher");
    launcher->lifeline_fd = lifeline[0];
    launcher->worker_fd = open_worker();
    host_facts_read(&launcher->host);
    if (launcher->cgroup_dir)
        cgroups_take_over(&launcher->children, launcher->cgroup_dir);
    int r = seccomp_filter_compile(err);
    /* Every page that the launcher holds makes each fork slower. */
    malloc_trim(0);
    return r;
}

/* Returns the timeout of the next poll. */
static int plan_wait(struct launcher *launcher, struct pollfd *blank_fds, bool unsettled)
{
    int64_t now_ms = monotonic_ms();
    int64_t blanks_ms = blanks_watch(&launcher->blanks, blank_fds);
    int64_t due_ms = MIN(blanks_ms, unsettled ? now_ms + SETTLE_RETRY_MS : INT64_MAX);
    return due_ms == INT64_MAX ? -1 : (int)MAX(due_ms - now_ms, 0);
}

static int serve(struct launcher *launcher)
{
    enum {
        MOUNTS,
        CHILDREN,
        REQUESTS,
        BLANKS
    };
    struct pollfd fds[BLANKS + LIMIT_BLANK_CALLERS] = {
        [MOUNTS] = {open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC), POLLPRI},
        [CHILDREN] = {take_signals(), POLLIN},
        [REQUESTS] = {LAUNCHER_SOCKET_FD, POLLIN},
    };
    if (fds[MOUNTS].fd < 0 || fds[CHILDREN].fd < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return -errno;
    namespaces_probe();

    for (;;) {
        bool unsettled = children_are_unsettled(&launcher->children);
        int wait_ms = plan_wait(launcher, fds + BLANKS, unsettled);
        if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), wait_ms)) < 0)
            return -errno;

        if (fds[MOUNTS].revents)
            blanks_discard(&launcher->blanks);
        blanks_tend(launcher, fds + BLANKS);
        if (fds[REQUESTS].revents && !take_request(launcher))
            return 0;
        struct signalfd_siginfo signal;
        bool ended = fds[CHILDREN].revents && read(fds[CHILDREN].fd, &signal, sizeof(signal)) > 0;
        if (ended || unsettled)
            children_reap(&launcher->children, launcher->cgroup_dir);
    }
}

int main(int argc, char **argv)
{
    if (argc == 3 && string_equal(argv[1], INNER_OPTION))
        return inner_main(argv[2]);
    if (argc < 2 || argc > 3 || argv[1][0] != '/') {
        fputs("sandboxd-launcher is a part of sandboxd, and is started by it\n", stderr);
        return 2;
    }
    static struct launcher launcher;
    launcher.state_dir = argv[1];
    launcher.cgroup_dir = argv[2];

    struct error err = {0};
    int r = launcher_start(&launcher, &err);
    if (r == 0 && (r = serve(&launcher)) < 0)
        error_set(&err, r, "the launcher cannot go on");
    if (r < 0)
        log_error("%s", err.message);
    /* Not exit(): a leak checker cannot inspect a process that is not dumpable. */
    _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
