/* What a verb acts on: a source and one of its workspaces, and how to set that up if it is new. */
#pragma once

#include "client/sbxctl/amend.h"

#define DEFAULT_WORKSPACE "default"

#define TARGET_OPTIONS(cli) \
    OPTION_TEXT('C', "directory", "DIR", &(cli)->target.directory, \
                "The source (default: the git work tree, else here)"), \
        OPTION_TEXT('w', "workspace", "NAME|ID", &(cli)->target.workspace, "The workspace (default: \"default\")")

#define POLICY_OPTION(cli) \
    OPTION_TEXT(0, "policy", "PRESET|FILE", &(cli)->target.policy, \
                "agent, supply-chain, strict, none, or a JSON file"), \
        REQUIRE_OPTIONS(&(cli)->target.amendments)

#define SETUP_OPTIONS(cli) \
    POLICY_OPTION(cli), GRANT_OPTIONS(&(cli)->target.amendments), \
        OPTION_TEXT(0, "mode", "MODE", &(cli)->target.mode, "auto, overlay, tmpfs, copy, worktree or direct"), \
        OPTION_TEXT(0, "backend", "BACKEND", &(cli)->target.backend, \
                    "auto, native, bwrap, landlock, container or host"), \
        OPTION_TEXT(0, "branch", "BRANCH", &(cli)->target.branch, "The branch that mode worktree checks out"), \
        OPTION_FLAG(0, "shared-processes", &(cli)->target.shared_processes, \
                    "Let runs signal each other, and background jobs live on")

/* Finds the source. It asks the daemon only when the workspace is given by id. */
void target_locate(struct cli *cli);
/* Locates, and looks up the workspace. If there is none, returns false with that in cli->err. */
bool target_find(struct cli *cli);
/* The same, but the workspace must exist. */
void target_open(struct cli *cli);
/* The same, but a `default` that nobody asked for by name may be missing. */
bool target_open_optional(struct cli *cli);
/* The same, but such a `default` is made. */
void target_open_or_default(struct cli *cli);

/* These three return new params. This one holds the id of the open workspace. */
struct json_object *target_params(const struct cli *cli);
/* For records that outlive their workspace: `workspace` if one was asked for, else `source`. */
struct json_object *target_refer(struct cli *cli);
/* Locates. `workspace`, or `source`, `name` (unless `one_shot`) and the setup options, as execute and workspace.create
 * take them. */
struct json_object *target_describe(struct cli *cli, bool one_shot);

/* The policy that the options ask for, or NULL if they name none. Without --policy, the options of amend.h change that
 * of the workspace, or the located source's default if there is no workspace or it is to be ignored. */
struct json_object *target_policy(struct cli *cli, bool ignores_workspace);

bool target_is_id(const char *workspace);
/* The name of the open workspace, else its id. */
const char *target_label(const struct cli *cli);
/* What a suggested command needs in order to reach `workspace`: "" or " -C DIR -w NAME", as a new string. */
char *target_flags(const struct cli *cli, const char *workspace);
/* Prints the id of a workspace that was just made, and how to use it. */
void target_announce(const struct cli *cli, struct json_object *workspace);
