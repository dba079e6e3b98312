#include "daemon/server/workspace/mount.h"

#include <assert.h>
#include <signal.h>

#include "backends/sys/process.h"
#include "daemon/server/ipc/launcher.h"
#include "daemon/server/loop/watch.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/layer_sync.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"

#define SHORT_RUN_MS (test_hook("ALL_RUNS_SHORT") ? 60000 : 250)
#define HELPER_PATIENCE_MS 60000
#define RESTART_PAUSE_MS 100
#define LONGEST_RESTART_PAUSE_MS 30000
#define LONG_AGO (INT64_MIN / 2)

bool mount_can_be_kept(const struct workspace *workspace)
{
    return backend_traits[workspace->backend].init_mounts &&
           (workspace->mode == MODE_OVERLAY || workspace->mode == MODE_TMPFS);
}

bool mount_suits(const struct kept_mount *mount, const struct credentials *credentials)
{
    return mount->keeper && mount->masks_hash && credentials_equal(&mount->credentials, credentials);
}

/* The new helper takes the mounts from `from`, which may be the mount's own handle. */
static int start_helper(struct kept_mount *mount, const struct fd_list *from, struct error *err)
{
    const struct memory_store *memory = mount->workspace->memory;
    cleanup_buffer struct buffer payload = {0};
    credentials_encode(&mount->credentials, &payload);
    record_put_int(&payload, memory != NULL);
    struct fd_list fds = memory ? memory->handle : (struct fd_list){0};
    for (size_t i = 0; i < from->count; i++)
        fd_list_add(&fds, from->fds[i]);
    cleanup_fd int fd = launcher_request(LAUNCH_MOUNT_HELPER, &payload, &fds, err);
    if (fd < 0)
        return fd;

    cleanup_message struct message answer = {0};
    if (task_receive(fd, monotonic_ms() + HELPER_PATIENCE_MS, &answer) <= 0)
        return error_raise(err, ERROR_IO, "the process that is to hold the workspace's mount did not start");
    if (answer.type != LAUNCH_DONE || answer.fds.count < 2)
        return launcher_failure(&answer, err);

    fd_list_close(&mount->handle);
    fd_close(&mount->helper_pid_fd);
    mount->helper_fd = TAKE_FD(fd);
    mount->helper_pid_fd = TAKE_FD(answer.fds.fds[0]);
    for (size_t i = 1; i < answer.fds.count; i++)
        fd_list_add(&mount->handle, TAKE_FD(answer.fds.fds[i]));
    return 0;
}

static void on_keeper_event(void *context, enum job_message type, struct json_object *content)
{
    (void)content;
    struct kept_mount *mount = context;
    if (type == JOB_EVENT_WRITTEN) {
        layer_sync_schedule(mount->workspace, SYNC_AFTER_KEEPER);
    } else if (type == JOB_EVENT_READY) {
        mount->is_ready = true;
        condition_broadcast(&mount->workspace->changed);
    }
}

static void run_keeper(void *argument)
{
    struct kept_mount *mount = argument;
    struct workspace *workspace = mount->workspace;
    struct job_order order = {
        .kind = JOB_STAGE_KEEP,
        .arguments.keep = {mount->is_late},
        .hooks = {.interruptible = true, .on_event = on_keeper_event, .context = mount},
        .extra_fds = &(struct fd_list){{mount->helper_fd}, 1},
        .policy = &mount->policy,
    };
    if (workspace_job(workspace, &order, NULL, &mount->failure) < 0 && mount->is_ready)
        log_warning("the keeper of %s has ended: %s", workspace->id, mount->failure.message);
    fd_close(&mount->helper_fd);
    mount->keeper = NULL;
    condition_broadcast(&workspace->changed);
}

static int start_keeper(struct kept_mount *mount, const struct fd_list *from, bool is_late, struct error *err)
{
    assert(!mount->keeper);
    int r = start_helper(mount, from, err);
    if (r < 0)
        return r;
    mount->is_late = is_late;
    mount->is_ready = false;
    mount->keeper = task_start(run_keeper, mount);
    while (mount->keeper && !mount->is_ready)
        condition_wait(&mount->workspace->changed, NEVER);
    if (mount->is_ready)
        return 0;
    *err = mount->failure;
    return error_negative(err->code);
}

static void close_handle(void *handle)
{
    fd_list_close(handle);
}

void mount_give_up(struct workspace *workspace)
{
    session_await_drained(workspace);
    struct kept_mount *mount = workspace->mount;
    if (!mount)
        return;
    if (mount->keeper)
        task_interrupt(mount->keeper);
    while (mount->keeper)
        condition_wait(&workspace->changed, NEVER);
    workspace->mount = NULL;
    condition_broadcast(&workspace->changed);

    /* The last to let go unmounts, which takes too long for the loop. */
    (void)pid_handle_signal(mount->helper_pid_fd, SIGKILL);
    task_await_readable(mount->helper_pid_fd, HELPER_PATIENCE_MS);
    task_offload(close_handle, &mount->handle);
    fd_close(&mount->helper_pid_fd);
    credentials_free(&mount->credentials);
    policy_free(&mount->policy);
    free(mount->masks_hash);
    free(mount);
    layer_sync_schedule(workspace, SYNC_AFTER_CALL);
}

