/* What the live sandboxes of one workspace share. The first mounts it and hands it to the daemon as descriptors, which
 * keep it alive; each later one builds a root of its own, from its own plan, around clones of these mounts. */
#pragma once

#include "backends/stage/view/view.h"
#include "backends/sys/message.h"

/* The mount namespace comes first, here and in a memory store's handle. */
enum session_part {
    SESSION_MOUNT_NAMESPACE,
    SESSION_NETWORK_NAMESPACE,
    SESSION_DIAL,
    /* Mounts. */
    SESSION_TMP,
    SESSION_VAR_TMP,
    SESSION_HOME,
    SESSION_TREES,
    /* The file system contexts of the overlays among them. */
    SESSION_HOME_CONTEXT = SESSION_TREES + LIMIT_VIEW_TREES,
    SESSION_TREE_CONTEXTS,
    /* With the home overlay: the real home, and the layer that conceals parts of it. */
    SESSION_HOME_LOWER = SESSION_TREE_CONTEXTS + LIMIT_VIEW_TREES,
    SESSION_HOME_MASKS,
    SESSION_SOURCE_MASKS, /* the source's mask layer, if it has one */
    SESSION_PART_COUNT,
};

struct session {
    int fds[SESSION_PART_COUNT]; /* -1 for a part that it lacks */
};

void session_init(struct session *session);
/* Both move the descriptors. */
int session_pack(struct session *session, struct fd_list *out);
int session_unpack(struct fd_list *packed, struct session *session, struct error *err);
/* Replaces each mount of another's session by a clone, not yet attached. Visits that session's mount namespace. */
int session_clone_mounts(struct session *session, struct error *err);
/* Makes the home show what the host has changed. Needs no namespace to be entered. */
int session_refresh_home(const struct session *session, struct error *err);
/* Makes an overlay forget the names that it has looked up, but for those in use. Returns a negative errno. */
int session_forget_names(const struct session *session, enum session_part context);
void session_close(struct session *session);
