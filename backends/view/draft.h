/* A view while it is being built, and the steps that build it. view_build.c calls them in the order of this file. */
#pragma once

#include "backends/view/view_build.h"

struct view_draft {
    const struct view_spec *spec;
    struct view *view;
    char *home;            /* the real one, resolved; or NULL */
    struct strv names;     /* of its entries, sorted */
    bool borrows_home;     /* the home's entry has REASON_HOME */
    struct strv forbidden; /* `hide` and the daemon's files, resolved */
    struct strv granted;   /* `read` and `write`, resolved */
    struct strv stores;    /* the credential stores that exist, resolved, whether or not they are hidden */
    struct strv identity;  /* git's configuration files, resolved */
    struct strv system_secrets;
    struct view links; /* VIEW_LINK entries for those on the way to something that is shown */
};

void draft_add(struct view_draft *draft, const char *path, enum view_access access, enum view_reason reason,
               mode_t type);
/* Returns `path` resolved, and keeps the links on its way for the view. NULL, with errno set, if it leads nowhere. */
char *draft_follow(struct view_draft *draft, const char *path);

/* system.c */
void system_add(struct view_draft *draft);
/* grants.c */
void grants_add_forbidden(struct view_draft *draft);
void grants_add(struct view_draft *draft);
/* home.c */
void home_add_private(struct view_draft *draft);
/* stores.c */
void stores_hide(struct view_draft *draft);
/* home.c */
void home_borrow_entries(struct view_draft *draft);
/* secrets.c */
void secrets_hide(struct view_draft *draft);
/* grants.c */
void grants_pin_parents(struct view_draft *draft);
void grants_note_wide(struct view_draft *draft);
/* fingerprint.c */
int64_t fingerprint_take(const struct view_draft *draft);
/* stores.c: conceals the names of the stores that the host may make at the top of the home while a command runs. */
void stores_reserve_names(struct view_draft *draft);

/* For those steps. Whether a path, relative to the home, is a credential store by its name. */
bool home_path_is_store(const char *relative);
/* Hides what `path` leads to as a credential store, unless a grant names it. */
void store_hide_target(struct view_draft *draft, const char *path, enum view_reason reason);
/* One that the caller cannot open needs no cover. */
bool caller_can_open(const char *path);
/* A hash of the table alone. */
uint64_t fingerprint_of_entries(const struct view *view);
