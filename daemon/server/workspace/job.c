#include "daemon/server/workspace/job.h"

#include "daemon/server/workspace/disk.h"
#include "daemon/server/workspace/mount.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* A worker that has been killed still takes jobs until its last thread is gone. */
#define ATTEMPTS 4
#define RETRY_PAUSE_MS 50

/* A backend without privilege needs the store that the caller can reach by path. */
enum store_kind workspace_store_kind(const struct workspace *workspace)
{
    return backend_traits[workspace->backend].init_mounts ? STORE_PRIVATE : STORE_OPEN;
}

static struct job_request make_request(const struct workspace *workspace, const struct job_order *order)
{
    struct job_request request = {order->kind, .state_dir = service.state_dir, .policy = "null",
                                  .arguments = order->arguments};
    if (workspace) {
        request.workspace = (struct job_workspace){workspace->id, workspace->source, workspace->mode,
                                                   .is_live = workspace->session || workspace->mount};
        request.home = workspace->home;
        request.policy = workspace->policy_text;
    }
    request.workspace.source = order->source ?: request.workspace.source;
    request.home = order->home ?: request.home;
    request.policy = order->policy ? order->policy->text : request.policy;
    return request;
}

static int call(const struct credentials *credentials, const struct workspace *workspace, const struct job_order *order,
                struct job_reply *ret, struct error *err)
{
    enum store_kind store = workspace ? workspace_store_kind(workspace) : order->store;
    int store_fd = workspace && workspace->memory ? workspace->memory->root_fd : user.store_fds[store];

    if (workspace && workspace->memory && !job_traits[order->kind].reports_full_disk)
        disk_provide_inodes(workspace->memory);

    struct fd_list fds = {.fds = {store_fd, user.store_fds[STORE_PRIVATE]}, .count = 2};
    for (size_t i = 0; order->extra_fds && i < order->extra_fds->count; i++)
        fd_list_add(&fds, order->extra_fds->fds[i]);

    struct job_request request = make_request(workspace, order);
    /* What a ceiling has come to mask or protect since the workspace was made must be held back too. */
    cleanup_policy struct policy bounded = {0};
    if (workspace && !order->policy && service.config.ceiling &&
        workspace_run_policy(workspace, NULL, &bounded, &(struct error){0}) == 0)
        request.policy = bounded.text;
    bool has_path = store == STORE_OPEN && !(workspace && workspace->memory);
    cleanup_free char *store_path = has_path ? user_store_path(store) : NULL;
    cleanup_free char *params = json_to_text(order->params);
    request.workspace.store_path = store_path;
    request.params = params;
    /* Before any wait, during which another request may replace the workspace's policy or home. */
    cleanup_buffer struct buffer payload = {0};
    job_request_encode(&request, &payload);

    cleanup_job_reply struct job_reply unwanted = {0};
    for (int attempt = 1;; attempt++) {
        const struct credentials *chosen = workspace && workspace->mount ? &workspace->mount->credentials : credentials;
        int r = worker_call(chosen, order->kind, &payload, &fds, &order->hooks, ret ?: &unwanted, err);
        if (r != WORKER_DIED || attempt == ATTEMPTS || !job_traits[order->kind].can_be_repeated)
            return r;
        task_sleep(RETRY_PAUSE_MS);
    }
}

int workspace_job(struct workspace *workspace, const struct job_order *order, struct job_reply *ret, struct error *err)
{
    /* The client who asked may be in other groups than the workspace's latest caller. */
    const struct caller *caller = order->hooks.caller;
    return call(caller ? caller->credentials : &workspace->credentials, workspace, order, ret, err);
}

int user_job(const struct caller *caller, const struct job_order *order, struct job_reply *ret, struct error *err)
{
    return call(caller->credentials, NULL, order, ret, err);
}

void job_reply_merge(const struct job_reply *reply, struct json_object *out)
{
    cleanup_json struct json_object *result = json_parse_object(buffer_string(&reply->result));
    json_merge(out, result);
}

const char *home_choose(const struct strv *inherit_env, const char *fallback)
{
    const char *home = strv_getenv(inherit_env, "HOME");
    if (home && home[0] == '/')
        return home;
    if (fallback)
        return fallback;
    home = getenv("HOME");
    return home && home[0] == '/' ? home : user_home();
}

int source_examine(const struct caller *caller, const char *path, const char *home, struct job_reply *out,
                   struct error *err)
{
    if (path[0] != '/')
        return error_raise(err, ERROR_INVALID_PATH, "the source must be an absolute path, not \"%s\"", path);

    int r = user_job(caller, &(struct job_order){JOB_SOURCE_INSPECT, .source = path, .home = home}, out, err);
    if (r < 0)
        return r;
    if (!out->source.path || out->source.path[0] != '/')
        return error_raise(err, ERROR_INTERNAL, "the worker gave no path for the source");
    /* The worker knows only the home that the client named. */
    if (string_equal(out->source.path, user_home())) {
        r = error_raise(err, ERROR_INVALID_PATH, "the home directory %s cannot be a source", out->source.path);
        error_hint(err, "name a project's directory");
    }
    return r;
}

char *source_filed_name(const struct caller *caller, const char *path)
{
    cleanup_job_reply struct job_reply found = {0};
    struct error ignored;
    return source_examine(caller, path, NULL, &found, &ignored) < 0 ? xstrdup(path) : TAKE_PTR(found.source.path);
}
