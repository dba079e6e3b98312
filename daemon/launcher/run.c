/* LAUNCH_RUN: finds or starts the init of one sandbox. */

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "backends/confine/native/namespaces.h"
#include "daemon/launcher/launcher.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define FIRST_HANDLE (1 + SANDBOX_STREAMS)
#define ANCHOR_HANDLES 2

static int compare_fds(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

void launcher_leave(const struct fd_list *keep)
{
    struct fd_list sorted = *keep;
    qsort(sorted.fds, sorted.count, sizeof(int), compare_fds);
    unsigned next = STDERR_FILENO + 1;
    for (size_t i = 0; i <= sorted.count; i++) {
        unsigned kept = i < sorted.count ? (unsigned)sorted.fds[i] : UINT_MAX;
        if (kept > next && close_range(next, kept - 1, 0) < 0)
            _exit(EXIT_FAILURE);
        next = MAX(next, kept + 1);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void launcher_stay_as_parent(pid_t child)
{
    launcher_leave(&(struct fd_list){0});
    _exit(waitpid(child, NULL, 0) < 0);
}

void launcher_begin_init(const struct launcher *launcher, uint64_t serial, const struct fd_list *keep,
                         struct sandbox *sandbox)
{
    struct fd_list kept = *keep;
    fd_list_add(&kept, launcher->lifeline_fd);
    launcher_leave(&kept);
    sandbox_init(sandbox);
    sandbox->host = launcher->host;
    sandbox->state_dir = launcher->state_dir;
    sandbox->lifeline_fd = launcher->lifeline_fd;
    sandbox->cgroup = serial ? cgroup_path(&launcher->children, serial) : NULL;
}

static int announce(const struct sandbox *sandbox, struct error *err)
{
    cleanup_fd int pidfd = pidfd_open(getpid(), 0);
    int r = pidfd < 0 ? -errno : message_send(sandbox->control_fd, EVENT_SPAWNED, NULL, &(struct fd_list){{pidfd}, 1});
    return r < 0 ? error_set(err, r, "cannot announce the sandbox") : 0;
}

void launcher_run_init(struct sandbox *sandbox, struct message *request, const struct error *failure)
{
    struct error err = {0};
    int r = sandbox_load(sandbox, request, &err);
    if (r == 0)
        r = announce(sandbox, &err);
    if (r < 0 || failure)
        sandbox_fail(sandbox, r < 0 ? &err : failure);
    message_free(request);
    sandbox->backend = backend_for_plan(&sandbox->plan);
    init_run(sandbox);
}

/* Like fork(), for a plan that shares processes. Takes the anchor's descriptors out of the request. */
static pid_t fork_beside_anchor(const struct plan *plan, struct fd_list *fds, struct error *err)
{
    fds->count -= ANCHOR_HANDLES;
    cleanup_fd int pid_namespace_fd = fds->fds[fds->count + ANCHOR_PID_NAMESPACE];
    cleanup_fd int network_fd = fds->fds[fds->count + ANCHOR_NETWORK_NAMESPACE];
    /* A store in memory belongs to the launcher's own user namespace, so entering its owner has changed nothing. */
    int r = namespaces_enter_owner(pid_namespace_fd, err);
    if (r < 0)
        return r;

    /* Other runs see the child from its first moment: they must not end it, nor read the host's sockets through it. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (plan->network != NETWORK_HOST)
        (void)setns(network_fd, CLONE_NEWNET);
    pid_t pid = setns(pid_namespace_fd, CLONE_NEWPID) < 0 ? -1 : fork();
    return pid < 0 ? error_set(err, -errno, "cannot join the workspace's other processes") : pid;
}

/* A process cannot change its own pid namespace, and the launcher must not enter a workspace's user namespace. So a
 * go-between enters it, starts init, and stays as its parent. Returns in init. */
static void start_through_go_between(const struct plan *plan, struct message *request)
{
    int handle = request->fds.fds[FIRST_HANDLE];
    struct error err = {0};
    int r = namespaces_enter_owner(handle, &err);
    if (r == 0 && !plan->joins && !plan->store)
        r = memory_store_enter(handle, &err);
    pid_t pid = r;
    if (r == 0)
        pid = plan->shares_processes ? fork_beside_anchor(plan, &request->fds, &err)
                                     : namespaces_clone(&plan->credentials, &err);
    if (pid == 0)
        return;
    if (pid > 0)
        launcher_stay_as_parent(pid);
    failure_send(request->fds.fds[0], &err);
    _exit(EXIT_SUCCESS);
}

static int start_init(struct launcher *launcher, const struct plan *plan, struct message *request, struct error *err)
{
    bool native = backend_traits[plan->backend].init_mounts && plan->kind != PLAN_ESCALATED;
    bool has_handle = request->fds.count > FIRST_HANDLE;
    size_t other_fds = FIRST_HANDLE + (plan->shares_processes ? ANCHOR_HANDLES : 0);
    bool needs_mounts = plan->joins || plan->reuses_trees || !plan->store;
    if (native && (needs_mounts ? request->fds.count <= other_fds : request->fds.count != other_fds))
        return error_raise(err, ERROR_INTERNAL, "the request for a sandbox lacks its session or its store");

    uint64_t serial = ++launcher->children.last_serial;
    pid_t pid = 0;
    if (native && !has_handle)
        pid = namespaces_clone(&plan->credentials, err);
    else if ((pid = fork()) < 0)
        pid = error_set(err, -errno, "cannot start the sandbox's init");
    if (pid > 0)
        children_add(&launcher->children, pid, serial);
    if (pid != 0)
        return MIN(pid, 0);

    struct sandbox sandbox;
    launcher_begin_init(launcher, serial, &request->fds, &sandbox);
    if (native && has_handle)
        start_through_go_between(plan, request);
    launcher_run_init(&sandbox, request, NULL);
}

/* Init enters the store before it has become the caller. */
static bool is_callers_store(const struct launcher *launcher, const char *store)
{
    cleanup_free char *private_store = xasprintf("%s/layers/%u", launcher->state_dir, launcher->uid);
    cleanup_free char *open_store = xasprintf("%s/open/%u", launcher->state_dir, launcher->uid);
    return !store || string_equal(store, private_store) || string_equal(store, open_store);
}

int launch_run(struct launcher *launcher, struct message *request, struct error *err)
{
    CLEANUP(plan_free) struct plan plan = {0};
    struct record record = message_record(request);
    int r = plan_decode(&record, &plan, err);
    if (r < 0)
        return r;
    if (!backend_for_plan(&plan))
        return error_raise(err, ERROR_UNAVAILABLE, "this system has no backend %s", backend_names[plan.backend]);
    if (!is_callers_store(launcher, plan.store))
        return error_raise(err, ERROR_PERMISSION_DENIED, "the plan names another user's store");
    return blanks_serve(&launcher->blanks, &plan, request) ? 0 : start_init(launcher, &plan, request, err);
}
