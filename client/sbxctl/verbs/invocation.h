/* What `run` and `shell` share: from options to a finished, reported run. */
#pragma once

#include "client/sbxctl/foreground/foreground.h"
#include "client/sbxctl/target.h"

struct invocation {
    struct target target;
    struct foreground_options foreground;
    struct strv argv;
    const char *script;
    struct strv env;
    struct strv allow_net;
    const char *escalate;
    int64_t timeout_ms; /* negative: the daemon's default */
    bool fresh;
    bool apply;
    bool allow_sensitive;
    bool discard;
    bool detach;
    bool quiet;
};

#define INVOCATION_OPTIONS(invocation) \
    TARGET_OPTIONS(&(invocation)->target), OPTION_FLAG(0, "new", &(invocation)->fresh, "Use a fresh workspace"), \
        SETUP_OPTIONS(&(invocation)->target), \
        OPTION_LIST('e', "env", "NAME[=VALUE]", &(invocation)->env, "Set a variable, or pass yours on"), \
        OPTION_LIST(0, "allow-net", "HOST", &(invocation)->allow_net, "Let this run reach HOST, *.HOST or HOST:PORT"), \
        OPTION_DURATION(0, "timeout", &(invocation)->timeout_ms, "End the command after this long (0: never)"), \
        OPTION_FLAG(0, "apply", &(invocation)->apply, "Apply the changes if the command exits 0"), \
        OPTION_FLAG(0, "allow-sensitive", &(invocation)->allow_sensitive, "With --apply: include sensitive changes"), \
        OPTION_FLAG(0, "discard", &(invocation)->discard, "Drop the changes afterwards"), \
        OPTION_FLAG('q', "quiet", &(invocation)->quiet, "Print no summary")

/* Returns the exit code. */
int invocation_run(struct cli *cli, struct invocation *invocation);
void invocation_free(struct invocation *invocation);
