/* The one user whom this server serves: all that they own, and all that counts against their quotas. */
#pragma once

#include "daemon/server/ipc/worker.h"
#include "daemon/server/service/service.h"

/* A connection may still wait to be accepted when the sandbox that made it has gone. */
#define EXPOSURE_AFTERMATH_MS 5000

enum store_kind {
    STORE_PRIVATE, /* layers/UID, beneath a directory that only the daemon can enter */
    STORE_OPEN,    /* open/UID, which the user can reach by path */
    STORE_KIND_COUNT,
};

struct user {
    struct credentials credentials; /* of its latest connection or workspace */
    bool has_credentials;
    int store_fds[STORE_KIND_COUNT];

    struct list connections;
    struct list workspaces; /* the oldest first */
    struct list prebuilts;  /* workspaces that are not yet the user's */
    struct list runs;       /* those that have not ended */

    int64_t requests;
    int64_t buffered_bytes;
    struct list queue;  /* see admission.h */
    int64_t disk_bytes; /* as last measured, when there is a quota */
    int64_t disk_measured_at;
    int64_t disk_overrun_from; /* the least measured since it passed the quota, or 0 */
    int64_t stored_since_gc;   /* bytes */
    int64_t runs_since_gc;
    struct condition stored; /* one of those two has grown */
    struct lock collecting;
    bool has_leftovers; /* see backends/stage/leftovers.h */

    int64_t exposed_sandboxes; /* those that share the host's view of the socket */
    int64_t exposed_until;

    int64_t recoveries; /* start-up work that its requests wait for */
    struct condition recovered;
};

extern struct user user;

void user_set_credentials(const struct credentials *credentials);

/* From the user database; may be NULL. Waits the first time. */
const char *user_home(void);

char *user_store_path(enum store_kind kind);

/* Sets what one object holds in memory for the user. `charged` is that object's own record; set 0 before freeing it. */
void user_charge(size_t *charged, size_t bytes);
bool user_is_over_memory(void);

void user_await_recovery(void);
