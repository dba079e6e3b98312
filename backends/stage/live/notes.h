/* What a keeper remembers of single paths of one tree: the events that it has yet to act on, when the host last changed
 * the path, and the versions of the host's file that commands have opened. Times are in microseconds since boot. The
 * keeper's `events_lock` guards all of it. Runs as the caller. */
#pragma once

#include "backends/layers/record/doubt.h"
#include "backends/layers/record/scan.h"
#include "backends/sys/process.h"

#define LIMIT_NOTES 300000
#define LIMIT_NOTE_VERSIONS 8
#define LIMIT_VERSION_TEXT_BYTES (64L * 1024 * 1024) /* in all, for each tree */

enum note_flag {
    /* In the workspace. */
    NOTE_WRITTEN = 1 << 0,
    NOTE_WRITTEN_BENEATH = 1 << 1, /* a directory came or went */
    NOTE_CLOSED = 1 << 2,          /* by a writer */
    NOTE_OPENED = 1 << 3,
    NOTE_READ = 1 << 4,
    /* On the host. */
    NOTE_CHANGED = 1 << 5,
    NOTE_CHANGED_BENEATH = 1 << 6,
    NOTE_RENAMED = 1 << 7, /* the name was made, removed or given to another file */
    NOTE_MODE = 1 << 8,
    /* Lasting. */
    NOTE_BEHIND = 1 << 9, /* the workspace has yet to be shown the host's change */
    NOTE_BEHIND_BENEATH = 1 << 10,
    NOTE_WRITTEN_FIRST = 1 << 11, /* a command wrote the path before the host did */
};

#define NOTES_OF_WRITES (NOTE_WRITTEN | NOTE_WRITTEN_BENEATH | NOTE_CLOSED)
#define NOTES_OF_THE_HOST (NOTE_CHANGED | NOTE_CHANGED_BENEATH | NOTE_RENAMED | NOTE_MODE)

struct noted_version {
    struct host_version version; /* with a zero node if it was gone before the keeper could look */
    int64_t opened_us;
    int64_t reader_began_us; /* with `was_read`: a run that read it began no later than this */
    int64_t retired_us;      /* when the workspace was shown another; 0 until then */
};

struct note {
    char *path;
    unsigned flags;
    int64_t shown_us;         /* when the workspace was last shown a change to the path */
    int64_t shown_beneath_us; /* the same for a directory that was replaced whole */
    int64_t doubted_us;       /* when the writer began whose write is in doubt; else 0 */
    int64_t reader_began_us;  /* with NOTE_READ: as in a version */
    struct noted_version *versions;
    size_t version_count;
};

struct note_list {
    struct note **items;
    size_t count;
    size_t capacity;
};

struct notes {
    int host_fd; /* borrowed, like the next */
    int view_fd;
    enum tree_role role;
    void *table; /* a tsearch(3) tree */
    size_t count;
    int64_t text_bytes;
    int64_t last_opened_us;
    int64_t newest_run_us; /* when the latest of the runs in progress began */
    /* Those that have a flag of each kind. */
    struct note_list written;
    struct note_list changed;
    struct note_list opened;
};

/* A path that the host has changed, and how. */
struct host_change {
    char *path;
    unsigned flags; /* of enum note_flag; without NOTE_CHANGED, the path only has to be checked */
};

struct host_changes {
    struct host_change *items;
    size_t count;
    size_t capacity;
};

void host_changes_add(struct host_changes *changes, const char *path, unsigned flags);
/* Appends all of `from`, and leaves that empty. */
void host_changes_move(struct host_changes *changes, struct host_changes *from);
/* Sorts by path, and joins the flags of repeats. */
void host_changes_sort(struct host_changes *changes);
void host_changes_free(struct host_changes *changes);
#define cleanup_host_changes CLEANUP(host_changes_free)

struct note *notes_find(const struct notes *notes, const char *path);
/* Makes the note if need be. NULL at the limit. */
struct note *notes_get(struct notes *notes, const char *path);

/* Notes an event. False at the limit, which is as bad as a lost event. */
bool notes_add_event(struct notes *notes, const char *path, unsigned flags);

/* Each takes the waiting events of one kind. `out_closed` gets the paths that a writer has closed. */
void notes_take_writes(struct notes *notes, struct scan_scope *out, struct strv *out_closed);
void notes_take_changes(struct notes *notes, struct host_changes *out);

/* Drops what no command that began at `oldest_us` or later can have seen. */
void notes_forget(struct notes *notes, int64_t oldest_us);
void notes_free(struct notes *notes);
