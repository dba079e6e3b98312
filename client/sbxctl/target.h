/* What a verb acts on: a source and one of its workspaces, and how to set that up if it is new. */
#pragma once

#include "client/sbxctl/options.h"

#define DEFAULT_WORKSPACE "default"

struct target {
    /* The options; NULL where not given. */
    const char *directory;
    const char *workspace; /* a name or an id */
    const char *mode;
    const char *backend;
    const char *policy;
    const char *branch;
    const char *image;
    struct strv require;
    bool shared_processes;

    /* From target_locate(). */
    char *source;       /* canonical */
    char *subdirectory; /* where the user stands, relative to the source; empty at its top */
    /* From target_open() or target_create(): the workspace as the daemon describes it. */
    struct json_object *info;
};

#define TARGET_OPTIONS(target) \
    OPTION_TEXT('C', "directory", "DIR", &(target)->directory, "The source (default: the git work tree, else here)"), \
        OPTION_TEXT('w', "workspace", "NAME|ID", &(target)->workspace, "The workspace (default: \"default\")")

#define POLICY_OPTION(target) \
    OPTION_TEXT(0, "policy", "PRESET|FILE", &(target)->policy, "agent, supply-chain, strict, none, or a JSON file"), \
        OPTION_LIST(0, "require", "DIM=LEVEL", &(target)->require, \
                    "Change what the policy demands: process=preferred"), \
        OPTION_TEXT(0, "image", "IMAGE", &(target)->image, "The image for backend container")

#define SETUP_OPTIONS(target) \
    POLICY_OPTION(target), \
        OPTION_TEXT(0, "mode", "MODE", &(target)->mode, "auto, overlay, tmpfs, copy, worktree or direct"), \
        OPTION_TEXT(0, "backend", "BACKEND", &(target)->backend, "auto, native, bwrap, landlock, container or host"), \
        OPTION_TEXT(0, "branch", "BRANCH", &(target)->branch, "The branch that mode worktree checks out"), \
        OPTION_FLAG(0, "shared-processes", &(target)->shared_processes, \
                    "Let runs signal each other, and background jobs live on")

/* Those that can fail return a negative errno and fill cli->err. */

/* Finds the source. It asks the daemon only when the workspace is given by id. */
int target_locate(struct cli *cli, struct target *target);
/* Locates, and looks up the workspace, which must exist. */
int target_open(struct cli *cli, struct target *target);
/* The same, but a `default` that nobody asked for by name may be missing: then this returns 0, otherwise 1. */
int target_open_optional(struct cli *cli, struct target *target);
/* The same, but such a `default` is made. */
int target_open_or_default(struct cli *cli, struct target *target);
/* For records that outlive their workspace: sets `workspace` if one was asked for, else `source`. */
int target_refer(struct cli *cli, struct target *target, struct json_object *params);
/* Fails if the workspace exists. */
int target_check_absent(struct cli *cli, struct target *target);
/* Locates, and makes the workspace or gives an existing one the setup options. */
int target_create(struct cli *cli, struct target *target);

/* After target_locate(): sets `workspace`, or `source`, `name` (unless `one_shot`) and the setup options, as execute
 * and workspace.create take them. */
int target_describe(struct cli *cli, struct target *target, bool one_shot, struct json_object *params);

/* After target_locate(): the policy that the options ask for, or NULL if they name none. Without --policy, --require
 * and --image amend that of the workspace, unless it is `one_shot`. */
int target_policy(struct cli *cli, struct target *target, bool one_shot, struct json_object **ret);

bool target_is_id(const char *workspace);
/* New params that hold the id of the open workspace. */
struct json_object *target_params(const struct target *target);
/* The name of the open workspace, else its id. */
const char *target_label(const struct target *target);
/* What a suggested command needs in order to reach `workspace`: "" or " -C DIR -w NAME", as a new string. */
char *target_flags(const struct target *target, const char *workspace);

/* Prints the id of a workspace that was just made, and how to use it. */
void target_announce(const struct target *target, struct json_object *workspace);

void target_free(struct target *target);
#define cleanup_target CLEANUP(target_free)
