/* What a policy makes of a command line and an environment, before anything runs. */
#pragma once

#include "protocol/base/error.h"
#include "protocol/policy/policy.h"

/* Splits by POSIX quoting, with no expansion. */
int command_split(const char *text, struct strv *out, struct error *err);

struct command_denial {
    char program[256];
    char reason[512];
    char allow[512]; /* the option that would allow it */
};

/* Whether this entry of `commands.deny` refuses the program. */
bool command_pattern_denies(const char *pattern, const char *program);
/* Whether the allow and deny lists let `argv`, or the shell string `script`, run. Exactly one of them is given. */
bool command_is_allowed(const struct policy *policy, const struct strv *argv, const char *script,
                        struct command_denial *ret);

/* The command's environment: `inherited` through the allow-list, messages pinned to English, `explicit` as it is,
 * and Node's permission flags where the policy asks for them. All lists hold NAME=VALUE. */
void environment_build(const struct policy *policy, const char *source, const struct strv *inherited,
                       const struct strv *explicit, struct strv *out);

/* Node's permission flags differ by version, and only the sandbox knows which Node it has. Where the policy asks for
 * the flags, this makes a command first run a line of POSIX shell that puts the right ones into NODE_OPTIONS. For a
 * script, `argv` holds the script alone. */
void node_permissions_wrap(const struct policy *policy, struct strv *argv, bool is_script);
