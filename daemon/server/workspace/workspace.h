/* A workspace as the server knows it: whose it is, where, under which policy, and what is live in it. Its layers are
 * the worker's business. Every workspace that is ready or lost stays in memory, on its user's list; the database
 * follows. The lock orders all work on its layers. */
#pragma once

#include "daemon/server/service/user.h"

enum workspace_state {
    WORKSPACE_CREATING,
    WORKSPACE_READY,
    WORKSPACE_LOST,     /* its layer was in the memory of an earlier server */
    WORKSPACE_REMOVING, /* from here on nobody can name it, but for undo */
    WORKSPACE_GONE,
    WORKSPACE_PREBUILT, /* nobody can name it yet, and the database does not know it */
};

/* The public names, indexed by the enum; ends with NULL. */
extern const char *const workspace_state_names[];

/* Stored. */
enum policy_choice {
    POLICY_CHOICE_UNKNOWN = -1, /* only in a row from before there were default policies */
    POLICY_WAS_NAMED,
    POLICY_FOLLOWS_DEFAULT, /* see default_policy.h */
};

/* A tmpfs that a workspace of mode tmpfs shares with its forks. */
struct memory_store {
    int64_t references;
    int root_fd;
    struct fd_list handle;
    int spare_inodes; /* see disk_provide_inodes() */
};

/* What disk.h knows of a workspace's size. */
struct workspace_disk {
    int64_t limit_bytes; /* the layer_bytes of what runs in it */
    bool is_measured;
    int64_t bytes;
    int64_t accepted_bytes; /* what growth is counted from */
    struct lock reviewing;
    bool is_watched; /* see run_limits.c */
};

struct workspace {
    struct link link;
    struct list *list; /* of the user's, or NULL */
    int64_t references;
    char id[ID_BYTES];
    int64_t serial;                 /* rises along the user's list */
    struct credentials credentials; /* of its latest caller */
    enum workspace_state state;

    char *source;
    char *name; /* may be NULL */
    char *home; /* may be NULL */
    enum stage_mode mode;
    enum backend_id backend;
    char *policy_text; /* resolved */
    enum policy_choice policy_choice;
    char *earlier_policy_text; /* before the last workspace_set_policy(); NULL for the default. Not stored */
    bool shares_processes;
    struct memory_store *memory;
    struct workspace_disk disk;
    struct strv inherit_env; /* the default for its runs; never stored */
    size_t charged_bytes;
    struct strv warnings; /* that belong to no run, until somebody has been told */

    bool is_scratch;        /* for a replay: nobody can name it, and its row has a later server remove it */
    bool is_being_replaced; /* whoever asks for its name waits */
    bool pending;
    bool is_sealed; /* it has had one sandbox, whose processes are gone and had no way to pass a descriptor out */
    bool leaves_directories; /* to a later workspace, when it is removed */
    int64_t sandboxes;       /* how many it has had */
    bool applying;
    int64_t session_pid;
    int64_t created_at;
    int64_t used_at;
    int64_t applied_at; /* of its last apply, undo or redo, whose record keeps the row; or 0 */

    struct lock lock;
    struct list live_sandboxes; /* the session's members, and those of escalated runs */
    struct session *session;    /* see sandbox.h */
    struct kept_mount *mount;   /* see mount.h */
    bool mount_is_tended;
    struct anchor *anchor; /* this and the next: see pids.h */
    int64_t last_pid_range;
    int64_t draining; /* parts of ended sandboxes that are still going away */
    bool drain_is_awaited;
    struct condition changed; /* its state, its session or `draining` */
    struct task *layer_syncer;
    int64_t layer_sync_due;
    int64_t layer_sync_latest;
};

/* With one reference for the caller, and another for the user's list while it is on it. */
struct workspace *workspace_new(const struct credentials *credentials);
/* At exit: frees every workspace, and leaves the database as it is. */
void workspaces_unload(void);
struct workspace *workspace_ref(struct workspace *workspace);
void workspace_release(struct workspace **pointer);
#define cleanup_workspace CLEANUP(workspace_release)
/* Frees the structure, and only those members that the database stores. */
void workspace_free_stored(void *pointer);

/* The one place where the state changes; it also keeps the user's list. */
void workspace_set_state(struct workspace *workspace, enum workspace_state state);
/* Notes that `caller` has used it just now. */
void workspace_touch(struct workspace *workspace, const struct caller *caller);
/* The check comes before a workspace is made or changed, so that a refusal leaves nothing behind. */
int workspace_check_environment_room(struct error *err);
void workspace_set_environment(struct workspace *workspace, const struct strv *inherit_env);

/* Whether one that is on the user's list exists for clients. */
static inline bool workspace_is_visible(const struct workspace *workspace)
{
    return workspace->state != WORKSPACE_CREATING && !workspace->is_scratch;
}

/* A new reference to the caller's workspace `id`; anybody else's is ERROR_NOT_FOUND. */
int workspace_find(const struct caller *caller, const char *id, struct workspace **ret, struct error *err);
/* Borrowed, or NULL. It may still be WORKSPACE_CREATING. */
struct workspace *workspace_named(const char *source, const char *name);
/* Fails unless it is WORKSPACE_READY, or a prebuilt sandbox's. */
int workspace_check_ready(const struct workspace *workspace, struct error *err);
/* Takes the lock, or fails as workspace_check_ready() does. */
int workspace_lock(struct workspace *workspace, struct error *err);
void workspace_unlock(struct workspace *workspace);

/* Returns whether it is another one, which the caller then saves. */
bool workspace_replace_policy(struct workspace *workspace, const struct policy *policy);
/* Its policy as it was stored. */
int workspace_stored_policy(const struct workspace *workspace, struct policy *ret, struct error *err);
/* Its policy for a run: with `allow_net`, which may be NULL, added, and under today's ceiling. */
int workspace_run_policy(const struct workspace *workspace, const struct strv *allow_net, struct policy *ret,
                         struct error *err);

/* The same for a policy that a request has brought. */
int policy_resolve_for_run(struct json_object *request, const struct strv *allow_net, struct policy *ret,
                           struct error *err);

/* A policy whose command lists and limits are the ceiling's alone, so that no option can loosen them. */
bool policy_resolve_loosest(struct policy *ret);

/* workspace_table.c. These wait, but with DB_LATER. */
int workspace_save(const struct workspace *workspace, enum db_wait wait, struct error *err);
/* Every row but those that are gone and at rest, the oldest first; and one more, for its credentials. What is loaded
 * is the caller's, even after a failure, and on no list of the user's until its state is set. */
int workspaces_load(struct list *out, struct error *err);
/* The user's workspace `id`; leaves `ret` alone if there is none. */
int workspace_load(const char *id, struct workspace **ret, struct error *err);
/* Fails if its row had an unknown state, mode or backend. Does not wait. */
int workspace_check_loaded(const struct workspace *workspace, struct error *err);
int workspaces_expire_gone(int64_t applied_before, struct error *err);
