#include "daemon/server/workspace/activity.h"

#include "backends/sys/process.h"
#include "backends/sys/process_tree.h"
#include "daemon/server/workspace/session.h"

/* Init itself is left out: it wakes to check limits, and writes only for a process that has asked it to. */
static bool measure_session(const struct session *session, struct process_activity *activity)
{
    LIST_EACH (struct sandbox, member, &session->members, link) {
        int before = activity->processes;
        pid_t init = pid_handle_pid(member->pid_fd);
        if (init <= 0 || !process_activity_add(activity, init) || activity->processes == before)
            return false;
    }
    return true;
}

bool workspace_has_run(const struct workspace *workspace, uint64_t *fingerprint)
{
    struct process_activity activity = {.fingerprint = (uint64_t)workspace->sandboxes};
    /* A container's processes descend from its engine, not from init. */
    if (!workspace->session || backend_traits[workspace->backend].uses_image ||
        !measure_session(workspace->session, &activity))
        return true;
    bool has_run = activity.fingerprint != *fingerprint;
    *fingerprint = activity.fingerprint;
    return has_run;
}
