/* The overlays of a workspace of backend native stay mounted between its sessions. A helper process holds them, and a
 * job in the worker keeps them up to date (backends/stage/live/keeper.h). A mount that no sandbox has used for
 * `mount_idle` is given up. Calls that can fail, and mount_give_up(), need the workspace's lock and wait. */
#pragma once

#include "daemon/server/workspace/sandbox.h"

/* Of each user's. The one that has been vacant longest makes room. */
#define LIMIT_VACANT_MOUNTS 16

struct kept_mount {
    struct workspace *workspace;
    struct credentials credentials; /* of the worker that keeps it, which gets all the workspace's jobs */
    struct policy policy;           /* of its latest run */
    struct fd_list handle;
    char *masks_hash; /* of its mask layer; NULL once a sandbox has had other masks */
    int64_t vacant_since;

    int helper_pid_fd;
    int helper_fd;       /* until the keeper has it */
    struct task *keeper; /* NULL when its job has ended */
    bool is_late;
    bool is_ready;
    struct error failure;
};

/* For the first sandbox of a session, before its command starts. The only run of most unnamed workspaces is short, so
 * there the mount is kept only once the run has lasted a while. */
int mount_adopt(struct sandbox *sandbox, struct error *err);
/* Makes sure that the mount of the live session, if it can be kept, has a keeper. */
int mount_keep(struct workspace *workspace, struct error *err);
/* Whether the next session can begin around the mount, as far as can be told before its masks are known. */
bool mount_suits(const struct kept_mount *mount, const struct credentials *credentials);
/* No sandbox may be using it. Afterwards nothing of the workspace is mounted. */
void mount_give_up(struct workspace *workspace);

/* Has every mount of the user's that no sandbox is using given up soon. */
void mounts_expire_vacant(void);

/* Whether its layers can be applied, discarded and rolled back under live processes. */
bool mount_can_be_kept(const struct workspace *workspace);
void mount_note_run(struct kept_mount *mount, const struct policy *policy, const char *masks_hash);
/* When its last sandbox has gone. */
void mount_note_vacant(struct kept_mount *mount);
