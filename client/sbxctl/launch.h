/* What `run` and `shell` share: from options to a finished, reported run. */
#pragma once

#include "client/sbxctl/relay/relay.h"
#include "client/sbxctl/target.h"

struct launch {
    struct target target;
    struct relay_options relay;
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

#define LAUNCH_OPTIONS(launch) \
    TARGET_OPTIONS(&(launch)->target), OPTION_FLAG(0, "new", &(launch)->fresh, "Use a fresh workspace"), \
        SETUP_OPTIONS(&(launch)->target), \
        OPTION_LIST('e', "env", "NAME[=VALUE]", &(launch)->env, "Set a variable, or pass yours on"), \
        OPTION_LIST(0, "allow-net", "HOST", &(launch)->allow_net, "Let this run reach HOST, *.HOST or HOST:PORT"), \
        OPTION_DURATION(0, "timeout", &(launch)->timeout_ms, "End the command after this long (0: never)"), \
        OPTION_FLAG(0, "apply", &(launch)->apply, "Apply the changes if the command exits 0"), \
        OPTION_FLAG(0, "allow-sensitive", &(launch)->allow_sensitive, "With --apply: include sensitive changes"), \
        OPTION_FLAG(0, "discard", &(launch)->discard, "Drop the changes afterwards"), \
        OPTION_FLAG('q', "quiet", &(launch)->quiet, "Print no summary")

/* Returns the exit code. */
int launch_run(struct cli *cli, struct launch *launch);
void launch_free(struct launch *launch);
