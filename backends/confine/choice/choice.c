/* Picks the pair of backend and mode for a request, or explains why there is none. Pure. */
#include "backends/confine/choice/choice.h"

#include "protocol/base/alloc.h"
#include "protocol/wire/overlay_obstacle.h"

static const struct feature forbidden = {
    .reason = "the administrator has switched this backend off",
    .hint = "the allowed backends are listed in sandboxd.conf",
};
static const struct feature no_image = {
    .reason = "the policy names no image",
    .hint = "name one with --image IMAGE, or container.image in the policy",
};
static const struct feature cannot_publish = {
    .reason = "it has no private loopback to publish ports from",
    .hint = "drop network.publish, or set network.mode to \"host\"",
};

/* BACKEND_AUTO comes before the strongest, and after the weakest. */
static enum backend_id next_weaker(enum backend_id stronger)
{
    for (enum backend_id backend = 0; backend < BACKEND_COUNT; backend++)
        if (backend_traits[backend].rank == backend_traits[stronger].rank + 1)
            return backend;
    return BACKEND_AUTO;
}

/* Why this backend would not be audited as enforced in a `dimension` that the policy requires, or NULL. */
static const char *unmet(const struct choice_request *request, enum backend_id backend, enum dimension dimension)
{
    const struct policy *policy = request->policy;
    if (policy->require[dimension] != REQUIRE_REQUIRED)
        return NULL;
    if (!backend_traits[backend].confines)
        return "it confines nothing";
    if (dimension == DIMENSION_NETWORK && policy->network == NETWORK_HOST)
        return "network.mode is \"host\"";
    if (dimension == DIMENSION_RESOURCES && limits_bound_processes(&policy->limits) &&
        request->features->mechanisms[MECHANISM_CGROUP].reason)
        return "with no delegated cgroup, limits hold for each process and their sum is only sampled";
    if (dimension == DIMENSION_PROCESS && backend_traits[backend].works_in_place)
        return "with no pid namespace, other processes and their command lines are visible";
    return dimension == DIMENSION_PROCESS ? request->features->mechanisms[MECHANISM_SECCOMP].reason : NULL;
}

static bool meets_policy(const struct choice_request *request, enum backend_id backend)
{
    for (int dimension = 0; dimension < DIMENSION_COUNT; dimension++)
        if (unmet(request, backend, dimension))
            return false;
    return true;
}

static bool demands_nothing(const struct policy *policy)
{
    for (int dimension = 0; dimension < DIMENSION_COUNT; dimension++)
        if (policy->require[dimension] != REQUIRE_OFF)
            return false;
    return true;
}

/* Why the pair cannot serve this request, whatever it requires; `reason` is NULL when it can. */
static struct feature request_obstacle(const struct choice_request *request, enum backend_id backend,
                                       enum stage_mode mode)
{
    const struct policy *policy = request->policy;
    const struct feature *obstacle = pair_obstacle(request->features, backend, mode);
    if (obstacle)
        return *obstacle;
    if (!(request->allowed_backends & 1U << backend))
        return forbidden;
    if (backend_traits[backend].uses_image && !policy->container_image)
        return no_image;
    if (backend_traits[backend].confines && backend_traits[backend].works_in_place && policy->publish_count > 0 &&
        policy->network != NETWORK_HOST)
        return cannot_publish;
    if ((mode == MODE_OVERLAY || mode == MODE_TMPFS) && overlay_obstacle_is_firm(request->overlay_obstacle))
        return (struct feature){.reason = request->overlay_obstacle};
    return (struct feature){0};
}

static enum stage_mode mode_for(const struct choice_request *request, enum backend_id backend)
{
    if (request->mode != MODE_AUTO)
        return request->mode;
    return request->overlay_obstacle || request_obstacle(request, backend, MODE_OVERLAY).reason ? MODE_COPY
                                                                                                : MODE_OVERLAY;
}

static bool can_serve(const struct choice_request *request, enum backend_id backend)
{
    return !request_obstacle(request, backend, mode_for(request, backend)).reason;
}

/* Appends "native (overlay, copy), bwrap (copy)": the pairs that can serve the request, or only those of them that
 * meet its policy. Returns whether there were any. */
static bool append_pairs(struct buffer *out, const struct choice_request *request, bool meeting_policy)
{
    bool any = false;
    for (enum backend_id backend = BACKEND_AUTO; (backend = next_weaker(backend)) != BACKEND_AUTO;) {
        if (meeting_policy && !meets_policy(request, backend))
            continue;
        cleanup_strv struct strv modes = {0};
        for (int mode = MODE_OVERLAY; mode < MODE_COUNT; mode++)
            if (!request_obstacle(request, backend, mode).reason)
                strv_add(&modes, stage_mode_names[mode]);
        if (modes.count == 0)
            continue;
        cleanup_free char *joined = strv_join(&modes, ", ");
        buffer_printf(out, "%s%s (%s)", any ? ", " : "", backend_names[backend], joined);
        any = true;
    }
    return any;
}

/* The strongest pair that serves the policy, whatever the request named, as options; NULL if there is none. */
static char *best_options(const struct choice_request *request)
{
    struct choice_request open = *request;
    open.mode = MODE_AUTO;
    for (enum backend_id backend = BACKEND_AUTO; (backend = next_weaker(backend)) != BACKEND_AUTO;)
        if (backend_traits[backend].confines && can_serve(&open, backend) && meets_policy(request, backend))
            return xasprintf("--backend %s --mode %s", backend_names[backend],
                             stage_mode_names[mode_for(&open, backend)]);
    return NULL;
}

