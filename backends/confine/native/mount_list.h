/* The mounts and links that a view adds to the root, in the view's order, so that the deeper path wins. They are opened
 * first and attached afterwards. Runs as the caller. */
#pragma once

#include "backends/confine/native/rootfs.h"

struct mount_entry {
    enum view_access access; /* never VIEW_SYSTEM or VIEW_ABSENT; VIEW_BORROWED only outside the home */
    const char *path;
    ssize_t above; /* the index of the entry that it lies in, or -1 */
    int origin_fd; /* what is shown, somewhere in this namespace; -1 for VIEW_HIDDEN and VIEW_LINK */
    int mount_fd;  /* once it is attached */
    int *share_fd; /* where the shared mounts want a copy of mount_fd, or NULL */
    char *target;  /* VIEW_LINK */

    /* VIEW_STAGED */
    const struct staged_tree *tree;
    int source_fd;      /* the host's directory */
    bool binds_conceal; /* no layer conceals the masks, so binds must */
};

struct mount_list {
    struct mount_entry *items;
    size_t count;
    size_t capacity;
};

/* Borrows `path`, which sorts after all that were added. The result is valid until the next call. */
struct mount_entry *mount_list_add(struct mount_list *list, enum view_access access, const char *path);
/* The entry that the next one would lie in if it had `path`, or NULL where the root's own content is. */
const struct mount_entry *mount_list_above(const struct mount_list *list, const char *path);
/* Needs capabilities. */
int mount_list_attach(struct mount_list *list, struct rootfs *rootfs, struct error *err);
/* Whether any entry shows something of the host that is no regular file. */
bool mount_list_may_show_sockets(const struct mount_list *list);
/* In the form of sandbox.writable. */
void mount_list_name_writable(const struct mount_list *list, struct strv *out);
void mount_list_free(struct mount_list *list);
