/* Decides when a sandbox may join a workspace's session, and clears the session away when it may not. */
#include "backends/confine/held_call.h"
#include "daemon/server/workspace/mount.h"
#include "daemon/server/workspace/policy_compare.h"
#include "daemon/server/workspace/processes.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/text.h"

/* `policy` with the hosts of `held`, where each sandbox can have its own. It borrows from both. */
static struct policy hosts_aside(const struct workspace *workspace, const struct policy *policy,
                                 const struct policy *held)
{
    struct policy aside = *policy;
    if (!string_equal(policy->hash, held->hash) && session_can_add_doors(workspace) &&
        policy->network != NETWORK_HOST && held->network != NETWORK_HOST && held_calls_can_borrow()) {
        aside.network = held->network;
        aside.network_allow = held->network_allow;
    }
    return aside;
}

/* The key that keeps a sandbox under `policy` out of the session, or NULL. Hosts aside, it never joins processes that
 * can do more than it may, since they could do it on its behalf. */
static const char *key_in_the_way(const struct workspace *workspace, const struct policy *policy)
{
    const struct session *session = workspace->session;
    struct policy wanted = hosts_aside(workspace, policy, &session->policy);
    const char *key = policy_unshared_key(&session->policy, &wanted, workspace->backend)
                          ?: policy_tighter_key(&session->policy, &wanted, workspace->backend);
    LIST_EACH (struct sandbox, member, &session->members, link) {
        wanted = hosts_aside(workspace, policy, &member->policy);
        key = key ?: policy_tighter_key(&member->policy, &wanted, workspace->backend);
    }
    return key;
}

/* Names the members that are in the way; those that are about to leave by themselves are not. If there is none, the
 * idle shells are ended, and otherwise left as they were. The loops may wait: the lock keeps the list still. */
static void clear_session(struct session *session, struct strv *out_lasting)
{
    LIST_EACH (struct sandbox, member, &session->members, link) {
        member->claimed = member->claim && member->claim(member->owner);
        if (!member->claimed && !member->exited && !member->is_stopping && member->kind != PLAN_FILE_CALL)
            strv_add(out_lasting, member->label);
    }
    LIST_EACH (struct sandbox, member, &session->members, link)
        if (member->claimed)
            member->release(member->owner, out_lasting->count == 0);
}

int session_lock_for(struct workspace *workspace, const struct policy *policy, struct json_object *details,
                     struct error *err)
{
    for (;;) {
        int r = workspace_lock(workspace, err);
        if (r < 0)
            return r;
        const char *key = policy && workspace->session ? key_in_the_way(workspace, policy) : NULL;
        if (policy && workspace->session && !key)
            return 0;

        cleanup_strv struct strv live = {0};
        if (workspace->session)
            clear_session(workspace->session, &live);
        if (!workspace->session) {
            session_await_drained(workspace);
            return 0;
        }

        workspace_unlock(workspace);
        if (live.count > 0)
            return workspace_refuse_busy(workspace, &live, key, details, err);
        condition_wait(&workspace->changed, NEVER);
    }
}

int session_lock_quiet(struct workspace *workspace, struct json_object *details, struct error *err)
{
    int r = session_lock_for(workspace, NULL, details, err);
    if (r == 0)
        mount_give_up(workspace);
    return r;
}
