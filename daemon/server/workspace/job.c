#include "daemon/server/workspace/job.h"

#include "daemon/server/workspace/disk.h"
#include "daemon/server/workspace/mount.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* A worker that has been killed still takes jobs until its last thread is gone. */
#define ATTEMPTS 4
#define RETRY_PAUSE_MS 50

struct job_hooks job_hooks_for(const struct caller *caller, bool interruptible)
{
    return (struct job_hooks){interruptible, caller->report_progress, caller->context, caller->details,
                              caller->credentials};
}

enum store_kind workspace_store_kind(const struct workspace *workspace)
{
    return backend_needs_open_store(workspace->backend) ? STORE_OPEN : STORE_PRIVATE;
}

static void write_job(const struct user *user, const struct workspace *workspace, const struct job_order *order,
                      enum store_kind store, struct buffer *out)
{
    cleanup_json struct json_object *job = json_new_object();
    json_set_string(job, "method", order->method);
    json_set_string(job, "state_dir", service.state_dir);
    json_set_string(job, "home", order->home || !workspace ? order->home : workspace->home);
    json_set(job, "params", json_object_get(order->params));

    struct json_object *place = json_set_object(job, "workspace");
    json_set_string(place, "source", order->source || !workspace ? order->source : workspace->source);
    if (workspace) {
        json_set_string(place, "id", workspace->id);
        json_set_string(place, "mode", stage_mode_names[workspace->mode]);
        json_set_bool(place, "live", workspace->session || workspace->mount);
    }
    if (store == STORE_OPEN && !(workspace && workspace->memory)) {
        cleanup_free char *path = user_store_path(user, store);
        json_set_string(place, "store_path", path);
    }
    json_write(out, job);
    buffer_append_byte(out, '\n');
    buffer_append_string(out, order->policy ? order->policy->text : workspace ? workspace->policy_text : "null");
    if (order->attachment) {
        buffer_append_byte(out, '\0');
        buffer_append(out, order->attachment->data, order->attachment->size);
    }
}

static bool can_be_repeated(const char *method)
{
    static const char *const methods[] = {
        "source.inspect", "run.begin",         "run.end",        "stage.status",      "stage.destroy",
        "store.recover",  "workspace.changes", "workspace.diff", "policy.check_path", "policy.masks",
    };
    for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
        if (string_equal(methods[i], method))
            return true;
    return false;
}

static int call(struct user *user, const struct credentials *credentials, const struct workspace *workspace,
                const struct job_order *order, struct buffer *ret, struct error *err)
{
    enum store_kind store = workspace ? workspace_store_kind(workspace) : order->store;
    int store_fd = workspace && workspace->memory ? workspace->memory->root_fd : user_store_fd(user, store, err);
    int durable_fd = store_fd < 0 ? store_fd : user_store_fd(user, STORE_PRIVATE, err);
    if (durable_fd < 0)
        return durable_fd;

    /* Not for the two jobs after which a full store is still to be seen as full. */
    if (workspace && workspace->memory && !string_equal(order->method, "stage.usage") &&
        !string_equal(order->method, "run.end"))
        disk_provide_inodes(workspace->memory);

    struct fd_list fds = {.fds = {store_fd, durable_fd}, .count = 2};
    for (size_t i = 0; order->extra_fds && i < order->extra_fds->count; i++)
        fd_list_add(&fds, order->extra_fds->fds[i]);
    cleanup_buffer struct buffer job = {0};
    write_job(user, workspace, order, store, &job);
    for (int attempt = 1;; attempt++) {
        const struct credentials *chosen =
            workspace && workspace->mount ? &workspace->mount->credentials : order->hooks.credentials;
        int r = worker_call(chosen ?: credentials, &job, &fds, &order->hooks, ret, err);
        if (r != WORKER_DIED || attempt == ATTEMPTS || !can_be_repeated(order->method))
            return r;
        task_sleep(RETRY_PAUSE_MS);
    }
}

static int call_and_parse(struct user *user, const struct credentials *credentials, const struct workspace *workspace,
                          const struct job_order *order, struct json_object **ret, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    int r = call(user, credentials, workspace, order, &text, err);
    return r < 0 || !ret ? r : json_parse_reply(text.data, text.size, ret, err);
}

int workspace_job(struct workspace *workspace, const struct job_order *order, struct json_object **ret,
                  struct error *err)
{
    return call_and_parse(workspace->user, &workspace->credentials, workspace, order, ret, err);
}

int workspace_job_text(struct workspace *workspace, const struct job_order *order, struct buffer *ret,
                       struct error *err)
{
    return call(workspace->user, &workspace->credentials, workspace, order, ret, err);
}

int user_job(const struct caller *caller, const struct job_order *order, struct json_object **ret, struct error *err)
{
    return call_and_parse(caller->user, caller->credentials, NULL, order, ret, err);
}

const char *home_choose(struct user *user, const struct strv *inherit_env, const char *fallback)
{
    const char *home = strv_getenv(inherit_env, "HOME");
    if (home && home[0] == '/')
        return home;
    if (fallback)
        return fallback;
    home = user->uid == geteuid() ? getenv("HOME") : NULL;
    return home && home[0] == '/' ? home : user_home(user);
}

int source_examine(const struct caller *caller, const char *path, const char *home, struct source *out,
                   struct error *err)
{
    if (path[0] != '/')
        return error_raise(err, ERROR_INVALID_PATH, "the source must be an absolute path, not \"%s\"", path);

    cleanup_json struct json_object *params = json_new_object();
    json_set_string(params, "source", path);
    cleanup_json struct json_object *result = NULL;
    int r = user_job(caller, &(struct job_order){"source.inspect", params, .home = home}, &result, err);
    if (r < 0)
        return r;

    out->path = json_get_path(result, "source");
    out->overlay_obstacle = xstrdup_or_null(json_get_string(result, "overlay_obstacle"));
    if (!out->path || out->path[0] != '/')
        return error_raise(err, ERROR_INTERNAL, "the worker gave no path for the source");
    /* The worker knows only the home that the client named. */
    if (string_equal(out->path, user_home(caller->user))) {
        r = error_raise(err, ERROR_INVALID_PATH, "the home directory %s cannot be a source", out->path);
        error_hint(err, "name a project's directory");
    }
    return r;
}

char *source_filed_name(const struct caller *caller, const char *path)
{
    CLEANUP(source_free) struct source source = {0};
    struct error ignored;
    return source_examine(caller, path, NULL, &source, &ignored) < 0 ? xstrdup(path) : TAKE_PTR(source.path);
}

void source_free(struct source *source)
{
    free(TAKE_PTR(source->path));
    free(TAKE_PTR(source->overlay_obstacle));
}
