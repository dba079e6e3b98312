/* How the policy of a replay differs from its run's, and which denials are owed to that alone. */
#pragma once

#include "daemon/server/workspace/workspace.h"

/* `original` with nothing that reaches the host, under today's ceiling. What it may write it may only read. */
int replay_policy_make(const struct policy *original, struct policy *ret, struct error *err);

/* All borrowed. */
struct replay_place {
    const struct caller *caller;
    const char *source;
    const char *home;
    const struct strv *view_variables;
};

/* Whether `original` allows what this denial of the replay names. May wait. */
bool replay_policy_caused(const struct policy *original, const struct replay_place *place, struct json_object *denial);
