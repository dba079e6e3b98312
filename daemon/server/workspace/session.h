/* The live sandboxes of one workspace. The first mounts its layers, unless they are mounted still (mount.h), and the
 * others join, so that they share files, /tmp and loopback. Two sessions of a workspace never overlap: no layer is
 * mounted twice, and only a keeper changes one that is mounted. Members come and go only under the workspace's lock. */
#pragma once

#include "daemon/server/workspace/sandbox.h"

struct session {
    struct list members;
    struct fd_list handle;    /* for the launcher, to join or refresh it */
    struct policy policy;     /* that holds for what its members share */
    struct list network_jobs; /* that serve its doors, its proxy and its forwarded ports */
    bool was_shared;
    /* What the sandbox that mounted the trees was built for; see mount.h. */
    struct {
        struct credentials credentials;
        char *masks_hash;
    } first;
    int refresher_fd; /* to the process that answered its last LAUNCH_REFRESH, or -1 */
    bool refresh_begun;
};

/* Takes the lock at a moment when nothing is live or mounted. Idle shells are ended for that; anything else that is
 * alive makes it ERROR_BUSY, with the ids in `details`, which may be NULL. */
int session_lock_quiet(struct workspace *workspace, struct json_object *details, struct error *err);
/* Takes the lock at a moment when a sandbox under this policy can join, or begin, the session. */
int session_lock_for(struct workspace *workspace, const struct policy *policy, struct json_object *details,
                     struct error *err);
/* With the lock held and no session: waits until the last one has been torn down. */
void session_await_drained(struct workspace *workspace);

/* For sandbox.c, with the lock held. */
void session_add(struct sandbox *sandbox, const struct policy *policy);
/* Makes a home that is one overlay show what the host has changed, but for what `view` does not show. An empty view
 * stands for the last one. The first call is optional: it lets most of that happen during other work. */
void session_begin_refresh(struct session *session);
int session_refresh_home(struct workspace *workspace, const struct view *view, struct error *err);
/* Runs share files and a loopback, so one can use another's hosts if that one helps. This puts such hosts into the
 * evidence of a sandbox that joins, and warns the others of its own. */
void session_note_other_hosts(struct sandbox *sandbox);
/* Serves the door, the proxy and the ports that its `ready` asks for. Waits until they are bound. */
int session_serve_network(struct sandbox *sandbox, const struct policy *policy, const struct strv *inherit_env,
                          struct error *err);
/* Whether a proxy and published ports can be added to the live session, and taken away. */
bool session_can_add_doors(const struct workspace *workspace);
/* With the lock held: puts the session's proxy and ports under `policy`, and waits until that holds. */
int session_change_network(struct workspace *workspace, const struct policy *policy, struct error *err);
/* Lets go of the relays, which count as `draining` until they have ended. Does not wait. */
void session_end_network(struct workspace *workspace);
/* When that was the last member, its `handle` gets what still holds the session's mounts. */
void session_remove(struct sandbox *sandbox);
