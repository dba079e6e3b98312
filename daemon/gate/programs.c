#include "daemon/gate/programs.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "backends/sys/fd.h"
#include "backends/sys/privilege.h"
#include "backends/sys/process.h"
#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "protocol/base/text.h"
#include "protocol/wire/gate_messages.h"
#include "protocol/wire/launch_requests.h"

_Static_assert(GATE_SOCKET_FD == LAUNCHER_SOCKET_FD, "both programs get their socket in the same place");

static const char *const names[PROGRAM_COUNT] = {"sandboxd-server", "sandboxd-launcher", "sandboxd-worker"};
static int executables[PROGRAM_COUNT];
/* Commands inherit this, and some programs misbehave under the huge one that the gate takes for itself. */
static struct rlimit first_file_limit;

int programs_open(struct error *err)
{
    if (getrlimit(RLIMIT_NOFILE, &first_file_limit) < 0)
        return error_set(err, -errno, "cannot read the limit on open files");
    (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){first_file_limit.rlim_max, first_file_limit.rlim_max});

    cleanup_free char *own_path = program_path();
    if (!own_path)
        return error_set(err, -errno, "cannot find the daemon's own executable");
    const char *directory = dirname(own_path);
    for (size_t i = 0; i < PROGRAM_COUNT; i++) {
        cleanup_free char *beside = xasprintf("%s/%s", directory, names[i]);
        cleanup_free char *installed = xasprintf("%s/" SANDBOXD_HELPER_DIR "/%s", directory, names[i]);
        cleanup_fd int fd = open(access(beside, X_OK) == 0 ? beside : installed, O_HANDLE | O_CLOEXEC);
        /* Above the numbers that a child's own descriptors are moved to. */
        executables[i] = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, LAUNCHER_WORKER_FD + 1);
        if (executables[i] < 0) {
            error_set(err, -errno, "cannot open %s", installed);
            return error_hint(err, "install sandboxd whole, with 'meson install' or from its package");
        }
    }
    return 0;
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && strncasecmp(text, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes;
}

/* A daemon that was started on demand has all of its user's environment, and every init is a copy of the launcher. */
static bool passes_on(const char *variable, const struct credentials *user)
{
    static const char *const for_all[] = {
        "PATH=",
        "JOURNAL_STREAM=",
#ifdef SANDBOXD_TEST_HOOKS
        "SANDBOXD_TEST_",
        "ASAN_OPTIONS=",
        "UBSAN_OPTIONS=",
        "LSAN_OPTIONS=",
#endif
        NULL,
    };
    static const char *const for_servers[] = {"http_proxy=", "https_proxy=", "all_proxy=", "no_proxy=", NULL};
    return starts_with_any(variable, for_all) || (user && starts_with_any(variable, for_servers)) ||
           (user && user->uid == geteuid() && string_starts_with(variable, "HOME="));
}

static int give_descriptors(enum program program, int socket_fd)
{
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null_fd < 0 || dup2(null_fd, STDIN_FILENO) < 0 || dup2(null_fd, STDOUT_FILENO) < 0 ||
        dup2(socket_fd, GATE_SOCKET_FD) < 0 || fcntl(GATE_SOCKET_FD, F_SETFD, 0) < 0)
        return -errno;
    /* Whatever the daemon itself has inherited must not reach a user's process. */
    int r = fds_close_on_exec_from(GATE_SOCKET_FD + 1);
    return r == 0 && program == PROGRAM_LAUNCHER && dup2(executables[PROGRAM_WORKER], LAUNCHER_WORKER_FD) < 0 ? -errno
                                                                                                              : r;
}

static int become(enum program program, const struct credentials *user, const char *const *arguments, int socket_fd,
                  struct error *err)
{
    struct strv argv = {0};
    struct strv env = {0};
    strv_add(&argv, names[program]);
    for (; *arguments; arguments++)
        strv_add(&argv, *arguments);
    for (char **variable = environ; *variable; variable++)
        if (passes_on(*variable, user))
            strv_add(&env, *variable);

    /* In a session of its own, so that Ctrl-C reaches only the gate, which then stops things in order. */
    int r = setsid() < 0 || setrlimit(RLIMIT_NOFILE, &first_file_limit) < 0 ? -errno : 0;
    if (r == 0)
        r = give_descriptors(program, socket_fd);
    if (r == 0 && user && (r = privilege_become_for_exec(user, err)) < 0)
        return r;
    if (r == 0)
        r = fexecve(executables[program], argv.items, env.items ?: (char *[]){NULL}) < 0 ? -errno : 0;
    return error_set(err, r, "cannot execute %s", names[program]);
}

pid_t program_start(enum program program, const struct credentials *user, const char *const *arguments, int *ret_fd,
                    struct error *err)
{
    cleanup_fd int our_fd = -1;
    cleanup_fd int their_fd = -1;
    int r = socket_pair_new(&our_fd, &their_fd);
    pid_t pid = r < 0 ? r : fcntl(our_fd, F_SETFL, O_NONBLOCK) < 0 ? -errno : or_errno(fork());
    if (pid < 0)
        return error_set(err, pid, "cannot start %s", names[program]);
    if (pid == 0) {
        become(program, user, arguments, their_fd, err);
        log_error("%s", err->message);
        _exit(EXIT_FAILURE);
    }
    *ret_fd = TAKE_FD(our_fd);
    return pid;
}

/* An answer always fits into the socket, so the program can end before it is read. */
int program_run(enum program program, const char *const *arguments, struct buffer *ret_answer, struct error *err)
{
    cleanup_fd int fd = -1;
    pid_t pid = program_start(program, NULL, arguments, &fd, err);
    if (pid < 0)
        return pid;
    int status = 0;
    cleanup_message struct message answer = {0};
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || status != 0 ||
        (ret_answer && message_receive(fd, &answer) <= 0))
        return error_raise(err, ERROR_IO, "%s %s failed", names[program], arguments[0]);
    if (ret_answer) {
        buffer_truncate(ret_answer, 0);
        buffer_append(ret_answer, answer.payload.data, answer.payload.size);
    }
    return 0;
}
