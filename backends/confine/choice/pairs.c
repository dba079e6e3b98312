/* The table of pairs: which backends and modes follow from the mechanisms that a host has. Pure. */
#include "backends/confine/choice/pairs.h"

#include "protocol/base/alloc.h"

static const char *const mechanism_names[MECHANISM_COUNT] = {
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
        if (needs & MECHANISM_BIT(mechanism) && !features->mechanisms[mechanism].available)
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
static const struct feature *mode_obstacle(const struct host_features *features, enum stage_mode mode)
{
    if (mode == MODE_AUTO)
        return NULL;
    for (int backend = BACKEND_NATIVE; backend < BACKEND_COUNT; backend++)
        if (!pair_obstacle(features, backend, mode))
            return NULL;
    return pair_obstacle(features, BACKEND_NATIVE, mode);
}

static struct feature derive(const char *name, const struct feature *obstacle)
{
    if (!obstacle)
        return (struct feature){.name = name, .available = true};
    return (struct feature){.name = name, .reason = xstrdup(obstacle->reason), .hint = xstrdup_or_null(obstacle->hint)};
}

int host_features_decode(struct record *record, struct host_features **ret, struct error *err)
{
    struct host_features *features = xcalloc(1, sizeof(*features));
    for (int mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++) {
        struct feature *feature = &features->mechanisms[mechanism];
        feature->name = mechanism_names[mechanism];
        feature->reason = record_get_string(record);
        feature->hint = record_get_string(record);
        feature->available = !feature->reason;
    }
    if (record_end(record) < 0) {
        host_features_free(features);
        return error_raise(err, ERROR_INTERNAL, "the launcher's report on this host is malformed");
    }

    for (int backend = 0; backend < BACKEND_COUNT; backend++)
        features->backends[backend] = derive(backend_names[backend], backend_obstacle(features, backend));
    for (int mode = 0; mode < MODE_COUNT; mode++)
        features->modes[mode] = derive(stage_mode_names[mode], mode_obstacle(features, mode));
    *ret = features;
    return 0;
}

static void list_free(struct feature *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(list[i].reason);
        free(list[i].hint);
    }
}

void host_features_free(struct host_features *features)
{
    if (!features)
        return;
    list_free(features->mechanisms, MECHANISM_COUNT);
    list_free(features->backends, BACKEND_COUNT);
    list_free(features->modes, MODE_COUNT);
    free(features);
}

const struct feature *host_features_list(const struct host_features *features, size_t *ret_count)
{
    *ret_count = MECHANISM_COUNT;
    return features->mechanisms;
}

const struct feature *host_features_backend(const struct host_features *features, enum backend_id backend)
{
    return &features->backends[backend];
}

const struct feature *host_features_mode(const struct host_features *features, enum stage_mode mode)
{
    return &features->modes[mode];
}

bool backend_needs_open_store(enum backend_id backend)
{
    return !backend_traits[backend].init_mounts;
}
