/* sandboxd-launcher: starts every process that works for one user. See protocol/wire/launch_requests.h. */

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "backends/confine/choice/pairs.h"
#include "backends/confine/inner/inner.h"
#include "backends/confine/native/namespaces.h"
#include "backends/confine/seccomp_filter.h"
#include "daemon/launcher/launcher.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"
#include "protocol/wire/vouchers.h"

#define REAP_RETRY_MS 20
/* How long inits get to end their runs by themselves, and how long killed processes then get to go. */
#define ENDING_PATIENCE_MS (KILL_GRACE_MS + 1000)
#define ENDING_CHECK_MS 5
#define KILLED_PATIENCE_MS 10000

static const struct request_type {
    size_t least_fds;
    size_t most_fds;
    helper_function *helper;
    int64_t least_number;
    int64_t most_number; /* 0 where no number follows the credentials */
} request_types[] = {
    [LAUNCH_WORKER] = {1, 1, become_worker},
    [LAUNCH_RUN] = {1 + SANDBOX_STREAMS, MESSAGE_MAX_FDS - 1},
    [LAUNCH_REFRESH] = {2, 2, become_refresher},
    [LAUNCH_MEMORY_STORE] = {1, 1, make_memory_store, 1, INT64_MAX},
    [LAUNCH_ANCHOR] = {1, 2, become_anchor, 0, PID_RANGES},
    [LAUNCH_MOUNT_HELPER] = {3, MESSAGE_MAX_FDS - 1, become_mount_helper, 0, 1},
};

/* The server is not trusted. An unprivileged launcher cannot change its groups, and so need not check them. */
static int read_caller(const struct launcher *launcher, struct record *record, struct credentials *out,
                       struct error *err)
{
    pass_credentials(PASS_READ(record), out);
    if (!record->failed && out->uid == launcher->uid && (geteuid() != 0 || voucher_exists(launcher->state_dir, out)))
        return 0;
    error_raise(err, ERROR_PERMISSION_DENIED, "no client of uid %u has had the groups that were asked for",
                launcher->uid);
    return error_hint(err, "connect again, and run a command in the workspace");
}

static int start_helper(struct launcher *launcher, helper_function *helper, struct helper_request *request,
                        struct error *err)
{
    pid_t pid = fork();
    if (pid < 0)
        return error_set(err, -errno, "cannot start a helper process");
    if (pid > 0) {
        children_add(&launcher->children, pid, 0);
        return 0;
    }
    struct fd_list keep = request->fds;
    fd_list_add(&keep, helper == become_worker ? LAUNCHER_WORKER_FD : launcher->lifeline_fd);
    launcher_leave(&keep);
    if (helper(request, err) < 0)
        failure_send(request->socket_fd, err);
    _exit(EXIT_SUCCESS);
}

static int malformed(const struct message *request, struct error *err)
{
    return error_raise(err, ERROR_INTERNAL, "the launcher got a malformed request of type %u", request->type);
}

static int dispatch(struct launcher *launcher, struct message *request, struct error *err)
{
    const struct request_type *type = request->type < ARRAY_SIZE(request_types) ? &request_types[request->type] : NULL;
    if (!type || type->least_fds == 0 || request->fds.count < type->least_fds || request->fds.count > type->most_fds)
        return malformed(request, err);
    struct record record = message_record(request);
    CLEANUP(credentials_free) struct credentials caller = {0};
    int r = read_caller(launcher, &record, &caller, err);
    if (r < 0)
        return r;
    if (request->type == LAUNCH_RUN)
        return launch_run(launcher, request, err);

    int64_t number = type->most_number ? record_get_range(&record, type->least_number, type->most_number) : 0;
    if (record_end(&record) < 0)
        return malformed(request, err);
    struct helper_request checked = {launcher, caller, number, request->fds.fds[0], request->fds};
    return start_helper(launcher, type->helper, &checked, err);
}

