/* What becomes of a workspace when a run has ended. */

#include "daemon/server/run/prebuilt.h"
#include "daemon/server/run/run_parts.h"
#include "daemon/server/workspace/lifecycle.h"
#include "daemon/server/workspace/workspace_ops.h"
#include "protocol/rpc.h"

static bool apply(struct run *run)
{
    cleanup_json struct json_object *params = json_new_object();
    json_set_bool(params, "allow_sensitive", run->spec.allow_sensitive);
    struct caller caller = run_caller(run);
    cleanup_json struct json_object *result = json_new_object();
    struct error err;
    if (workspace_apply(&caller, run->workspace, params, result, &err) == 0) {
        json_set_string(result, "workspace", run->workspace->id);
        json_set(run->record, "apply", TAKE_PTR(result));
        return true;
    }

    json_set(run->record, "apply_error", rpc_error_new(&err, caller.details));
    error_prefix(&err, "the changes stay pending in workspace %s", run->workspace->id);
    run_record_warning(run, err.message);
    return false;
}

/* A workspace that the client made, and may go on using, loses only its changes. */
static bool discard_changes(struct run *run)
{
    cleanup_json struct json_object *params = json_new_object();
    json_append(json_set_array(params, "include"), json_new_text("*"));
    struct caller caller = run_caller(run);
    cleanup_json struct json_object *result = json_new_object();
    struct error err;
    if (workspace_rewrite(&caller, run->workspace, JOB_DISCARD, params, result, &err) == 0)
        return true;
    error_prefix(&err, "the changes were not discarded");
    run_record_warning(run, err.message);
    return false;
}

static const char *dispose(struct run *run)
{
    struct workspace *workspace = run->workspace;
    bool succeeded = run->status == STATUS_EXITED && run->outcome.exit_code == 0;
    bool removable = run->spec.owns_workspace && workspace->state == WORKSPACE_READY && !workspace->session;

    if (workspace->mode == MODE_DIRECT && run->changed_paths > 0)
        return "applied";
    if (run->spec.on_exit == ON_EXIT_DISCARD && removable) {
        workspace->pending = false;
        return "discarded";
    }
    if (!workspace->pending)
        return removable ? "empty" : "kept";
    if (run->spec.on_exit == ON_EXIT_DISCARD && discard_changes(run))
        return "discarded";
    return run->spec.on_exit == ON_EXIT_APPLY && succeeded && apply(run) ? "applied" : "kept";
}

void run_dispose(struct run *run)
{
    struct workspace *workspace = run->workspace;
    bool is_untouched = !workspace->pending;
    json_set_string(run->record, "disposition", dispose(run));
    if (!run->spec.owns_workspace || workspace->state != WORKSPACE_READY || workspace->session || workspace->pending)
        return;
    workspace->leaves_directories =
        is_untouched && workspace->is_sealed && !workspace->mount && prebuilt_is_in_demand(run->spec.prebuilt_key);
    workspace_remove_later(workspace);
}
