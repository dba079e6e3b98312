/* Explains a run by doing it again, traced, where that can harm nothing: in a scratch workspace that has the files as
 * they were before the run, under a policy that reaches no network and writes nothing to the host. The replay is a run
 * that is never stored, with no input and with its output dropped. */
#pragma once

#include "daemon/server/run/run.h"

#define LONGEST_REPLAY_MS (3600L * 1000)

/* What a replay needs and the run's record lacks or will lose, as JSON text. It holds no variable. */
char *replay_recipe_of(const struct run *run);

struct replay_request {
    struct strv inherit_env; /* both are taken */
    struct strv env;
    struct attributes attributes;
    int64_t timeout_ms; /* 0: in proportion to how long the run took */
};

/* Fills `out` with the result of run.explain. Waits; an interrupt of the task ends the replay. */
int run_explain(const struct caller *caller, const struct run *original, struct replay_request *request,
                struct json_object *out, struct error *err);
