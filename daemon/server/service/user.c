#include "daemon/server/service/user.h"

#include <pwd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

/* Recovery that hangs on one source must not shut its user out of the others. */
#define RECOVERY_PATIENCE_MS 60000

static const char *const store_parents[STORE_KIND_COUNT] = {"layers", "open"};

struct user *user_self(void)
{
    static struct user user;
    return &user;
}

void user_set_credentials(struct user *user, const struct credentials *credentials)
{
    struct credentials copy = credentials_copy(credentials);
    credentials_free(&user->credentials);
    user->credentials = copy;
    user->has_credentials = true;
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
