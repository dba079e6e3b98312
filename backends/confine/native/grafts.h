/* The mounts that a plan adds to the root. They are collected first and attached parents first, so that the deeper
 * path wins. Runs as the caller. */
#pragma once

#include "backends/confine/native/rootfs.h"
#include "backends/sys/landlock.h"
#include "protocol/wire/staging.h"

/* At one path, a later kind goes on top of an earlier. */
enum graft_kind {
    GRAFT_PRIVATE, /* writable and the workspace's own: /tmp, the home */
    GRAFT_READ,    /* the host's, read-only */
    GRAFT_WRITE,   /* the host's, writable */
    GRAFT_COVER,   /* hides what is there */
    GRAFT_TREE,    /* the source, or a linked git directory */
};

struct graft {
    enum graft_kind kind;
    char *path;    /* absolute and free of links */
    int origin_fd; /* what is shown, somewhere in this namespace; -1 for a cover */
    int mount_fd;  /* once it is attached */
    int *share_fd; /* where the session wants a copy of mount_fd, or NULL */

    /* GRAFT_TREE */
    const struct staged_tree *tree;
    int source_fd;      /* the host's directory */
    bool binds_conceal; /* no layer conceals the masks, so binds must */
};

struct grafts {
    struct graft *items;
    size_t count;
    size_t capacity;
};

/* Takes `origin_fd`. The result is valid until the next call. */
struct graft *grafts_add(struct grafts *grafts, enum graft_kind kind, const char *path, int origin_fd);
/* The graft that will show `path`, or NULL where the root's own content will. */
const struct graft *grafts_find(const struct grafts *grafts, const char *path);
/* Whether it shows files of the host themselves, not a layer over them. */
bool graft_shows_host(const struct graft *graft);
/* Whether any shows something of the host that is no regular file. */
bool grafts_may_show_sockets(const struct grafts *grafts);
/* Needs capabilities. */
int grafts_attach(struct grafts *grafts, struct rootfs *rootfs, struct error *err);
/* Makes the covering directories read-only. */
int grafts_seal_covers(const struct grafts *grafts, struct error *err);
/* Grants what is writable, and lists it in the form of sandbox.writable. `landlock` may be NULL. */
int grafts_allow(const struct grafts *grafts, const struct landlock *landlock, struct strv *writable);
void grafts_free(struct grafts *grafts);
