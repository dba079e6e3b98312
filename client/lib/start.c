/* The daemon's lock on its state is what keeps it single. Clients take turns through STATE/start.lock only so that a
 * crowd of them starts one process, and keep in that file the socket of the daemon last started: a client with
 * another XDG_RUNTIME_DIR (cron, ssh) could not find it otherwise. */
#include "client/lib/start.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sysexits.h>

#include "backends/sys/fd.h"
#include "backends/sys/process.h"
#include "backends/sys/socket.h"
#include "client/lib/spawn.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/strv.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

#define DEFAULT_IDLE_EXIT "10m"
#define START_TIMEOUT_MS 60000 /* recovery of a large apply comes before the socket */
#define HANDOVER_TIMEOUT_MS 10000
#define HANDOVER_INTERVAL_MS 100
#define CONNECT_INTERVAL_MS 2
#define LOG_NAME "sandboxd.log"
#define LOG_ROTATE_BYTES MIB_BYTES
#define LAST_WORDS_BYTES 700

struct start {
    char *socket;
    char *state_dir;
    int64_t deadline_ms;
    int state_fd;
    int lock_fd;
    int log_fd;
    off_t log_offset; /* where the words of the latest attempt begin */
};

static void start_free(struct start *start)
{
    free(start->socket);
    free(start->state_dir);
    fd_close(&start->state_fd);
    fd_close(&start->lock_fd);
    fd_close(&start->log_fd);
}

/* The XDG specification has relative paths ignored. */
static const char *absolute_variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && value[0] == '/' ? value : NULL;
}

static char *home_find(void)
{
    const char *home = absolute_variable("HOME");
    if (home)
        return xstrdup(home);

    char scratch[4096];
    struct passwd entry;
    struct passwd *found = NULL;
    getpwuid_r(geteuid(), &entry, scratch, sizeof(scratch), &found);
    return found && found->pw_dir[0] == '/' ? xstrdup(found->pw_dir) : NULL;
}

static char *xdg_path(const char *variable, const char *under_home, const char *name)
{
    const char *base = absolute_variable(variable);
    if (base)
        return xasprintf("%s/%s", base, name);
    cleanup_free char *home = home_find();
    return home ? xasprintf("%s/%s/%s", home, under_home, name) : NULL;
}

/* After su, and in containers, the variable often names another user's directory or one that cannot exist. */
static const char *runtime_dir_find(void)
{
    const char *path = absolute_variable("XDG_RUNTIME_DIR");
    struct stat status;
    if (!path)
        return NULL;
    if (stat(path, &status) == 0)
        return status.st_uid == geteuid() ? path : NULL;
    return mkdir(path, 0700) == 0 || errno == EEXIST ? path : NULL;
}

static int find_paths(struct start *start, struct error *err)
{
    start->state_dir = xdg_path("XDG_STATE_HOME", ".local/state", "sandboxd");
    if (!start->state_dir) {
        error_raise(err, ERROR_UNAVAILABLE, "there is no home directory to keep the daemon's state in");
        return error_hint(err, "set HOME or XDG_STATE_HOME, or name a running daemon's socket in SANDBOXD_SOCKET");
    }
    const char *runtime = runtime_dir_find();
    start->socket =
        runtime ? xasprintf("%s/sandboxd/sandboxd.sock", runtime) : xasprintf("%s/sandboxd.sock", start->state_dir);
    return 0;
}

/* A request carries the whole environment, so it goes to nobody else's socket. */
static int connect_own(const char *path)
{
    cleanup_fd int fd = socket_connect(path);
    if (fd < 0)
        return fd;
    return uid_of_peer(fd) == geteuid() ? TAKE_FD(fd) : -EACCES;
}

