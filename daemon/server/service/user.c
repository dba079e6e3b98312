#include "daemon/server/service/user.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

/* Recovery that hangs on one source must not shut its user out of the others. */
#define RECOVERY_PATIENCE_MS 60000

struct list users;

static const char *const store_parents[STORE_KIND_COUNT] = {"layers", "open"};

struct user *user_get(uid_t uid)
{
    LIST_EACH (struct user, user, &users, link)
        if (user->uid == uid)
            return user;

    struct user *user = xmalloc(sizeof(*user));
    *user = (struct user){.uid = uid, .store_fds = {-1, -1}};
    list_append(&users, &user->link);
    return user;
}

void user_set_credentials(struct user *user, const struct credentials *credentials)
{
    struct credentials copy = credentials_copy(credentials);
    credentials_free(&user->credentials);
    user->credentials = copy;
    user->has_credentials = true;
}

void users_free(void)
{
    LIST_EACH (struct user, user, &users, link) {
        list_remove(&users, &user->link);
        for (int kind = 0; kind < STORE_KIND_COUNT; kind++)
            fd_close(&user->store_fds[kind]);
        credentials_free(&user->credentials);
        free(user->home);
        free(user);
    }
}

struct home_lookup {
    uid_t uid;
    char *home;
};

/* The user database may be on the network. */
static void look_up_home(void *argument)
{
    struct home_lookup *lookup = argument;
    char scratch[16384];
    struct passwd entry;
    struct passwd *found = NULL;
    if (getpwuid_r(lookup->uid, &entry, scratch, sizeof(scratch), &found) == 0 && found && found->pw_dir[0] == '/')
        lookup->home = xstrdup(found->pw_dir);
}

const char *user_home(struct user *user)
{
    if (!user->home_looked_up) {
        struct home_lookup lookup = {.uid = user->uid};
        task_offload(look_up_home, &lookup);
        if (!user->home_looked_up)
            user->home = TAKE_PTR(lookup.home);
        user->home_looked_up = true;
        free(lookup.home);
    }
    return user->home;
}

char *user_store_path(const struct user *user, enum store_kind kind)
{
    return xasprintf("%s/%s/%u", service.state_dir, store_parents[kind], user->uid);
}

int user_store_fd(struct user *user, enum store_kind kind, struct error *err)
{
    if (user->store_fds[kind] >= 0)
        return user->store_fds[kind];

    cleanup_free char *path = xasprintf("%s/%u", store_parents[kind], user->uid);
    if (mkdirat(service.state_fd, path, 0700) < 0 && errno != EEXIST)
        return error_set(err, -errno, "cannot make %s in the state directory %s", path, service.state_dir);
    cleanup_fd int fd = openat(service.state_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(err, -errno, "cannot open %s in the state directory %s", path, service.state_dir);
    if (status.st_uid != user->uid && fchown(fd, user->uid, user->credentials.gid) < 0)
        return error_set(err, -errno, "cannot give %s/%s to its user", service.state_dir, path);

    user->store_fds[kind] = TAKE_FD(fd);
    return user->store_fds[kind];
}

void user_charge(struct user *user, size_t *charged, size_t bytes)
{
    user->buffered_bytes += (int64_t)bytes - (int64_t)*charged;
    *charged = bytes;
}

bool user_is_over_memory(const struct user *user)
{
    return user->buffered_bytes > service.config.quota.buffered_bytes;
}

void user_await_recovery(struct user *user)
{
    int64_t deadline = monotonic_ms() + RECOVERY_PATIENCE_MS;
    while (user->recoveries > 0 && condition_wait(&user->recovered, deadline)) {
    }
}