/* When the mount needs attention. */
static int64_t find_due_time(const struct workspace *workspace, int64_t restart_at)
{
    const struct kept_mount *mount = workspace->mount;
    if (workspace->session)
        return mount->keeper ? NEVER : restart_at;
    return !mount->keeper || service.stopping ? 0 : mount->vacant_since + service.config.mount_idle_ms;
}

static void tend(void *argument)
{
    cleanup_workspace struct workspace *workspace = argument;
    int64_t pause_ms = RESTART_PAUSE_MS;
    for (int64_t restart_at = 0; workspace->mount;) {
        if (monotonic_ms() < find_due_time(workspace, restart_at)) {
            condition_wait(&workspace->changed, find_due_time(workspace, restart_at));
            continue;
        }
        LOCK_HOLD(&workspace->lock);
        bool is_due = workspace->mount && monotonic_ms() >= find_due_time(workspace, restart_at);
        struct error err;
        if (is_due && !workspace->session) {
            mount_give_up(workspace);
        } else if (is_due) {
            bool failed = mount_keep(workspace, &err) < 0;
            if (failed)
                log_warning("cannot keep the mount of %s: %s", workspace->id, err.message);
            pause_ms = failed ? MIN(2 * pause_ms, LONGEST_RESTART_PAUSE_MS) : RESTART_PAUSE_MS;
            restart_at = monotonic_ms() + pause_ms;
        }
    }
    workspace->mount_is_tended = false;
}

static int keep(struct workspace *workspace, bool is_late, struct error *err)
{
    struct kept_mount *mount = workspace->mount;
    const struct session *session = workspace->session;
    if (!mount_can_be_kept(workspace) || !session || session->handle.count == 0 || (mount && mount->keeper))
        return 0;
    if (!mount) {
        mount = workspace->mount = xmalloc(sizeof(*mount));
        *mount = (struct kept_mount){
            .workspace = workspace,
            .credentials = credentials_copy(&session->first.credentials),
            .policy = policy_copy(&session->policy),
            .masks_hash = xstrdup(session->first.masks_hash),
            .helper_pid_fd = -1,
            .helper_fd = -1,
        };
    }
    if (!workspace->mount_is_tended)
        task_start(tend, workspace_ref(workspace));
    workspace->mount_is_tended = true;
    return start_keeper(mount, mount->handle.count > 0 ? &mount->handle : &session->handle, is_late, err);
}

int mount_keep(struct workspace *workspace, struct error *err)
{
    return keep(workspace, true, err);
}

static void keep_if_run_lasts(void *argument)
{
    cleanup_workspace struct workspace *workspace = argument;
    for (int64_t deadline = monotonic_ms() + SHORT_RUN_MS;
         workspace->session && condition_wait(&workspace->changed, deadline);) {
    }
    if (!workspace->session)
        return;
    LOCK_HOLD(&workspace->lock);
    struct error err;
    if (mount_keep(workspace, &err) < 0)
        log_warning("cannot keep the mount of %s: %s", workspace->id, err.message);
}

int mount_adopt(struct sandbox *sandbox, struct error *err)
{
    struct workspace *workspace = sandbox->workspace;
    bool may_be_only_run = !workspace->name && workspace->sandboxes == 1 && sandbox->kind != PLAN_SHELL;
    if (!may_be_only_run)
        return keep(workspace, false, err);
    if (mount_can_be_kept(workspace))
        task_start(keep_if_run_lasts, workspace_ref(workspace));
    return 0;
}

/* What was carried in under other masks may be a secret under the mount's own. */
void mount_note_run(struct kept_mount *mount, const struct policy *policy, const char *masks_hash)
{
    if (mount->masks_hash && !string_equal(mount->masks_hash, masks_hash))
        free(TAKE_PTR(mount->masks_hash));
    if (string_equal(mount->policy.hash, policy->hash))
        return;
    policy_free(&mount->policy);
    mount->policy = policy_copy(policy);
}

static void expire(struct kept_mount *mount)
{
    mount->vacant_since = LONG_AGO;
    condition_broadcast(&mount->workspace->changed);
}

void mount_note_vacant(struct kept_mount *mount)
{
    mount->vacant_since = monotonic_ms();
    size_t vacant = 0;
    struct kept_mount *oldest = mount;
    LIST_EACH (struct workspace, other, &user.workspaces, link) {
        if (!other->mount || other->session || other->mount->vacant_since == LONG_AGO)
            continue;
        vacant++;
        oldest = other->mount->vacant_since < oldest->vacant_since ? other->mount : oldest;
    }
    if (vacant > LIMIT_VACANT_MOUNTS)
        expire(oldest);
}

void mounts_expire_vacant(void)
{
    LIST_EACH (struct workspace, workspace, &user.workspaces, link)
        if (workspace->mount && !workspace->session)
            expire(workspace->mount);
}
