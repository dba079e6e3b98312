#include "daemon/server/service/user.h"

#include <pwd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

/* Recovery that hangs on one source must not shut its user out of the others. */
#define RECOVERY_PATIENCE_MS 60000

static const char *const store_parents[STORE_KIND_COUNT] = {"layers", "open"};

struct user user;

void user_set_credentials(const struct credentials *credentials)
{
    struct credentials copy = credentials_copy(credentials);
    credentials_free(&user.credentials);
    user.credentials = copy;
    user.has_credentials = true;
}

/* The user database may be on the network. */
static void look_up_home(void *ret)
{
    char scratch[16384];
    struct passwd entry;
    struct passwd *found = NULL;
    if (getpwuid_r(geteuid(), &entry, scratch, sizeof(scratch), &found) == 0 && found && found->pw_dir[0] == '/')
        *(char **)ret = xstrdup(found->pw_dir);
}

const char *user_home(void)
{
    static struct lock looking;
    static bool is_known;
    static char *home;
    LOCK_HOLD(&looking);
    if (!is_known)
        task_offload(look_up_home, (void *)&home);
    is_known = true;
    return home;
}

char *user_store_path(enum store_kind kind)
{
    return xasprintf("%s/%s/%u", service.state_dir, store_parents[kind], geteuid());
}

void user_charge(size_t *charged, size_t bytes)
{
    user.buffered_bytes += (int64_t)bytes - (int64_t)*charged;
    *charged = bytes;
}

bool user_is_over_memory(void)
{
    return user.buffered_bytes > service.config.quota.buffered_bytes;
}

void user_await_recovery(void)
{
    int64_t deadline = monotonic_ms() + RECOVERY_PATIENCE_MS;
    while (user.recoveries > 0 && condition_wait(&user.recovered, deadline)) {
    }
}
