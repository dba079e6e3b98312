/* A policy on its way to being resolved: a preset with one JSON object laid over it, and a note of what that object
 * said itself. A caller's request and the administrator's ceiling have the same shape, so both are drafts. */
#pragma once

#include "protocol/json.h"
#include "protocol/policy/policy.h"

struct draft {
    struct policy policy;
    struct {
        bool preset;
        bool require[DIMENSION_COUNT];
        bool read;
        bool write;
        bool devices;
        bool home;
        bool nested;
        bool ssh_agent;
        bool unmask;
        bool network;
        bool network_allow;
        bool publish;
        bool env_allow;
    } said;
};

/* `json` is an object, a preset's name or NULL; `where` names it in messages. Each path and host is brought to its one
 * spelling. `out` must be freed even after a failure. */
int draft_decode(struct json_object *json, const char *where, enum policy_preset default_preset, struct draft *out,
                 struct error *err);
void draft_free(struct draft *draft);

/* Refuses what `request` said beyond `ceiling`, and tightens the rest. */
int draft_apply_ceiling(struct draft *request, const struct draft *ceiling, struct error *err);

/* Sorts the lists as far as their order has no meaning, drops repeats, and sets the hash and the text. */
void policy_canonicalize(struct policy *policy);

#define cleanup_draft CLEANUP(draft_free)

/* A stronger preset allows nothing that a weaker one forbids. */
int preset_strength(enum policy_preset preset);