static int refuse_pair(const struct choice_request *request, enum backend_id backend, struct error *err)
{
    enum stage_mode mode = mode_for(request, backend);
    struct feature obstacle = request_obstacle(request, backend, mode);

    cleanup_buffer struct buffer message = {0};
    if (request->backend == BACKEND_AUTO)
        buffer_printf(&message, "no backend can run mode %s here", stage_mode_names[mode]);
    else if (request->mode == MODE_AUTO || backend_obstacle(request->features, backend))
        buffer_printf(&message, "backend %s is unavailable", backend_names[backend]);
    else
        buffer_printf(&message, "backend %s cannot run mode %s", backend_names[backend], stage_mode_names[mode]);
    buffer_printf(&message, ": %s. Pairs that can work: ", obstacle.reason);
    if (!append_pairs(&message, request, false))
        buffer_append_string(&message, "none");

    int r = error_raise(err, ERROR_UNAVAILABLE, "%s", buffer_string(&message));
    cleanup_free char *options = best_options(request);
    if (options && obstacle.hint)
        error_hint(err, "%s; or use %s", obstacle.hint, options);
    else if (options)
        error_hint(err, "use %s", options);
    else if (obstacle.hint)
        error_hint(err, "%s", obstacle.hint);
    return r;
}

/* The options, and the same as a policy, that make `backend` acceptable. */
static char *accepting_options(const struct choice_request *request, enum backend_id backend)
{
    if (!backend_traits[backend].confines)
        return xstrdup("run unconfined with --backend host --policy none");

    cleanup_buffer struct buffer options = {0};
    cleanup_buffer struct buffer json = {0};
    for (int dimension = 0; dimension < DIMENSION_COUNT; dimension++) {
        if (!unmet(request, backend, dimension))
            continue;
        buffer_printf(&options, " --require %s=preferred", dimension_names[dimension]);
        buffer_printf(&json, "%s\"%s\": \"preferred\"", json.size ? ", " : "", dimension_names[dimension]);
    }
    return xasprintf("accept backend %s with%s (in a policy: {\"require\": {%s}})", backend_names[backend],
                     buffer_string(&options), buffer_string(&json));
}

static int refuse_policy(const struct choice_request *request, enum backend_id backend, struct error *err)
{
    cleanup_strv struct strv dimensions = {0};
    cleanup_strv struct strv gaps = {0};
    for (int dimension = 0; dimension < DIMENSION_COUNT; dimension++) {
        const char *gap = unmet(request, backend, dimension);
        if (gap)
            strv_add(&dimensions, dimension_names[dimension]);
        if (gap && !strv_contains(&gaps, gap))
            strv_add(&gaps, gap);
    }
    cleanup_free char *required = strv_join(&dimensions, ", ");
    cleanup_free char *why = strv_join(&gaps, "; ");

    cleanup_buffer struct buffer message = {0};
    buffer_printf(&message, "the policy requires confinement of %s, which backend %s%s cannot enforce: %s. ", required,
                  backend_names[backend], request->backend == BACKEND_AUTO ? ", the strongest here," : "", why);
    cleanup_buffer struct buffer pairs = {0};
    const struct feature *native = backend_obstacle(request->features, BACKEND_NATIVE);
    if (append_pairs(&pairs, request, true))
        buffer_printf(&message, "Pairs that can: %s", buffer_string(&pairs));
    else if (native)
        buffer_printf(&message, "Backend native could, but %s", native->reason);
    else
        buffer_append_string(&message, "No backend on this host can");

    error_raise(err, ERROR_UNAVAILABLE, "%s", buffer_string(&message));

    cleanup_free char *accept = accepting_options(request, backend);
    cleanup_free char *options = best_options(request);
    return error_hint(err, "%s; or %s%s", accept, options ? "use " : "see what is missing with 'sbxctl doctor'",
                      options ? options : "");
}

static int refuse_host(const struct choice_request *request, struct error *err)
{
    const struct feature *native = backend_obstacle(request->features, BACKEND_NATIVE);
    error_raise(err, ERROR_UNAVAILABLE,
                "only backend host can run here, and it confines nothing, so it is not picked for a policy "
                "that prefers confinement%s%s",
                native ? ". Backend native is unavailable: " : "", native ? native->reason : "");
    return error_hint(err, "run unconfined with --backend host; or see what is missing with 'sbxctl doctor'");
}

static int pick_backend(const struct choice_request *request, enum backend_id *ret, struct error *err)
{
    enum backend_id strongest = BACKEND_AUTO;
    for (enum backend_id backend = BACKEND_AUTO; (backend = next_weaker(backend)) != BACKEND_AUTO;) {
        if (!can_serve(request, backend))
            continue;
        if (strongest == BACKEND_AUTO)
            strongest = backend;
        if (!backend_traits[backend].confines ? demands_nothing(request->policy) : meets_policy(request, backend)) {
            *ret = backend;
            return 0;
        }
    }
    if (strongest == BACKEND_AUTO)
        return refuse_pair(request, BACKEND_NATIVE, err);
    if (meets_policy(request, strongest))
        return refuse_host(request, err);
    return refuse_policy(request, strongest, err);
}

int choice_make(const struct choice_request *request, struct choice *ret, struct error *err)
{
    enum backend_id backend = request->backend;
    if (backend == BACKEND_AUTO) {
        int r = pick_backend(request, &backend, err);
        if (r < 0)
            return r;
    } else if (!can_serve(request, backend)) {
        return refuse_pair(request, backend, err);
    } else if (!meets_policy(request, backend)) {
        return refuse_policy(request, backend, err);
    }
    *ret = (struct choice){.backend = backend, .mode = mode_for(request, backend)};
    return 0;
}
