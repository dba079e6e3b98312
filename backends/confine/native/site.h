/* One native sandbox under construction, and the steps that turn its plan into grafts. Each step runs as the caller,
 * and begins and ends with capabilities switched off (unless the caller is root): whatever a plan names is opened with
 * the caller's own rights. */
#pragma once

#include "backends/confine/native/grafts.h"
#include "backends/confine/native/shared_mounts.h"
#include "backends/confine/sandbox.h"

struct site {
    struct sandbox *sandbox;
    struct premises *premises; /* whatever a step learns from the host's files, it notes here first */
    struct rootfs rootfs;
    struct shared_mounts shared;
    int store_fd;      /* -1 in a sandbox that joins */
    int home_masks_fd; /* the layer that conceals parts of the home */
    struct grafts grafts;
    char *home; /* the real home, resolved; NULL if there is none to show or to hide */
    struct strv home_entries;
    bool home_is_listed;
    struct strv granted;   /* `read` and `write`, resolved, and the system secrets that hold one of them */
    struct strv forbidden; /* what no grant reveals, resolved: the daemon's files and `hide` */
    struct strv hidden;    /* the same, and the credential stores that exist */
    struct strv aliases;   /* pairs: a path that the plan names through a link, and where that leads */
    struct landlock landlock;
};

/* Capabilities, for the mount calls between the two. */
int site_raise(struct error *err);
int site_lower(struct error *err);

/* An overlay of the store's `upper` and `work` over `lowers`. Puts its context into the session at `context`. */
int site_mount_overlay(struct site *site, const int *lowers, size_t lower_count, const char *upper, const char *work,
                       enum shared_part context, struct error *err);
/* What has come with the plan at `part`; otherwise, unless the plan joins, the store's directory `path`. */
int site_open_shared(struct site *site, enum shared_part part, const char *path, struct error *err);

/* In this order. */
void home_locate(struct site *site);
void site_note_premises(struct site *site);
void hidden_find(struct site *site);
int trees_add(struct site *site, struct error *err);
int paths_add_grants(struct site *site, struct error *err);
int home_add(struct site *site, struct error *err);
int hidden_add_covers(struct site *site, struct error *err);
/* With capabilities, once the grafts are attached. */
void paths_link_aliases(const struct site *site);

/* Whether a tree stays as it is at `path`, whatever a graft of that kind would show there. */
bool paths_tree_prevails(const struct site *site, enum graft_kind kind, const char *path);
/* Shows a path of the host read-only, if it exists and is not hidden. */
void paths_add_readable(struct site *site, const char *path);
