#include "backends/confine/sandbox.h"

#include <fcntl.h>
#include <signal.h>

#include "backends/confine/memory_files.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

void sandbox_init(struct sandbox *sandbox)
{
    *sandbox = (struct sandbox){
        .lifeline_fd = -1,
        .control_fd = -1,
        .streams = {-1, -1, -1},
        .dial_fd = -1,
        .door_fd = -1,
        .link_fd = -1,
        .ruleset_fd = -1,
        .command.script_fd = -1,
        .limiter = {.cgroup_fd = -1, .procs_fd = -1},
        .ready = READY_EMPTY,
    };
}

int sandbox_load(struct sandbox *sandbox, struct message *request, struct error *err)
{
    struct fd_list *fds = &request->fds;
    size_t first_stream = sandbox->control_fd < 0 ? 1 : 0;
    if (sandbox->control_fd < 0 && fds->count > 0)
        sandbox->control_fd = TAKE_FD(fds->fds[0]);
    if (fds->count < first_stream + SANDBOX_STREAMS)
        return error_raise(err, ERROR_INTERNAL, "the request for a sandbox lacks its streams");
    for (size_t i = 0; i < SANDBOX_STREAMS; i++)
        sandbox->streams[i] = TAKE_FD(fds->fds[first_stream + i]);
    for (size_t i = first_stream + SANDBOX_STREAMS; i < fds->count; i++)
        fd_list_add(&sandbox->handles, TAKE_FD(fds->fds[i]));
    /* The server may have made both ends of the pair non-blocking. */
    (void)fcntl(sandbox->control_fd, F_SETFL, 0);
    if (sandbox->host.root_inode == 0)
        host_facts_read(&sandbox->host);

    struct record record = message_record(request);
    int r = plan_decode(&record, &sandbox->plan, err);
    if (r < 0 || sandbox->plan.kind == PLAN_ESCALATED)
        return r;
    r = staging_decode(&sandbox->plan.staging, &sandbox->staging, err);
    if (r < 0)
        return r;
    VIEW_EACH (entry, &sandbox->plan.view)
        if (entry->access == VIEW_STAGED && !sandbox_tree_at(sandbox, entry->path))
            return error_raise(err, ERROR_INTERNAL, "the view has a tree that the workspace lacks");
    sandbox->paths.source = xstrdup(sandbox->staging.trees[0].path);
    const struct view_entry *home = view_home(&sandbox->plan.view);
    sandbox->paths.home = xstrdup_or_null(home ? home->path : sandbox->plan.home);
    sandbox->paths.tmp = xstrdup("/tmp");
    return 0;
}

int sandbox_send_listener(const struct sandbox *sandbox, int listener, struct error *err)
{
    int r = message_send(sandbox->link_fd, EVENT_LISTENER, NULL, &(struct fd_list){{listener}, 1});
    return r < 0 ? error_set(err, r, "cannot hand the seccomp listener to init") : 0;
}

void sandbox_fail(struct sandbox *sandbox, const struct error *err)
{
    failure_send(sandbox->control_fd, err);
    if (sandbox->command_pid > 0)
        (void)kill(sandbox->command_pid, SIGKILL);
    _exit(EXIT_SUCCESS);
}

bool sandbox_leads_terminal(const struct sandbox *sandbox)
{
    return sandbox->plan.tty_rows && sandbox->plan.shares_processes;
}

bool sandbox_has_filled_memory(const struct sandbox *sandbox)
{
    return !sandbox->found_memory_full && memory_files_are_full(&sandbox->plan.limits);
}

const struct staged_tree *sandbox_tree_at(const struct sandbox *sandbox, const char *path)
{
    for (size_t i = 0; i < sandbox->staging.tree_count; i++)
        if (string_equal(sandbox->staging.trees[i].path, path))
            return &sandbox->staging.trees[i];
    return NULL;
}

char *sandbox_working_directory(const struct sandbox *sandbox)
{
    const char *cwd = sandbox->plan.cwd;
    const char *source = sandbox->paths.source;
    if (!source)
        return xstrdup(cwd ? cwd : "/");
    if (!cwd || !cwd[0] || string_equal(cwd, "."))
        return xstrdup(source);
    if (cwd[0] != '/')
        return xasprintf("%s/%s", source, cwd);
    const char *host_source = sandbox->staging.trees[0].path;
    return path_is_within(cwd, host_source) ? xasprintf("%s%s", source, cwd + strlen(host_source)) : xstrdup(cwd);
}
