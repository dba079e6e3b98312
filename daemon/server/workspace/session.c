#include "daemon/server/workspace/session.h"

#include "daemon/server/ipc/launcher.h"
#include "daemon/server/loop/watch.h"
#include "daemon/server/workspace/mount.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#define REFRESH_TIMEOUT_MS 60000

void session_await_drained(struct workspace *workspace)
{
    if (workspace->draining == 0)
        return;
    workspace->drain_is_awaited = true;
    condition_broadcast(&workspace->changed);
    while (workspace->draining > 0)
        condition_wait(&workspace->changed, NEVER);
    workspace->drain_is_awaited = false;
}

void session_add(struct sandbox *sandbox, const struct policy *policy)
{
    struct workspace *workspace = sandbox->workspace;
    if (workspace->session) {
        workspace->session->was_shared = true;
    } else {
        workspace->session = xcalloc(1, sizeof(*workspace->session));
        workspace->session->refresher_fd = -1;
        workspace->session->policy = policy_copy(policy);
    }
    sandbox->policy = policy_copy(policy);
    list_append(&workspace->session->members, &sandbox->link);
}

void session_remove(struct sandbox *sandbox)
{
    struct workspace *workspace = sandbox->workspace;
    struct session *session = workspace->session;
    list_remove(&session->members, &sandbox->link);
    policy_free(&sandbox->policy);
    condition_broadcast(&workspace->changed);
    if (session->members.count > 0)
        return;

    session_end_network(workspace);
    policy_free(&session->policy);
    fd_close(&session->refresher_fd);
    sandbox->handle = session->handle;
    credentials_free(&session->first.credentials);
    free(session->first.masks_hash);
    free(TAKE_PTR(workspace->session));
    if (workspace->mount)
        mount_note_vacant(workspace->mount);
    workspace->session_pid = 0;
}

static bool ask_refresher(const struct session *session, const struct view *view)
{
    cleanup_buffer struct buffer payload = {0};
    pass_view(PASS_WRITE(&payload), (struct view *)view);
    return session->refresher_fd >= 0 &&
           message_send(session->refresher_fd, LAUNCH_REFRESH, &payload, &session->handle) == 0;
}

void session_begin_refresh(struct session *session)
{
    session->refresh_begun = session->refresh_begun || ask_refresher(session, &(struct view){0});
}

static int await_refresher(struct session *session, struct error *err)
{
    cleanup_message struct message answer = {0};
    int r = task_receive(session->refresher_fd, monotonic_ms() + REFRESH_TIMEOUT_MS, &answer);
    if (r > 0 && answer.type == LAUNCH_DONE)
        return 0;
    fd_close(&session->refresher_fd);
    if (r > 0)
        return launcher_failure(&answer, err);
    return error_set(err, r == -ETIMEDOUT ? r : -EPIPE, "cannot refresh the workspace's view of the home directory");
}

static int start_refresher(struct workspace *workspace, struct error *err)
{
    struct session *session = workspace->session;
    cleanup_buffer struct buffer payload = {0};
    credentials_encode(&workspace->credentials, &payload);
    fd_close(&session->refresher_fd);
    int r = launcher_request(LAUNCH_REFRESH, &payload, &(struct fd_list){{session->handle.fds[0]}, 1}, err);
    if (r < 0)
        return r;
    session->refresher_fd = r;
    return await_refresher(session, err);
}

int session_refresh_home(struct workspace *workspace, const struct view *view, struct error *err)
{
    struct session *session = workspace->session;
    if (!backend_traits[workspace->backend].init_mounts || session->handle.count == 0)
        return 0;
    int r = session->refresh_begun ? await_refresher(session, err) : -EPIPE;
    session->refresh_begun = false;
    if (r == 0 && view->count == 0)
        return 0;
    r = ask_refresher(session, view) ? await_refresher(session, err) : -EPIPE;
    if (r != -EPIPE)
        return r;

    r = start_refresher(workspace, err);
    if (r == 0 && !ask_refresher(session, view))
        return error_set(err, -EPIPE, "cannot refresh the workspace's home directory");
    return r < 0 ? r : await_refresher(session, err);
}
