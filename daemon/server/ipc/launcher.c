#include "daemon/server/ipc/launcher.h"

#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <uv.h>

#include "daemon/server/loop/wait.h"
#include "daemon/server/loop/watch.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"

#define LAUNCHER_NAME "sandboxd-launcher"
#define ANSWER_TIMEOUT_MS 60000
#define EXIT_TIMEOUT_MS 5000
#define SEND_ATTEMPTS 3

static struct {
    char *program;
    char *state_dir;
    char *cgroup_dir;
    struct rlimit file_limit; /* as the daemon was started with */
    uv_process_t *process;
    int socket_fd;
    struct condition exited;
} launcher = {.socket_fd = -1};

static char *find_program(struct error *err)
{
    char directory[PATH_MAX];
    size_t size = sizeof(directory);
    int r = uv_exepath(directory, &size);
    char *slash = r < 0 ? NULL : strrchr(directory, '/');
    if (!slash) {
        error_set(err, r, "cannot find the daemon's own executable (is /proc mounted?)");
        return NULL;
    }
    *slash = '\0';

    static const char *const places[] = {".", SANDBOXD_HELPER_DIR};
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        cleanup_free char *candidate = xasprintf("%s/%s/" LAUNCHER_NAME, directory, places[i]);
        if (access(candidate, X_OK) == 0)
            return TAKE_PTR(candidate);
    }
    error_raise(err, ERROR_NOT_FOUND, LAUNCHER_NAME " is neither in %s nor in " SANDBOXD_HELPER_DIR " from there",
                directory);
    error_hint(err, "install sandboxd whole, with 'meson install' or from its package");
    return NULL;
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void on_exit_of_launcher(uv_process_t *process, int64_t status, int signal)
{
    if (process == launcher.process) {
        if (launcher.program)
            log_error("the launcher died (status %d, signal %d); the next run starts another", (int)status, signal);
        launcher.process = NULL;
        fd_close(&launcher.socket_fd);
        condition_broadcast(&launcher.exited);
    }
    uv_close((uv_handle_t *)process, free_handle);
}

/* Commands inherit the launcher's limit on descriptors, and some programs misbehave under a huge one. The daemon
 * itself takes all that it may. */
static int spawn_with_first_file_limit(uv_process_t *process, const uv_process_options_t *options)
{
    (void)setrlimit(RLIMIT_NOFILE, &launcher.file_limit);
    int r = uv_spawn(uv_default_loop(), process, options);
    (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){launcher.file_limit.rlim_max, launcher.file_limit.rlim_max});
    return r;
}

static int spawn(struct error *err)
{
    CLEANUP(socket_pair_close) struct socket_pair pair = SOCKET_PAIR_CLOSED;
    int r = socket_pair_open(&pair, NULL, err);
    if (r < 0)
        return r;

    uv_stdio_container_t stdio[] = {
        [STDERR_FILENO] = {UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [LAUNCHER_SOCKET_FD] = {UV_INHERIT_FD, .data.fd = pair.theirs},
    };
    uv_process_options_t options = {
        .exit_cb = on_exit_of_launcher,
        .file = launcher.program,
        .args = (char *[]){launcher.program, launcher.state_dir, launcher.cgroup_dir, NULL},
        .cwd = "/",
        /* In a session of its own, so that Ctrl-C reaches only the daemon, which then stops things in order. */
        .flags = UV_PROCESS_DETACHED,
        .stdio_count = ARRAY_SIZE(stdio),
        .stdio = stdio,
    };
    uv_process_t *process = xcalloc(1, sizeof(*process));
    r = spawn_with_first_file_limit(process, &options);
    if (r < 0) {
        uv_close((uv_handle_t *)process, free_handle);
        return error_set(err, r, "cannot start %s", launcher.program);
    }
    launcher.process = process;
    launcher.socket_fd = TAKE_FD(pair.ours);
    return 0;
}

int launcher_start(const char *state_dir, const char *cgroup_dir, struct error *err)
{
    launcher.program = find_program(err);
    if (!launcher.program)
        return error_negative(err->code);
    launcher.state_dir = xstrdup(state_dir);
    launcher.cgroup_dir = xstrdup_or_null(cgroup_dir);
    if (getrlimit(RLIMIT_NOFILE, &launcher.file_limit) < 0)
        return error_set(err, -errno, "cannot read the limit on open files");
    return spawn(err);
}

void launcher_stop(void)
{
    free(TAKE_PTR(launcher.program));
    free(TAKE_PTR(launcher.state_dir));
    free(TAKE_PTR(launcher.cgroup_dir));
    fd_close(&launcher.socket_fd);
    int64_t deadline = monotonic_ms() + EXIT_TIMEOUT_MS;
    while (launcher.process && condition_wait(&launcher.exited, deadline)) {
    }
}

pid_t launcher_pid(void)
{
    return launcher.process ? launcher.process->pid : 0;
}

static int send_request(enum launch_type type, const struct buffer *payload, const struct fd_list *fds,
                        struct error *err)
{
    int r = -EPIPE;
    for (int attempt = 0; r == -EPIPE || r == -ECONNRESET || r == -ENOTCONN; attempt++) {
        if (attempt == SEND_ATTEMPTS || !launcher.program)
            break;
        if (attempt > 0)
            fd_close(&launcher.socket_fd);
        if (launcher.socket_fd < 0 && (r = spawn(err)) < 0)
            return r;
        r = task_send(&launcher.socket_fd, monotonic_ms() + ANSWER_TIMEOUT_MS, type, payload, fds);
    }
    return r < 0 ? error_set(err, r, "cannot reach the launcher") : 0;
}

int launcher_request(enum launch_type type, const struct buffer *payload, const struct fd_list *fds, struct error *err)
{
    CLEANUP(socket_pair_close) struct socket_pair pair = SOCKET_PAIR_CLOSED;
    int r = socket_pair_open(&pair, fds, err);
    if (r == 0)
        r = send_request(type, payload, &pair.passed, err);
    return r < 0 ? r : TAKE_FD(pair.ours);
}

int launcher_call(enum launch_type type, const struct buffer *payload, const struct fd_list *fds, struct message *ret,
                  struct error *err)
{
    cleanup_fd int fd = launcher_request(type, payload, fds, err);
    if (fd < 0)
        return fd;

    int64_t deadline = monotonic_ms() + ANSWER_TIMEOUT_MS;
    int r = -EAGAIN;
    while (r == -EAGAIN && monotonic_ms() < deadline)
        r = task_receive(fd, deadline, ret);
    if (r <= 0)
        return error_set(err, r == -EAGAIN ? -ETIMEDOUT : r == 0 ? -EPIPE : r, "the launcher gave no answer");
    return ret->type == LAUNCH_DONE ? 0 : launcher_failure(ret, err);
}

int launcher_failure(const struct message *message, struct error *err)
{
    struct record record = message_record(message);
    record_get_error(&record, err);
    if (message->type != EVENT_FAILED || record_end(&record) < 0)
        return error_raise(err, ERROR_INTERNAL, "unexpected message %u from a helper", message->type);
    return error_negative(err->code);
}