/* Returns false at the end of the socket. */
static bool take_request(struct launcher *launcher)
{
    cleanup_message struct message request = {0};
    int r = message_receive(LAUNCHER_SOCKET_FD, &request);
    if (r < 0 && r != -EAGAIN)
        log_error("the launcher cannot read a request: %s", strerror(-r));
    if (r <= 0)
        return r == -EAGAIN || r == -EMFILE;

    struct error err = {0};
    if (dispatch(launcher, &request, &err) < 0 && request.fds.count > 0 &&
        fcntl(request.fds.fds[0], F_SETFL, O_NONBLOCK) == 0)
        failure_send(request.fds.fds[0], &err);
    return true;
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

static int set_up(struct error *err)
{
    umask(022);
    if (fcntl(LAUNCHER_SOCKET_FD, F_SETFD, FD_CLOEXEC) < 0 || fcntl(LAUNCHER_WORKER_FD, F_SETFD, FD_CLOEXEC) < 0 ||
        chdir("/") < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0 || prctl(PR_SET_NAME, "sandboxd-launcher") < 0)
        return error_set(err, -errno, "cannot start the launcher");
    namespaces_probe();
    return seccomp_filter_compile(err);
}

/* Returns the timeout of the next poll. */
static int plan_wait(const struct launcher *launcher, int *ret_blanks_fd, bool unsettled)
{
    int64_t now_ms = monotonic_ms();
    int64_t blanks_ms = blanks_watch(&launcher->blanks, ret_blanks_fd);
    int64_t due_ms = MIN(blanks_ms, unsettled ? now_ms + REAP_RETRY_MS : NEVER);
    return due_ms == NEVER ? -1 : (int)MAX(due_ms - now_ms, 0);
}

/* Their user can stop them, so being asked is not always enough. */
static void end_children(struct children *children)
{
    int64_t kill_ms = monotonic_ms() + ENDING_PATIENCE_MS;
    while (!children_end(children, monotonic_ms() >= kill_ms) && monotonic_ms() < kill_ms + KILLED_PATIENCE_MS)
        (void)poll(NULL, 0, ENDING_CHECK_MS);
}

static int serve(struct launcher *launcher)
{
    enum {
        MOUNTS,
        CHILDREN,
        REQUESTS,
        BLANKS
    };
    struct pollfd fds[] = {
        [MOUNTS] = {open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC), POLLPRI},
        [CHILDREN] = {take_signals(), POLLIN},
        [REQUESTS] = {LAUNCHER_SOCKET_FD, POLLIN},
        [BLANKS] = {-1, POLLIN},
    };
    int lifeline[2];
    host_facts_read(&launcher->host);
    if (fds[MOUNTS].fd < 0 || fds[CHILDREN].fd < 0 || pipe2(lifeline, O_CLOEXEC) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return -errno;
    launcher->lifeline_fd = lifeline[0];
    /* Every page that the launcher holds makes each fork slower. */
    malloc_trim(0);

    for (;;) {
        bool unsettled = children_are_unsettled(&launcher->children);
        int wait_ms = plan_wait(launcher, &fds[BLANKS].fd, unsettled);
        if (TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), wait_ms)) < 0)
            return -errno;

        if (fds[MOUNTS].revents)
            blanks_discard(&launcher->blanks);
        blanks_tend(launcher, fds[BLANKS].revents);
        if (fds[REQUESTS].revents && !take_request(launcher))
            break;
        struct signalfd_siginfo signal;
        bool ended = fds[CHILDREN].revents && read(fds[CHILDREN].fd, &signal, sizeof(signal)) > 0;
        if (ended || unsettled)
            children_reap(&launcher->children);
    }
    close(lifeline[1]);
    blanks_discard(&launcher->blanks);
    end_children(&launcher->children);
    return 0;
}

static int probe(const char *state_dir, const char *cgroup_dir)
{
    cleanup_buffer struct buffer features = {0};
    host_features_probe(state_dir, cgroup_dir, &features);
    return message_send(LAUNCHER_SOCKET_FD, LAUNCH_DONE, &features, NULL);
}

int main(int argc, char **argv)
{
    if (argc == 3 && string_equal(argv[1], INNER_OPTION))
        return inner_main(argv[2]);
    if (argc < 3 || argc > 4 || argv[2][0] != '/') {
        fputs("sandboxd-launcher is a part of sandboxd, and is started by it\n", stderr);
        return 2;
    }
    static struct launcher launcher;
    launcher.uid = (uid_t)strtoul(argv[1], NULL, 10);
    launcher.state_dir = argv[2];
    const char *cgroup_dir = argv[3];
    bool probes = string_equal(argv[1], LAUNCHER_PROBE);
    if (cgroup_dir && !probes)
        cgroups_take_over(&launcher.children, cgroup_dir, launcher.uid);

    struct error err = {0};
    int r = set_up(&err);
    if (r == 0 && (r = probes ? probe(launcher.state_dir, cgroup_dir) : serve(&launcher)) < 0)
        error_set(&err, r, "the launcher cannot go on");
    if (r < 0)
        log_error("%s", err.message);
    /* Not exit(): a leak checker cannot inspect a process that is not dumpable. */
    _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
