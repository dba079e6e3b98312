/* The backends, and what the rest of sandboxd needs to know of each. Code outside a backend's directory asks for a
 * trait, and does not compare ids. */
#pragma once

#include <stdbool.h>

enum backend_id {
    BACKEND_AUTO,
    BACKEND_NATIVE,
    BACKEND_BWRAP,
    BACKEND_LANDLOCK,
    BACKEND_CONTAINER,
    BACKEND_HOST,
    BACKEND_MACOS,
    BACKEND_WINDOWS,
    BACKEND_COUNT,
};

/* What backends and modes are built from. backends/confine/choice/probe.c tries each on the host. */
enum mechanism {
    MECHANISM_NAMESPACES,      /* the daemon can make them: by privilege, or inside a user namespace */
    MECHANISM_USER_NAMESPACES, /* an ordinary user can make one, and mount in it */
    MECHANISM_OVERLAY,
    MECHANISM_TMPFS_XATTRS,
    MECHANISM_SECCOMP,
    MECHANISM_LANDLOCK,
    MECHANISM_BWRAP,
    MECHANISM_BWRAP_OVERLAY,
    MECHANISM_CONTAINER_ENGINE,
    MECHANISM_CGROUP,
    MECHANISM_COUNT,
};

#define MECHANISM_BIT(mechanism) (1U << (mechanism))

/* All zero for a backend that this system does not have. */
struct backend_traits {
    int rank;               /* from 1, the strongest; `auto` takes the first that works and meets the policy */
    unsigned needs;         /* MECHANISM_BIT()s */
    unsigned overlay_needs; /* those that mode overlay needs besides; 0 if it cannot have that mode */
    /* It renders the view and holds a command to limits. */
    bool confines;
    /* Init makes the namespaces and mounts itself, with the launcher's help. Each sandbox then has a root of its own
     * and no path to the store, a mask can lie on any path, mounts can be kept, and sandboxes can be prebuilt. */
    bool init_mounts;
    /* There are no namespaces: the command works on the workspace's directories where they lie, sees the host's
     * processes, and has no loopback of its own. */
    bool works_in_place;
    /* An engine runs it, and an image supplies the system directories and the tools. */
    bool uses_image;
    /* The runs of a workspace can see and signal each other's processes, if it asks for that. */
    bool can_share_processes;
};

/* Both are indexed by the enum. The public names end with NULL. */
extern const char *const backend_names[];
extern const struct backend_traits backend_traits[BACKEND_COUNT];
