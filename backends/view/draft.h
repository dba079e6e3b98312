/* A view while it is being built, and the steps that build it. view_build.c calls them in the order of this file. */
#pragma once

#include "backends/view/search.h"
#include "backends/view/view_build.h"

struct view_draft {
    const struct view_spec *spec;
    struct view *view;
    uid_t caller;
    char *last_reached; /* a resolved directory, which spares draft_reach_link() its steps */
    char *home;         /* the real one, resolved; or NULL */
    struct strv names;  /* of its entries, sorted */
    bool borrows_home;  /* the home's entry has REASON_HOME */
    bool shows_tools;   /* the caller's tools and settings are wanted, also those outside the home */
    bool has_searched_home;
    size_t borrowed_elsewhere;
    struct strv forbidden;    /* `hide` and the daemon's files, resolved */
    struct strv granted;      /* `read` and `write`, resolved */
    struct strv stores;       /* the credential stores that exist, resolved, whether or not they are hidden */
    struct strv settings;     /* the stores that are files, as they were named */
    struct strv identity;     /* git's own two configuration files, resolved */
    struct places unsearched; /* shown, but out of the reach of the home's search or of its rules for settings */
    struct strv system_secrets;
    struct view links; /* VIEW_LINK entries for those on the way to something that is shown */
};

void draft_add(struct view_draft *draft, const char *path, enum view_access access, enum view_reason reason,
               mode_t type);
/* Returns `path` resolved, and keeps the links on its way for the view. NULL, with errno set, if it leads nowhere. */
char *draft_follow(struct view_draft *draft, const char *path);

/* reach.c: showing what no grant names. */

/* Where a path leads on the host. */
struct reach {
    char *path;
    mode_t type;
    struct strv links;
    bool is_steered; /* one of the links may be the work of a source, a command or another user */
};

/* False if `path` is not absolute, or leads nowhere. `ret` is zero-initialised, and needs freeing either way. */
bool draft_reach(const struct view_draft *draft, const char *path, struct reach *ret);
/* The same for a link whose directory is resolved. */
bool draft_reach_link(struct view_draft *draft, const char *link, struct reach *ret);
void reach_free(struct reach *reach);
#define cleanup_reach CLEANUP(reach_free)
/* Whether a source or a command decides what the resolved `path` holds. */
bool draft_distrusts(const struct view_draft *draft, const char *path);
/* Whether the resolved `path` is not shown, and no rule has spoken of it yet. */
bool draft_is_undecided(const struct view_draft *draft, const char *path);
/* Whether the command can read the host's content at the resolved `path`, or a staged version of it. */
bool draft_shows(const struct view_draft *draft, const char *path);

/* How a path is to be shown. */
struct showing {
    enum view_reason reason;
    const char *alias; /* if not NULL, it stands for this entry among the home's settings, and is searched like it */
    bool is_written;   /* its tool writes there */
};

/* Shows the resolved `path` if it is undecided, and holds neither the home nor a source. Returns draft_shows(). */
bool draft_show(struct view_draft *draft, const char *path, mode_t type, struct showing how);
void draft_show_links(struct view_draft *draft, const struct strv *links);
/* Both, for whatever `path` leads to, unless that is steered. */
bool draft_show_reached(struct view_draft *draft, const char *path, struct showing how);
/* Puts a file with `content` at `path`. With `is_whole`, the host's has no secret that the copy lacks. */
void draft_show_copy(struct view_draft *draft, const char *path, enum view_reason reason, const char *content,
                     bool is_whole);
/* `names` ends with NULL. */
bool directory_holds_any(const char *directory, const char *const *names);
bool directory_is_project(const char *directory);
/* Whether a directory above the resolved `path`, other than the home and what holds it, is a project. */
bool draft_lies_in_project(const struct view_draft *draft, const char *path);

/* The steps. */

/* system.c */
void system_add(struct view_draft *draft);
/* grants.c */
void grants_add_forbidden(struct view_draft *draft);
void grants_add(struct view_draft *draft);
/* devices.c */
int devices_add(struct view_draft *draft, struct error *err);
/* home.c */
void home_add_private(struct view_draft *draft);
/* stores.c */
void stores_hide(struct view_draft *draft);
/* home.c */
void home_borrow_entries(struct view_draft *draft);
/* named.c */
void named_show(struct view_draft *draft);
/* tools.c */
void tools_show(struct view_draft *draft);
/* git_files.c, git_objects.c */
void git_files_show(struct view_draft *draft);
void git_objects_show(struct view_draft *draft);
/* ssh.c */
void ssh_show(struct view_draft *draft);
/* settings.c */
void settings_copy_stores(struct view_draft *draft);
/* secrets.c, which also follows the links that its search finds */
void secrets_hide(struct view_draft *draft);
/* stores.c: hides the files that links inside the stores lead to, where other links or variables have shown them. */
void stores_hide_linked_files(struct view_draft *draft);
/* home.c */
void home_mark_absent(struct view_draft *draft);
/* grants.c */
void grants_pin_parents(struct view_draft *draft);
void grants_note_wide(struct view_draft *draft);
/* fingerprint.c */
int64_t fingerprint_take(const struct view_draft *draft);
/* stores.c: conceals the names of the stores that the host may make at the top of the home while a command runs. */
void stores_reserve_names(struct view_draft *draft);

/* For those steps. Whether a path, relative to the home, is a credential store by its name. */
bool home_path_is_store(const char *relative);
/* Whether tools fail when they cannot write this entry of the home, and lose nothing when it starts empty. */
bool home_entry_is_cache(const char *name);
/* The value of a variable that the command gets and that names a path, or NULL. */
const char *named_variable(const struct view_draft *draft, const char *name);
/* Hides what `path` leads to as a credential store, unless a grant names it. */
void store_hide_target(struct view_draft *draft, const char *path, enum view_reason reason);
/* Gives the hidden file `path`, which stands for `alias`, a copy without its credentials, if its format is known. */
void settings_copy(struct view_draft *draft, const char *path, const char *alias);
/* Shows what a link among the home's settings leads to, if that looks like more of them. */
void links_follow(struct view_draft *draft, const struct place *link);
/* Shows the program that `path` leads to, and its installation. */
void tools_show_program(struct view_draft *draft, const char *path);
/* Shows a virtual environment of Python's and its base interpreter. */
void tools_show_environment(struct view_draft *draft, const char *path);
/* Shows a list of ssh's public keys, or with `is_key` one such key, unless the file holds a private one. */
void ssh_show_public(struct view_draft *draft, const char *path, bool is_key);
/* The git directory that the source's worktrees share. It need not exist. */
char *git_common_directory(const struct view_draft *draft);
/* What makes the grant of a device wide, or NULL. */
const char *device_describe_width(const struct view_entry *device);
/* One that the caller cannot open needs no cover. */
bool caller_can_open(const char *path);
/* A hash of the table alone. */
uint64_t fingerprint_of_entries(const struct view *view);
