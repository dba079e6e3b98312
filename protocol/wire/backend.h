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

struct backend_traits {
    /* It renders the view and holds a command to limits. */
    bool confines;
    /* Init makes the namespaces and mounts itself, with the launcher's help. Each sandbox then has a root of its own
     * and no path to the store, a mask can lie on any path, mounts can be kept, and sandboxes can be prebuilt. */
    bool init_mounts;
    /* There is no mount namespace: the command works on the workspace's directories where they lie. */
    bool works_in_place;
    /* An engine runs it, and an image supplies the system directories and the tools. */
    bool uses_image;
    /* The runs of a workspace can see and signal each other's processes, if it asks for that. */
    bool can_share_processes;
};

/* Both are indexed by the enum. The public names end with NULL. */
extern const char *const backend_names[];
extern const struct backend_traits backend_traits[BACKEND_COUNT];