static int open_state(struct start *start, struct error *err)
{
    const char *path = start->state_dir;
    int r = make_directories(path, strlen(path), 0700, NULL);
    if (r == 0)
        start->state_fd = open(path, O_HANDLE | O_DIRECTORY | O_CLOEXEC);
    if (start->state_fd >= 0)
        start->lock_fd = openat(start->state_fd, "start.lock", O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (start->lock_fd >= 0)
        return 0;
    error_set(err, r < 0 ? r : -errno, "cannot write the state directory %s", path);
    return error_hint(err, "set XDG_STATE_HOME to a directory that you can write");
}

/* A holder that was stopped with Ctrl-Z must not block the rest, so the wait ends when a daemon answers. */
static int connect_or_take_turn(const struct start *start)
{
    for (;;) {
        bool may_go = flock(start->lock_fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
        int fd = connect_own(start->socket);
        if (fd >= 0 || may_go || monotonic_ms() > start->deadline_ms - START_TIMEOUT_MS / 2)
            return fd;
        poll(NULL, 0, 5 * CONNECT_INTERVAL_MS);
    }
}

static int connect_recorded(struct start *start)
{
    char path[PATH_MAX] = "";
    if (pread(start->lock_fd, path, sizeof(path) - 1, 0) <= 0)
        return -ENOENT;
    int fd = connect_own(path);
    if (fd >= 0) {
        free(start->socket);
        start->socket = xstrdup(path);
    }
    return fd;
}

static int open_log(struct start *start, struct error *err)
{
    struct stat status;
    if (fstatat(start->state_fd, LOG_NAME, &status, 0) == 0 && status.st_size > LOG_ROTATE_BYTES)
        renameat(start->state_fd, LOG_NAME, start->state_fd, LOG_NAME ".1");
    start->log_fd = openat(start->state_fd, LOG_NAME, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    return start->log_fd < 0 ? error_set(err, -errno, "cannot open %s/" LOG_NAME, start->state_dir) : 0;
}

/* A relative directory would find a program of the project that is about to be confined. */
static char *daemon_program_in(const char *directory, size_t length)
{
    if (length == 0 || directory[0] != '/')
        return NULL;
    cleanup_free char *path = xasprintf("%.*s/sandboxd", (int)length, directory);
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0 ? TAKE_PTR(path) : NULL;
}

/* Beside this program, at the prefix that the library was built for, or on PATH; NULL if there is none. */
static char *daemon_program_find(void)
{
    cleanup_free char *self = program_path();
    char *program = self ? daemon_program_in(self, (size_t)(strrchr(self, '/') - self)) : NULL;
    if (!program)
        program = daemon_program_in(SANDBOXD_BINDIR, strlen(SANDBOXD_BINDIR));
    for (const char *rest = secure_getenv("PATH"); !program && rest && *rest;) {
        size_t length = strcspn(rest, ":");
        program = daemon_program_in(rest, length);
        rest += length + (rest[length] == ':');
    }
    return program;
}

static int spawn_daemon(const struct start *start, const char *program)
{
    const char *idle_exit = secure_getenv("SANDBOXD_IDLE_EXIT");
    cleanup_free char *config = xdg_path("XDG_CONFIG_HOME", ".config", "sandboxd/sandboxd.conf");
    const char *argv[] = {
        program,
        "--socket",
        start->socket,
        "--state-dir",
        start->state_dir,
        "--idle-exit",
        idle_exit && *idle_exit ? idle_exit : DEFAULT_IDLE_EXIT,
        config && access(config, F_OK) == 0 ? "--config" : NULL,
        config,
        NULL,
    };

    /* What a service manager told the client is not meant for the daemon. */
    cleanup_strv struct strv env = {0};
    for (char **entry = environ; entry && *entry; entry++)
        if (!string_starts_with(*entry, "LISTEN_") && !string_starts_with(*entry, "WATCHDOG_") &&
            !string_starts_with(*entry, "NOTIFY_SOCKET=") && !string_starts_with(*entry, "JOURNAL_STREAM="))
            strv_add(&env, *entry);
    return spawn_detached((char *const *)argv, env.items, start->log_fd);
}

/* Returns a connected socket; -ECHILD, with its wait status, if the daemon ended first; or -ETIMEDOUT. */
static int await_daemon(const struct start *start, int watch_fd, int *ret_status)
{
    while (monotonic_ms() < start->deadline_ms) {
        bool ended = poll(&(struct pollfd){.fd = watch_fd, .events = POLLIN}, 1, CONNECT_INTERVAL_MS) > 0;
        int fd = connect_own(start->socket);
        if (fd >= 0)
            return fd;
        if (ended) {
            if (TEMP_FAILURE_RETRY(read(watch_fd, ret_status, sizeof(*ret_status))) != sizeof(*ret_status))
                *ret_status = W_EXITCODE(EX_OSERR, 0);
            return -ECHILD;
        }
    }
    return -ETIMEDOUT;
}

static void append_last_words(const struct start *start, struct buffer *out)
{
    char words[LAST_WORDS_BYTES + 1] = "";
    off_t from = MAX(start->log_offset, lseek(start->log_fd, 0, SEEK_END) - LAST_WORDS_BYTES);
    if (pread(start->log_fd, words, LAST_WORDS_BYTES, from) <= 0)
        return;
    const char *separator = ": ";
    for (char *rest = NULL, *line = strtok_r(words, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        buffer_printf(out, "%s%s", separator, line);
        separator = "; ";
    }
}

static int explain_failure(const struct start *start, const char *program, int code, int status, struct error *err)
{
    cleanup_buffer struct buffer why = {0};
    if (code == -ETIMEDOUT)
        buffer_printf(&why, "did not answer within %d seconds", START_TIMEOUT_MS / 1000);
    else if (WIFSIGNALED(status))
        buffer_printf(&why, "was killed by signal %d", WTERMSIG(status));
    else
        buffer_printf(&why, "exited with status %d", WEXITSTATUS(status));
    append_last_words(start, &why);
    error_raise(err, ERROR_UNAVAILABLE, "cannot start the daemon: %s %s", program, buffer_string(&why));
    return error_hint(err, "its log is %s/" LOG_NAME, start->state_dir);
}

/* Either the last daemon is still on its way out, or the new one was idle before we reached it. */
static bool is_worth_another_try(int status)
{
    return WIFEXITED(status) && (WEXITSTATUS(status) == EX_TEMPFAIL || WEXITSTATUS(status) == 0);
}

static int start_daemon(struct start *start, struct error *err)
{
    cleanup_free char *program = daemon_program_find();
    if (!program) {
        error_raise(err, ERROR_UNAVAILABLE,
                    "cannot start the daemon: sandboxd is not beside this program, in %s or on PATH", SANDBOXD_BINDIR);
        return error_hint(err, "install sandboxd, or name a running daemon's socket in SANDBOXD_SOCKET");
    }

    int64_t handover_deadline_ms = monotonic_ms() + HANDOVER_TIMEOUT_MS;
    for (;;) {
        start->log_offset = lseek(start->log_fd, 0, SEEK_END);
        cleanup_fd int watch_fd = spawn_daemon(start, program);
        if (watch_fd < 0)
            return error_set(err, watch_fd, "cannot start %s", program);
        int status = 0;
        int fd = await_daemon(start, watch_fd, &status);
        if (fd >= 0)
            return fd;
        if (fd != -ECHILD || !is_worth_another_try(status) || monotonic_ms() > handover_deadline_ms)
            return explain_failure(start, program, fd, status, err);
        poll(NULL, 0, HANDOVER_INTERVAL_MS);
    }
}

static int connect_or_start(struct start *start, struct error *err)
{
    start->deadline_ms = monotonic_ms() + START_TIMEOUT_MS;
    int r = open_state(start, err);
    if (r < 0)
        return r;
    int fd = connect_or_take_turn(start);
    if (fd < 0)
        fd = connect_recorded(start);
    if (fd >= 0)
        return fd;

    r = open_log(start, err);
    if (r < 0)
        return r;
    fd = start_daemon(start, err);
    if (fd >= 0 && ftruncate(start->lock_fd, 0) == 0)
        write_all(start->lock_fd, start->socket, strlen(start->socket));
    return fd;
}

int user_daemon_connect(bool may_start, char **ret_path, struct error *err)
{
    CLEANUP(start_free) struct start start = {.state_fd = -1, .lock_fd = -1, .log_fd = -1};
    int r = find_paths(&start, err);
    if (r < 0)
        return r;

    int fd = connect_own(start.socket);
    if (fd < 0 && may_start) {
        fd = connect_or_start(&start, err);
    } else if (fd < 0) {
        fd = error_raise(err, ERROR_UNAVAILABLE, "no daemon answers at %s: %s", start.socket, strerror(-fd));
        error_hint(err, "start sandboxd first");
    }
    if (fd >= 0)
        *ret_path = TAKE_PTR(start.socket);
    return fd;
}
