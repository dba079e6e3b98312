/* What the files that make up a keeper share. Two threads are its own: one reads events as fast as they come, and the
 * other acts on them with the stage open. */
#pragma once

#include "backends/stage/live/carry.h"
#include "backends/stage/live/keeper.h"
#include "backends/stage/live/notes.h"
#include "backends/stage/live/pins.h"
#include "backends/stage/live/suspects.h"
#include "backends/stage/live/watches.h"

/* What has been carried in may take this much, or a quarter of a layer that is in memory. */
#define LIMIT_CARRIED_BYTES (1024L * 1024 * 1024)

enum urgency {
    URGENCY_NONE,
    URGENCY_WORKSPACE,
    URGENCY_HOST,
};

struct kept_tree {
    struct watch_root host;
    struct watch_root view;
    struct notes notes;

    bool must_rescan_layer;
    bool checkout_is_due; /* either side has changed something in a git directory */
    struct pins pins;
    struct host_changes deferred; /* what could not be shown yet, or must be checked again */
    struct strv unlistable;       /* held directories whose counterpart the host has removed */
    struct strv warnings;         /* about the deferred paths, for the next run */
    bool retries_soon;            /* one of those was only changing at that very moment */
    bool is_behind;               /* one of those could not be shown */
    struct strv unwatched;        /* directories of the mount that have been without a watch since the last scan */
    struct mask_set masks;        /* as of the last refresh */
};

/* What a borrower's stage had before it was given the keeper's policy. */
struct loan {
    struct stage *stage; /* NULL if nothing was changed */
    const struct policy *policy;
    struct mask_set masks;
};

struct keeper {
    struct keeper *next;
    const struct keeper_setup *setup;
    int reader_stop_fd; /* readable when the reading thread is to end */
    struct kept_tree trees[TREE_ROLE_COUNT];
    size_t tree_count;
    int64_t burst_due_ms; /* the acting thread's own: when what was written lately becomes a step; or NEVER */

    /* Guards the trees' notes, and the members up to the next comment. */
    pthread_mutex_t events_lock;
    struct watches watches;
    bool has_lost_events;
    bool is_vacant;       /* no sandbox is alive, so the host's changes can wait for the next */
    enum urgency urgency; /* of what the acting thread has been woken for */
    int wake_fd;

    /* Held by whoever acts, and guards all the rest. It is taken after the stage's lock and before the one above. */
    pthread_mutex_t acting_lock;
    struct policy policy; /* of the latest run */
    struct loan loan;
    struct suspects suspects;
    bool lacks_watches;
    bool must_rescan_host;
    bool knows_layers;       /* they were scanned whole, and no sandbox has been alive since */
    int64_t scan_due_ms;     /* when to scan them ahead of a review, if the mount is still vacant; or NEVER */
    int64_t scan_rested_ms;  /* not before this */
    int64_t host_scanned_ns; /* every change of the host's before this is noted */
    int64_t unnoticed_us;    /* commands that began before this may have done what no event told of */
    int64_t last_shown_us;   /* when the workspace was last shown a change of the host's; 0 if that is past mattering */
    int64_t last_begin_ns;
    int64_t forgot_us;
    int64_t carried_bytes;
    int64_t carry_budget;
};

/* keeper.c */
bool keeper_has_waiting_changes(struct keeper *keeper);
void keeper_wake(struct keeper *keeper);
/* The last run has ended. */
void keeper_plan_scan(struct keeper *keeper, const struct stage *stage);

/* catch_up.c */
/* events_take() for whoever acts, who must also make up for lost events. */
void keeper_take_events(struct keeper *keeper);
/* Has the overlays drop the names that they have cached, but for those that somebody watches. */
int keeper_forget_names(struct keeper *keeper);
/* A census with details, after which every watched name is pinned. */
void keeper_survey(struct keeper *keeper, struct census *out);

/* checkout_live.c: retains the workspace's own checkout, and with `follows` has any other follow the host's. */
int keeper_tend_checkout(struct keeper *keeper, struct stage *stage, size_t index, bool follows, struct error *err);

/* drop.c */
/* Makes the workspace show the host's version of the sorted `paths`, whatever it has there and whoever holds it. */
int keeper_revert_paths(struct keeper *keeper, struct stage *stage, size_t index, const struct strv *paths,
                        struct error *err);
/* The entry is about to give way. A command that has read its file may yet write that back. */
void keeper_note_replaced(struct keeper *keeper, const struct tree *tree, const struct item *item);

/* events.c */
/* Notes the events that are waiting. With `events_lock` held. */
void events_take(struct keeper *keeper);
/* The reading thread of a keeper. */
void *events_read(void *argument);
/* Notes what the host has changed since `host_scanned_ns` by walking it, and makes up for missing watches. */
void events_rescan(struct keeper *keeper, bool is_first);

/* writes.c: records what commands have written, and whatever the layer has at the paths of `changes`, which has an
 * element for each tree and receives the host's waiting changes. It may be NULL, which leaves those waiting. */
int writes_record(struct keeper *keeper, struct stage *stage, bool whole, struct host_changes *changes,
                  struct error *err);

/* refresh.c: makes the workspace show the host's version of these paths, or a merge with it. With `overrules`, neither
 * a writer nor the budget stands in the way. `census` has details, and may be empty. Uses `changes` up. */
int refresh_tree(struct keeper *keeper, struct stage *stage, size_t index, struct host_changes *changes,
                 const struct census *census, bool overrules, struct error *err);

/* show.c: the part of that which deals with one path. */
struct showing {
    struct keeper *keeper;
    struct kept_tree *kept;
    struct carrier carrier;
    const struct census *census;
};

/* `host` is what the host had at the path before the masks were taken. Returns 1 if the workspace shows something new,
 * 0 if it had nothing to learn or keeps its own version, and else why it cannot be shown now: -EREMOTE for a
 * directory that cannot even be looked up. */
int show_path(struct showing *showing, const struct host_change *change, const struct node *host);
/* Whether the host holds one of git's locks at the path. Looking it up would make the overlay cache it, and git in the
 * workspace would find it taken after the host has let it go. */
bool show_must_not_look(const struct tree *tree, const char *path);
/* Whether the mount, for want of an entry, should show the host's file, but shows another. */
bool show_is_stale(const struct showing *showing, const char *path, const struct node *host);

/* screen.c */
/* Hides those of the host's new `directories` that a watcher should hear of and that are worth carrying: small, and not
 * ignored by git. The overlay must forget its names afterwards. */
void screen_new_directories(struct showing *showing, const struct strv *directories, struct strv *out_hidden);
/* Hides a directory if it is small enough to be carried. */
bool screen_directory(struct showing *showing, const char *path);
/* After screen_new_directories(): uncovers those that a process had found and holds already. */
void screen_lift_held(struct showing *showing, const struct strv *hidden);
