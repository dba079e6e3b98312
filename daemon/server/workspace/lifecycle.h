/* How workspaces come, change their settings, and go. Every call here waits, unless it says otherwise. */
#pragma once

#include "daemon/server/workspace/workspace.h"

/* What a client asked for. All borrowed. */
struct workspace_spec {
    char *source;
    const char *name; /* NULL: a new workspace that has none */
    enum stage_mode mode;
    enum backend_id backend;
    struct json_object *policy; /* NULL: the default, or the one that it has */
    bool default_policy;        /* one that exists is to follow the default again */
    const struct strv *inherit_env;
    const char *branch;
    bool shared_processes; /* false: off, or as it has it */
    int64_t timeout_ms;    /* for set-up; 0: the mode's default */
};

/* Finds or makes the workspace. A new one is on disk but not in the database: that is for the caller to save. */
int workspace_obtain(const struct caller *caller, const struct workspace_spec *wanted, struct workspace **ret,
                     struct error *err);
/* The same for one that exists, whose mode and backend must be those that are wanted. */
int workspace_obtain_by_id(const struct caller *caller, const char *id, const struct workspace_spec *wanted,
                           struct workspace **ret, struct error *err);
/* A workspace for a prebuilt sandbox, in the place and with the mode and the backend of `model`. */
int workspace_create_prebuilt(const struct caller *caller, const struct workspace *model, const struct policy *policy,
                              struct workspace **ret, struct error *err);
/* Makes that the user's, as if it had been created now, unless a quota forbids it. Does not wait. */
bool workspace_enlist(struct workspace *workspace, const struct workspace_spec *wanted);
int workspace_fork(const struct caller *caller, struct workspace *parent, const char *checkpoint, const char *name,
                   bool keeps_home, struct workspace **ret, struct error *err);
/* Scratch workspaces, which no quota counts and which the caller removes. The first is like `model` and empty. The
 * second has the files that `parent` had before that run, and its home as it is now. */
int workspace_create_scratch(const struct caller *caller, const struct workspace *model, const struct policy *policy,
                             struct workspace **ret, struct error *err);
int workspace_fork_scratch(const struct caller *caller, struct workspace *parent, const char *run,
                           const struct policy *policy, struct workspace **ret, struct error *err);

/* Resolves a policy that the workspace is asked to take, if its backend can enforce that. Here and in the next two, a
 * NULL `request` is the default, which the workspace then follows. Does not wait. */
int workspace_check_policy(const struct workspace *workspace, struct json_object *request, struct policy *ret,
                           struct error *err);
/* Gives it the `policy` that `request` has resolved to. Returns whether it must be saved. Does not wait. */
bool workspace_take_policy(struct workspace *workspace, struct json_object *request, const struct policy *policy);
/* Both, for what starts from now on. Live processes are left exactly as they are, and a run that cannot share their
 * session gets ERROR_BUSY. This is what a policy does that only comes along with another request. */
int workspace_set_policy(struct workspace *workspace, struct json_object *request, struct error *err);
/* For a policy that came with a run which could not start for a device, a port or live processes. Goes back to the
 * earlier one, unless that allows anything more, so that a mistyped grant does not fail every later run. May wait. */
void workspace_withdraw_policy(struct workspace *workspace, struct json_object *request, enum error_kind cause);

/* With the lock held and no session. */
int workspace_remove(struct workspace *workspace, struct error *err);
/* Does not wait: the workspace is gone for its user at once, and from the disk soon. */
void workspace_remove_later(struct workspace *workspace);
