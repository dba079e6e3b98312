#include "client/lib/locate.h"

#include <pwd.h>
#include <sys/stat.h>

#include "backends/sys/process.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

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

int user_paths_find(struct user_paths *ret, struct error *err)
{
    char *state_dir = xdg_path("XDG_STATE_HOME", ".local/state", "sandboxd");
    if (!state_dir) {
        error_raise(err, ERROR_UNAVAILABLE, "there is no home directory to keep the daemon's state in");
        return error_hint(err, "set HOME or XDG_STATE_HOME, or name a running daemon's socket in SANDBOXD_SOCKET");
    }
    const char *runtime = runtime_dir_find();
    *ret = (struct user_paths){
        .socket = runtime ? xasprintf("%s/sandboxd/sandboxd.sock", runtime) : xasprintf("%s/sandboxd.sock", state_dir),
        .state_dir = state_dir,
        .config = xdg_path("XDG_CONFIG_HOME", ".config", "sandboxd/sandboxd.conf"),
    };
    return 0;
}

void user_paths_free(struct user_paths *paths)
{
    free(paths->socket);
    free(paths->state_dir);
    free(paths->config);
    *paths = (struct user_paths){0};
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

char *daemon_program_find(void)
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
