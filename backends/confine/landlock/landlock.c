/* Backend landlock: no namespaces and no privilege.
 *
 * A Landlock ruleset (rules.h) decides which files can be opened. A seccomp filter (broker.h) refuses what Landlock
 * does not cover, or holds it for a handler in init, which makes the call itself if the target lies in the
 * workspace. The audit rests on trying each of these from inside (attempts.h). */

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/host/in_place.h"
#include "backends/confine/landlock/attempts.h"
#include "backends/confine/landlock/broker.h"
#include "backends/confine/landlock/home.h"
#include "backends/confine/seccomp_filter.h"
#include "backends/sys/privilege.h"
#include "protocol/base/alloc.h"

#define SHM_NAME ".shm"

static int make_home(struct sandbox *sandbox, struct error *err)
{
    free(sandbox->paths.home);
    sandbox->paths.home = xasprintf("%s/%s", sandbox->plan.store, sandbox->staging.home_upper);
    return home_populate(&sandbox->plan.view, sandbox->paths.home, sandbox->plan.joins, err);
}

static int open_shm(const char *tmp)
{
    cleanup_free char *path = xasprintf("%s/" SHM_NAME, tmp);
    mkdir(path, 0700);
    return open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static void state_gaps(struct sandbox *sandbox)
{
    struct evidence *evidence = &sandbox->ready.evidence;
    evidence_append(evidence, DIMENSION_PROCESS, "known_gaps",
                    "no pid namespace: other processes and their command lines are visible");
    evidence_append(evidence, DIMENSION_FILESYSTEM, "also", "seccomp");

    const struct mask_set *masks = &sandbox->staging.trees[0].masks;
    for (size_t i = 0; i < masks->count; i++) {
        if (masks->items[i].mode != MASK_READONLY)
            continue;
        cleanup_free char *gap =
            xasprintf("Landlock cannot protect a path in a writable tree: %s", masks->items[i].path);
        evidence_append(evidence, DIMENSION_FILESYSTEM, "known_gaps", gap);
        break;
    }
    if (landlock_abi() < LANDLOCK_ABI_REFER)
        strv_add(&sandbox->ready.warnings, "before Linux 5.19, Landlock refuses to move a file to another directory");
}

static int prepare(struct sandbox *sandbox, struct error *err)
{
    int r = privilege_assume(&sandbox->plan.credentials, err);
    if (r >= 0)
        r = privilege_drop_capabilities(err);
    if (r >= 0)
        r = in_place_locate(sandbox, err);
    if (r >= 0)
        r = make_home(sandbox, err);
    if (r < 0)
        return r;

    struct broker *broker = sandbox->backend_data = xcalloc(1, sizeof(*broker));
    broker->shm_fd = open_shm(sandbox->paths.tmp);
    grants_list_own(sandbox, &broker->own);
    state_gaps(sandbox);
    return sandbox->plan.network == NETWORK_ALLOWLIST ? proxy_door_open(sandbox, &broker->proxy, err) : 0;
}

static int confine(struct sandbox *sandbox, struct error *err)
{
    struct broker *broker = sandbox->backend_data;
    int abi = landlock_abi();
    int r = grants_enforce(sandbox, &broker->own, err);
    if (r < 0)
        return r;
    cleanup_fd int listener = broker_install_filter(&sandbox->plan, abi, err);
    r = listener < 0 ? listener : sandbox_send_listener(sandbox, listener, err);
    if (r >= 0)
        r = seccomp_filter_install(sandbox, false, err);
    if (r < 0)
        return r;
    attempts_record(sandbox, abi);
    return 0;
}

static bool answer(const struct held_call *held, long *ret)
{
    return metadata_calls_answer(held, ret) || process_calls_answer(held, ret) || shm_calls_answer(held, ret) ||
           socket_calls_answer(held, ret);
}

const struct backend backend_landlock = {.prepare = prepare, .confine = confine, .answer = answer};
