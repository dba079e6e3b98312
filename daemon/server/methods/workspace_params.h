/* The params that say which workspace to find or make, shared by execute and workspace.create. */
#pragma once

#include "daemon/server/workspace/lifecycle.h"
#include "protocol/fields.h"

struct spec_params {
    char *source;
    const char *name;
    int mode;
    int backend;
    struct json_object *policy;
    const char *branch;
    bool shared_processes;
};

#define WORKSPACE_FIELDS(params) \
    FIELD_PATH("source", &(params)->source), FIELD_STRING("name", &(params)->name), \
        FIELD_CHOICE("mode", &(params)->mode, stage_mode_names), \
        FIELD_CHOICE("backend", &(params)->backend, backend_names), FIELD_ANY("policy", &(params)->policy), \
        FIELD_STRING("branch", &(params)->branch), FIELD_BOOL("shared_processes", &(params)->shared_processes)

static inline struct workspace_spec spec_from_params(const struct spec_params *params, const struct strv *inherit_env)
{
    return (struct workspace_spec){
        .source = params->source,
        .name = params->name,
        .mode = (enum stage_mode)params->mode,
        .backend = (enum backend_id)params->backend,
        .policy = params->policy,
        .inherit_env = inherit_env,
        .branch = params->branch,
        .shared_processes = params->shared_processes,
    };
}

static inline void spec_params_free(struct spec_params *params)
{
    free(params->source);
}
