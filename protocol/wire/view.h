/* The view: one table that says what a command sees at each path of the host, and why. The worker builds it
 * (backends/view), each backend renders it, and policy.check_path and the audit read it.
 *
 * The deepest entry at or above a path decides. A path with no such entry is not shown. */
#pragma once

#include <sys/types.h>

#include "protocol/base/pass.h"
#include "protocol/wire/backend.h"

#define LIMIT_VIEW_ENTRIES 100000
#define LIMIT_BORROWED_ELSEWHERE 6 /* directories outside the home that are borrowed: each takes an overlay */
/* In a request's variables, it stands before those that the command gets and whose values may name its files. */
#define VIEW_PASSED_MARK "+"

/* Of several entries at one path, the later in this list lies on top, and decides. */
enum view_access {
    VIEW_SYSTEM,   /* the host's, read-only, and the same under every policy */
    VIEW_PRIVATE,  /* a writable directory of the sandbox's own, which shows nothing of the host's but deeper entries */
    VIEW_ABSENT,   /* exists in the host's home and is not shown: an overlay of the whole home must conceal it */
    VIEW_LINK,     /* a symbolic link to `target` */
    VIEW_BORROWED, /* the host's content, mostly in the home; writes stay in the workspace, or fail */
    VIEW_READ,     /* the host's, read-only */
    VIEW_WRITE,    /* the host's, writable */
    VIEW_DEVICE,   /* a device node of the host, which can be opened */
    VIEW_HIDDEN,   /* does not exist, or cannot be opened */
    VIEW_STAGED,   /* a tree of the workspace (staging.h), with that tree's masks */
};

enum view_reason {
    REASON_SYSTEM,
    REASON_RESOLVER,
    REASON_KERNEL,
    REASON_TEMPORARY,
    REASON_HOME,       /* the private directory into which the real home's entries are borrowed */
    REASON_EMPTY_HOME, /* the same, when none is */
    REASON_NOT_SHOWN,
    REASON_SETTINGS,
    REASON_CACHE, /* left empty by a backend that can only show it read-only */
    REASON_TOOL,
    REASON_LINKED,
    REASON_NAMED,
    REASON_GIT_IDENTITY,
    REASON_GIT_OBJECTS,
    REASON_SSH,
    REASON_DEVICE,
    REASON_DRIVER,
    REASON_LINK,
    REASON_READ,
    REASON_WRITE,
    REASON_PIN, /* a mount point of its own, which cannot be renamed, inside a writable path */
    REASON_HIDE,
    REASON_DAEMON,
    REASON_SYSTEM_SECRET,
    REASON_STORE,
    REASON_SECRET,
    REASON_CHANNEL,
    REASON_UNLISTABLE,
    REASON_SOURCE,
    REASON_COUNT,
};

/* Each is a sentence about a path that the entry decides, for the user. */
extern const char *const view_reason_texts[REASON_COUNT];

struct view_entry {
    char *path; /* absolute, and free of links */
    enum view_access access;
    enum view_reason reason;
    mode_t type;   /* the S_IFMT bits of what the host has there; 0 if it has nothing */
    int64_t inode; /* of what a VIEW_HIDDEN entry covers; 0 in the home, where it is hidden by name */
    char *target;  /* of a VIEW_LINK: absolute */
    /* If not NULL, the command finds a file of the caller's with this text in place of the host's. The access still
     * says whether the host's own may be read: VIEW_READ if so, and otherwise VIEW_HIDDEN or VIEW_ABSENT. */
    char *content;
};

/* Zero-initialised is empty. */
struct view {
    struct view_entry *entries; /* a directory comes just before all that lies beneath it */
    size_t count;
    size_t capacity;
    struct strv warnings;
    struct strv git_cautions; /* sentences to add to the warnings of a git command that has failed */
    struct strv wide_grants;  /* sentences about the grants that open much */
    struct strv unsearched;   /* the shown directories whose search for secrets has reached a limit */
    int64_t fingerprint;      /* equal for views that give the same sandbox; 0 if that cannot be told */
};

/* What the worker needs for a view, besides the policy, the home and the workspace. */
struct view_request {
    enum backend_id backend;
    struct strv variables; /* NAME=VALUE, with repeats: PATH, PWD, those that move a credential store, and the marked */
    struct strv daemon_paths; /* what no policy can reveal: the state directory and the socket */
    bool is_prebuilt;         /* the sandbox will wait for its run, so the fingerprint covers the files that it holds */
    bool is_replay;           /* no grant opens a socket or a FIFO, which a read-only mount would not stop */
    char *cwd;                /* of a prebuilt sandbox, as in the plan */
    int64_t known;            /* the fingerprint of a view that need not be sent again, or 0 */
};

void pass_view_request(struct pass pass, struct view_request *request);
void view_request_free(struct view_request *request);

/* Copies the strings, and keeps the order. An entry of the same path and access stays as it is. */
void view_add(struct view *view, const struct view_entry *entry);
/* Gives a copy of `content` to the entry of this path and access, if there is one. */
void view_set_content(struct view *view, const char *path, enum view_access access, const char *content);
/* The entry that decides for `path`, or NULL. */
const struct view_entry *view_find(const struct view *view, const char *path);
/* The entry that would decide for the path of `entry` if that and those on top of it were not there, or NULL. */
const struct view_entry *view_find_under(const struct view *view, const struct view_entry *entry);
/* The first entry that lies strictly beneath `directory`, or NULL. The others follow it in the table. */
const struct view_entry *view_first_beneath(const struct view *view, const char *directory);
/* Where the command's home is. NULL for an empty view. */
const struct view_entry *view_home(const struct view *view);
/* Whether `entry` borrows a directory outside the home. */
bool view_borrows_elsewhere(const struct view *view, const struct view_entry *entry);
/* Whether the host's content can be read through it. `entry` may be NULL. */
bool view_shows_host(const struct view_entry *entry);
/* Whether a sandbox that was built from `built` shows something that `now` hides. With `home_follows`, what is hidden
 * among the home's borrowed entries does not count; with `closes_sockets`, no socket does. */
bool view_hides_more(const struct view *now, const struct view *built, bool home_follows, bool closes_sockets);

/* Reading fails unless every path is plain and the order holds. */
void pass_view(struct pass pass, struct view *view);
void view_free(struct view *view);

#define cleanup_view CLEANUP(view_free)
#define VIEW_EACH(entry, view) \
    for (const struct view_entry *entry = (view)->entries; entry && entry < (view)->entries + (view)->count; entry++)
#define VIEW_EACH_BENEATH(entry, view, directory) \
    for (const struct view_entry *entry = view_first_beneath(view, directory); \
         entry && entry < (view)->entries + (view)->count && path_is_within(entry->path, directory); entry++)
