#include "daemon/server/run/background.h"

#include "daemon/server/service/admission.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* The sandbox of one ended run. Its task frees it. */
struct background {
    struct link link;
    struct sandbox *sandbox;
    struct task *task;
};

static struct list backgrounds;
static struct condition one_has_ended;

static void attend(void *argument)
{
    cleanup_free struct background *background = argument;
    struct sandbox *sandbox = background->sandbox;
    while (!sandbox->exited && !task_is_interrupted()) {
        cleanup_message struct message ignored = {0};
        sandbox_next_event(sandbox, NEVER, &ignored);
    }
    json_object_put(sandbox_close(sandbox));
    admission_leave();
    list_remove(&backgrounds, &background->link);
    condition_broadcast(&one_has_ended);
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

    struct background *background = xmalloc(sizeof(*background));
    *background = (struct background){.sandbox = sandbox};
    list_append(&backgrounds, &background->link);
    background->task = task_start(attend, background);
    if (service.stopping)
        task_interrupt(background->task);
    return true;
}

static struct background *background_of(const struct run *run)
{
    LIST_EACH (struct background, background, &backgrounds, link)
        if (string_equal(background->sandbox->id, run->id))
            return background;
    return NULL;
}

void background_end(const struct run *run)
{
    for (struct background *background = NULL; (background = background_of(run));) {
        task_interrupt(background->task);
        condition_wait(&one_has_ended, NEVER);
    }
}

void background_end_all(void)
{
    LIST_EACH (struct background, background, &backgrounds, link)
        task_interrupt(background->task);
}
