#include "daemon/server/run/background.h"

#include "daemon/server/service/admission.h"
#include "protocol/base/text.h"

static void attend(void *argument)
{
    struct sandbox *sandbox = argument;
    while (!sandbox->exited && !task_is_interrupted()) {
        cleanup_message struct message ignored = {0};
        sandbox_next_event(sandbox, NEVER, &ignored);
    }
    json_object_put(sandbox_close(sandbox));
    admission_leave();
}

static bool may_live_on(const struct run *run)
{
    /* Nothing may keep alive a workspace that was made to be thrown away. */
    bool is_discarded = run->spec.owns_workspace && run->spec.on_exit == ON_EXIT_DISCARD;
    return run->status == STATUS_RUNNING && !run->sandbox->exited && !run->sandbox->is_stopping && !is_discarded &&
           !service.stopping && run->spec.holds_place;
}

bool background_adopt(struct run *run, struct json_object **ret_scan)
{
    struct sandbox *sandbox = run->sandbox;
    if (!sandbox->shares_processes || !may_live_on(run) ||
        sandbox_send(sandbox, CONTROL_DRAIN, NULL, &run->unread_streams, NULL) < 0)
        return false;
    *ret_scan = sandbox_end_command(sandbox);
    run->spec.holds_place = false;
    json_set_bool(run->record, "left_processes", true);

    sandbox->attendant = task_start(attend, sandbox);
    if (service.stopping)
        task_interrupt(sandbox->attendant);
    return true;
}

/* Of the run `id`, or with NULL of all runs. Returns whether there was any. */
static bool interrupt_attendants(const char *id)
{
    bool found = false;
    LIST_EACH (struct workspace, workspace, &user.workspaces, link) {
        LIST_EACH (struct sandbox, sandbox, &workspace->live_sandboxes, workspace_link) {
            if (sandbox->attendant && (!id || string_equal(sandbox->id, id))) {
                task_interrupt(sandbox->attendant);
                found = true;
            }
        }
    }
    return found;
}

void background_end(const struct run *run)
{
    while (interrupt_attendants(run->id))
        condition_wait(&service.activity, NEVER);
}

void background_end_all(void)
{
    interrupt_attendants(NULL);
}
