#include "daemon/server/run/live_policy.h"

#include "daemon/server/run/run.h"
#include "daemon/server/run/stop.h"
#include "daemon/server/workspace/disk.h"
#include "daemon/server/workspace/lifecycle.h"
#include "daemon/server/workspace/policy_compare.h"
#include "daemon/server/workspace/processes.h"
#include "daemon/server/workspace/sandbox_parts.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* A file call is let finish, so as not to leave half a file. */
static bool is_lasting(const struct sandbox *member)
{
    return !member->exited && !member->is_stopping && member->kind != PLAN_FILE_CALL;
}

static bool has_lasting_member(const struct session *session)
{
    LIST_EACH (struct sandbox, member, &session->members, link)
        if (is_lasting(member))
            return true;
    return false;
}

/* Takes `policy`. */
static void put_under(struct sandbox *member, struct policy policy)
{
    bool is_same = string_equal(policy.hash, member->policy.hash);
    policy_free(&member->policy);
    member->policy = policy;
    if (is_same)
        return;

    audit_note_policy(&member->audit, "policy_hash", &policy);
    struct run *run = run_in(member);
    if (!run)
        return;
    audit_note_policy(&run->audit, "later_policy_hash", &policy);
    run->policy.limits.layer_bytes = policy.limits.layer_bytes;
}

/* What the workspace holds already is accepted, as at the start of a run: only growth is refused. */
static void change_layer_limit(struct workspace *workspace, int64_t limit_bytes)
{
    if (workspace->disk.limit_bytes == limit_bytes)
        return;
    workspace->disk.limit_bytes = limit_bytes;
    (void)disk_review(workspace, DISK_QUOTA_FRESH_MS);
    workspace->disk.accepted_bytes = workspace->disk.bytes;
}

/* A session that nothing will outlive is left as it is, and no sandbox under the new policy joins it. */
static int change_live_parts(struct workspace *workspace, const struct policy *wanted, struct error *err)
{
    struct session *session = workspace->session;
    bool can_add_doors = session_can_add_doors(workspace);
    cleanup_policy struct policy shared = policy_with_live_parts(&session->policy, wanted, can_add_doors);
    if (!has_lasting_member(session) || policy_tighter_key(&shared, wanted, workspace->backend))
        return 0;

    int r = session_change_network(workspace, &shared, err);
    if (r < 0)
        return has_lasting_member(session) ? r : 0;

    policy_free(&session->policy);
    session->policy = policy_copy(&shared);
    LIST_EACH (struct sandbox, member, &session->members, link)
        put_under(member, policy_with_live_parts(&member->policy, wanted, can_add_doors));
    change_layer_limit(workspace, wanted->limits.layer_bytes);
    return 0;
}

/* Names a key that cannot change live, even where the session was left as it is. */
static const char *key_that_ends(const struct sandbox *member, const struct policy *wanted)
{
    const struct workspace *workspace = member->workspace;
    const char *key = policy_tighter_key(&member->policy, wanted, workspace->backend);
    if (!key)
        return NULL;
    cleanup_policy struct policy changed =
        policy_with_live_parts(&member->policy, wanted, session_can_add_doors(workspace));
    return policy_tighter_key(&changed, wanted, workspace->backend) ?: key;
}

static void report_end(struct sandbox *member, const char *key, struct json_object *ended)
{
    struct json_object *entry = json_new_object_with("key", key);
    json_append(ended, entry);
    if (member->kind == PLAN_SHELL)
        json_set_string(entry, "shell", member->id);
    if (member->kind != PLAN_SHELL || run_in(member))
        json_set_string(entry, "run", member->label);

    cleanup_strv struct strv ids = {0};
    strv_add(&ids, member->id);
    workspace_list_processes_of(member->workspace, &ids, entry);
}

static void end_member(struct sandbox *member, const char *key, struct json_object *ended)
{
    /* A shell with no command and no job loses nothing. */
    if (member->claim && member->claim(member->owner)) {
        member->release(member->owner, true);
        return;
    }
    report_end(member, key, ended);

    struct run *run = run_in(member);
    if (run && run_is_live(run) && run->status == STATUS_RUNNING) {
        cleanup_free char *warning = xasprintf(
            "the run was ended: the workspace's new policy tightens %s, which cannot be done to live processes", key);
        json_append(member->warnings, json_new_text(warning));
        run_stop(run, STATUS_CANCELLED);
    }
    member->tighter_key = key;
    /* A shell's owner saves its state first, and ends it then. */
    if (member->kind == PLAN_SHELL)
        member->is_stopping = true;
    else
        sandbox_ask_to_stop(member);
    condition_broadcast(&member->workspace->changed);
}

/* The loop may wait: the lock keeps the list still. */
static void end_looser_members(struct session *session, const struct policy *wanted, struct json_object *ended)
{
    LIST_EACH (struct sandbox, member, &session->members, link) {
        const char *key = is_lasting(member) ? key_that_ends(member, wanted) : NULL;
        if (key)
            end_member(member, key, ended);
    }
}

/* These have taken the old policy and have no sandbox yet. A shell's command looks at the policy again by itself. */
static void cancel_looser_starts(const struct workspace *workspace, const struct policy *wanted,
                                 struct json_object *ended)
{
    LIST_EACH (struct run, run, &user.runs, link) {
        if (run->workspace != workspace || run->state != RUN_STARTING || run->status != STATUS_RUNNING ||
            run->driver != &run_command_driver || run->spec.escalation || !run->policy.text)
            continue;
        const char *key = policy_tighter_key(&run->policy, wanted, workspace->backend);
        if (!key)
            continue;
        run_stop(run, STATUS_CANCELLED);
        struct json_object *entry = json_new_object_with("key", key);
        json_append(ended, entry);
        json_set_string(entry, "run", run->id);
        workspace_list_processes_of(workspace, &(struct strv){0}, entry);
    }
}

int workspace_impose_policy(struct workspace *workspace, struct json_object *request, struct json_object *out,
                            struct error *err)
{
    cleanup_policy struct policy policy = {0};
    int r = workspace_check_policy(workspace, request, &policy, err);
    if (r == 0)
        r = workspace_lock(workspace, err);
    if (r < 0)
        return r;
    r = workspace->session ? change_live_parts(workspace, &policy, err) : 0;
    if (r < 0) {
        workspace_unlock(workspace);
        return r;
    }

    bool is_new = workspace_take_policy(workspace, request, &policy);
    struct json_object *ended = json_set_array(out, "ended");
    cancel_looser_starts(workspace, &policy, ended);
    if (workspace->session)
        end_looser_members(workspace->session, &policy, ended);
    workspace_unlock(workspace);

    r = is_new ? workspace_save(workspace, DB_COMMITTED, err) : 0;
    if (json_length(ended) > 0)
        workspace_await_stopped(workspace);
    return r;
}
