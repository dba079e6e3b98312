/* The table of pairs: which backends and modes follow from the mechanisms that a host has. Pure. */
#include "backends/confine/choice/pairs.h"

const char *const mechanism_names[MECHANISM_COUNT] = {
    [MECHANISM_NAMESPACES] = "namespaces",
    [MECHANISM_USER_NAMESPACES] = "user-namespaces",
    [MECHANISM_OVERLAY] = "overlayfs",
    [MECHANISM_TMPFS_XATTRS] = "tmpfs-xattrs",
    [MECHANISM_SECCOMP] = "seccomp",
    [MECHANISM_LANDLOCK] = "landlock",
    [MECHANISM_BWRAP] = "bubblewrap",
    [MECHANISM_BWRAP_OVERLAY] = "bubblewrap-overlay",
    [MECHANISM_CONTAINER_ENGINE] = "container-engine",
    [MECHANISM_CGROUP] = "cgroup-delegation",
};

static const struct feature not_this_system = {.reason = "this daemon runs on Linux"};
static const struct feature cannot_mount = {.reason = "this backend has no mount namespace to mount a layer in"};
static const struct feature cannot_reach_memory = {.reason = "only backend native can reach a layer in memory"};
static const struct feature needs_copy = {.reason = "a container is only ever given a masked copy of the source"};

static const struct feature *first_missing(const struct host_features *features, unsigned needs)
{
    for (int mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++)
        if (needs & MECHANISM_BIT(mechanism) && features->mechanisms[mechanism].reason)
            return &features->mechanisms[mechanism];
    return NULL;
}

const struct feature *backend_obstacle(const struct host_features *features, enum backend_id backend)
{
    if (backend != BACKEND_AUTO && backend_traits[backend].rank == 0)
        return &not_this_system;
    return first_missing(features, backend_traits[backend].needs);
}

const struct feature *pair_obstacle(const struct host_features *features, enum backend_id backend, enum stage_mode mode)
{
    const struct feature *obstacle = backend_obstacle(features, backend);
    if (obstacle || mode == MODE_COPY || mode == MODE_WORKTREE)
        return obstacle;
    const struct backend_traits *traits = &backend_traits[backend];
    if (traits->uses_image)
        return &needs_copy;
    if (mode == MODE_DIRECT)
        return NULL;
    if (!traits->overlay_needs)
        return &cannot_mount;
    if (mode == MODE_TMPFS && !traits->init_mounts)
        return &cannot_reach_memory;
    return first_missing(features,
                         traits->overlay_needs | (mode == MODE_TMPFS ? MECHANISM_BIT(MECHANISM_TMPFS_XATTRS) : 0));
}

/* A mode is available when any backend has it. Otherwise the backend that has every mode explains why not. */
const struct feature *mode_obstacle(const struct host_features *features, enum stage_mode mode)
{
    for (int backend = BACKEND_NATIVE; backend < BACKEND_COUNT; backend++)
        if (!pair_obstacle(features, backend, mode))
            return NULL;
    return pair_obstacle(features, BACKEND_NATIVE, mode);
}

int host_features_decode(struct record *record, struct host_features *out, struct error *err)
{
    for (int mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++) {
        out->mechanisms[mechanism].reason = record_get_string(record);
        out->mechanisms[mechanism].hint = record_get_string(record);
    }
    if (record_end(record) < 0)
        return error_raise(err, ERROR_INTERNAL, "the launcher's report on this host is malformed");
    return 0;
}
