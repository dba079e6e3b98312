/* The options that change one thing in a policy and leave the rest: --require, --image, and the grants. */
#pragma once

#include "client/sbxctl/options.h"

#define REQUIRE_OPTIONS(to) \
    OPTION_LIST(0, "require", "DIM=LEVEL", &(to)->require, "Change what the policy demands: process=preferred"), \
        OPTION_TEXT(0, "image", "IMAGE", &(to)->image, "The image for backend container")

#define GRANT_OPTIONS(to) \
    OPTION_LIST(0, "read", "PATH", &(to)->read, "Show a path of the host, read-only"), \
        OPTION_LIST(0, "write", "PATH", &(to)->write, "Let commands write straight to a path of the host"), \
        OPTION_LIST(0, "publish", "PORT", &(to)->publish, "Forward a port of the host's loopback to the sandbox"), \
        OPTION_LIST(0, "device", "PATH", &(to)->devices, "Let commands use a device, such as a GPU"), \
        OPTION_FLAG(0, "nested", &(to)->nested, "Let commands build sandboxes of their own"), \
        OPTION_FLAG(0, "ssh-agent", &(to)->ssh_agent, "Let commands use your ssh agent, but not read its keys"), \
        OPTION_LIST(0, "unmask", "GLOB", &(to)->unmask, "Show masked files of the source"), \
        OPTION_LIST(0, "unprotect", "GLOB", &(to)->unprotect, "Take a glob out of filesystem.protect"), \
        OPTION_LIST(0, "allow-command", "PROGRAM", &(to)->commands, "Let a program past the command lists"), \
        OPTION_FLAG(0, "any-command", &(to)->any_command, "Empty the command lists"), \
        OPTION_LIST(0, "limit", "NAME=VALUE", &(to)->limits, "Set a limit: memory_bytes=2G, processes=none")

bool amendments_are_given(const struct amendments *given);
/* Changes `policy` as the options of cli->target say. The source must be located. */
void amendments_apply(struct cli *cli, struct json_object *policy);
void amendments_free(struct amendments *given);
