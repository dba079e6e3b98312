#include "daemon/server/run/run.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/server/run/prebuilt.h"
#include "daemon/server/run/run_parts.h"
#include "daemon/server/service/admission.h"
#include "daemon/server/workspace/lifecycle.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/limits.h"
#include "protocol/policy/command.h"

#define EXIT_REFUSED 126
#define STOP_PATIENCE_MS (KILL_GRACE_MS + 8000)
/* Most runs are over before their disk use could matter. */
#define UNWATCHED_MS 20
/* Output is saved as it comes, for the case that the server dies; the more there is, the less often. */
#define SAVE_INTERVAL_MS 20
#define SAVED_BYTES_PER_MS 1024

const char *const run_status_names[] = {"running",   "exited",         "signaled", "timed_out",
                                        "cancelled", "limit_exceeded", "lost",     NULL};
const char *const on_exit_names[] = {"keep", "discard", "apply", NULL};
const char *const stream_names[] = {"stdout", "stderr", NULL};

void run_spec_free(struct run_spec *spec)
{
    strv_free(&spec->argv);
    strv_free(&spec->inherit_env);
    strv_free(&spec->env);
    strv_free(&spec->allow_net);
    buffer_free(&spec->input);
    free(TAKE_PTR(spec->command));
    free(TAKE_PTR(spec->cwd));
    json_release(&spec->policy);
    json_release(&spec->metadata);
    json_release(&spec->escalation);
    prebuilt_key_release(&spec->prebuilt_key);
    prebuilt_release(&spec->prebuilt);
}

struct run *run_allocate(void)
{
    struct run *run = xmalloc(sizeof(*run));
    *run = (struct run){
        .references = 1,
        .streams = {{.run = run, .fd = -1, .rest_fd = -1}, {.run = run, .fd = -1, .rest_fd = -1}},
        .input.fd = -1,
    };
    return run;
}

struct run *run_ref(struct run *run)
{
    run->references++;
    return run;
}

void run_release(struct run **pointer)
{
    struct run *run = TAKE_PTR(*pointer);
    if (!run || --run->references > 0)
        return;
    user_charge(&run->charged_bytes, 0);
    workspace_release(&run->workspace);
    credentials_free(&run->credentials);
    run_spec_free(&run->spec);
    policy_free(&run->policy);
    json_object_put(run->failure_details);
    json_object_put(run->record);
    free(run->audit);
    free(run->recipe);
    json_object_put(run->changes);
    buffer_free(&run->streams[0].output.kept);
    buffer_free(&run->streams[1].output.kept);
    free(run);
}

void run_set_state(struct run *run, enum run_state state)
{
    assert(state > run->state);
    run->state = state;
    if (state == RUN_ENDED && TAKE_PTR(run->task))
        list_remove(&user.runs, &run->link);
    condition_broadcast(&run->changed);
}

bool run_set_status(struct run *run, enum run_status status)
{
    if (run->status != STATUS_RUNNING)
        return false;
    assert(run->state < RUN_STORING);
    run->status = status;
    if (run->task != task_current())
        (run->state == RUN_STARTING ? task_interrupt : task_wake)(run->task);
    return true;
}

static void pass_progress_on(void *context, struct json_object *event)
{
    const struct caller *caller = ((struct run *)context)->observer.caller;
    if (caller)
        caller->report_progress(caller->context, event);
}

struct caller run_caller(struct run *run)
{
    return (struct caller){&run->credentials, run->failure_details, pass_progress_on, run};
}

static void begin(struct run *run, const char *audit)
{
    run->audit = run->spec.escalation ? json_text_with(audit, "escalation", run->spec.escalation) : xstrdup(audit);
    run_record_begin(run);
    run->started_ms = monotonic_ms();
    run_record_save_live(run);

    service.report.tallies[TALLY_RUNS]++;
    service.report.latency_us = (uint64_t)(monotonic_us() - run->spec.requested_us);
    run_set_state(run, RUN_ANNOUNCED);
}

/* A client that is told the id early must find the run again even if the server dies. */
static void tell_of_start(struct run *run)
{
    if (run->observer.started)
        db_commit();
    if (run->observer.started)
        run->observer.started(run->observer.context, run);
}

void run_announce(struct run *run, struct sandbox *sandbox)
{
    run->sandbox = sandbox;
    begin(run, sandbox->audit);
}

void run_refuse(struct run *run, const char *target, const char *reason, const char *allow)
{
    cleanup_free char *audit = audit_new_empty(run->workspace, &run->policy);
    begin(run, audit);
    tell_of_start(run);
    cleanup_free char *line = xasprintf("sandboxd: %s\n", reason);
    run_streams_emit(run, run->spec.attributes.merges_stderr ? 0 : 1, line, strlen(line));
    run_record_denial(run, "command", target, reason, allow);
    run->outcome.exit_code = EXIT_REFUSED;
}

static bool lists_allow(const struct policy *policy, const struct run_spec *spec, struct command_denial *ret)
{
    bool is_script = spec->argv.count == 0;
    return command_is_allowed(policy, is_script ? NULL : &spec->argv, is_script ? spec->command : NULL, ret);
}

bool run_refuse_unless_allowed(struct run *run)
{
    struct command_denial denial = {0};
    if (lists_allow(&run->policy, &run->spec, &denial))
        return false;
    cleanup_policy struct policy loosest = {0};
    bool can_be_lifted =
        policy_resolve_loosest(&loosest) && lists_allow(&loosest, &run->spec, &(struct command_denial){0});
    cleanup_free char *reason =
        xasprintf("%s%s", denial.reason, can_be_lifted ? "" : "; the administrator's ceiling has it so");
    run_refuse(run, denial.program, reason, can_be_lifted ? denial.allow : NULL);
    return true;
}

void run_stop(struct run *run, enum run_status why)
{
    if (run->state < RUN_SCANNING)
        run_set_status(run, why);
}

bool run_await_end(struct run *run, int64_t deadline)
{
    while (run->state != RUN_ENDED && !task_is_interrupted() && condition_wait(&run->changed, deadline)) {
    }
    return run->state == RUN_ENDED;
}

void runs_cancel_of_client(const void *client)
{
    LIST_EACH (struct run, run, &user.runs, link) {
        if (run->client == client) {
            run->client = NULL;
            run_stop(run, STATUS_CANCELLED);
        }
    }
}

struct run *run_in(const struct sandbox *member)
{
    LIST_EACH (struct run, run, &user.runs, link)
        if (run->sandbox == member)
            return run;
    return NULL;
}

struct timers {
    int64_t timeout;
    int64_t watch_disk;
    int64_t next_save;
    int64_t kill;
    bool stop_sent;
};

/* Does what is due, and returns when to look again. */
static int64_t attend(struct run *run, struct timers *timers)
{
    int64_t now = monotonic_ms();
    if (now >= timers->timeout) {
        timers->timeout = NEVER;
        run_stop(run, STATUS_TIMED_OUT);
    }
    if (run->status != STATUS_RUNNING && !timers->stop_sent) {
        timers->stop_sent = true;
        timers->kill = now + STOP_PATIENCE_MS;
        (void)sandbox_send(run->sandbox, run->driver->stop_message, NULL, NULL, NULL);
    }
    if (now >= timers->kill) {
        timers->kill = NEVER;
        sandbox_kill(run->sandbox);
    }
    if (now >= timers->watch_disk) {
        timers->watch_disk = NEVER;
        run_limits_watch(run);
    }
    if (run->has_unsaved_output && now >= timers->next_save) {
        size_t kept = run->streams[0].output.kept.size + run->streams[1].output.kept.size;
        timers->next_save = now + SAVE_INTERVAL_MS + (int64_t)kept / SAVED_BYTES_PER_MS;
        run_record_save_live(run);
    }
    int64_t save = run->has_unsaved_output ? timers->next_save : NEVER;
    return MIN(MIN(timers->timeout, timers->kill), MIN(timers->watch_disk, save));
}

static void await_command(struct run *run)
{
    struct timers timers = {
        .timeout = run->spec.timeout_ms > 0 ? run->started_ms + run->spec.timeout_ms : NEVER,
        .watch_disk = run->started_ms + UNWATCHED_MS,
        .kill = NEVER,
    };
    struct sandbox *sandbox = run->sandbox;
    while (!sandbox->exited) {
        cleanup_message struct message message = {0};
        if (sandbox_next_event(sandbox, attend(run, &timers), &message) && run->driver->on_event &&
            run->driver->on_event(run, &message))
            return;
    }

    run->outcome = sandbox->has_outcome ? sandbox->outcome : (struct outcome){.exit_code = -1};
    if (!sandbox->has_outcome) {
        run_record_warning(run, sandbox->failure.message);
        run_set_status(run, STATUS_LOST);
        if (sandbox->failed)
            run->failure = sandbox->failure;
    }
}

static int resolve_policy(struct run *run, struct error *err)
{
    const struct run_spec *spec = &run->spec;
    return spec->policy ? policy_resolve_for_run(spec->policy, &spec->allow_net, &run->policy, err)
                        : workspace_run_policy(run->workspace, &spec->allow_net, &run->policy, err);
}

static int start_command(struct run *run, struct error *err)
{
    CLEANUP(fd_list_close) struct fd_list stdio = {0};
    int r = resolve_policy(run, err);
    if (r == 0)
        r = run_limits_admit(run, err);
    /* The ceiling or the workspace's policy may have changed just now. */
    if (r == 0 && run->spec.prebuilt && strcmp(run->policy.hash, run->spec.prebuilt_key->policy.hash) != 0)
        prebuilt_release(&run->spec.prebuilt);
    if (r == 0)
        r = run_streams_open(run, &stdio, err);
    if (r == 0)
        r = run->driver->start(run, stdio.fds, err);
    prebuilt_release(&run->spec.prebuilt);

    /* Values may be secrets, and are needed no longer. */
    strv_free(&run->spec.inherit_env);
    strv_free(&run->spec.env);
    user_charge(&run->charged_spec_bytes, 0);
    /* The command need not wait for that. */
    if (run->sandbox)
        tell_of_start(run);
    return r;
}

static void log_end(const struct run *run)
{
    log_info("run %s uid=%u workspace=%s backend=%s status=%s exit=%d signal=%d duration=%" PRId64 "ms changes=%" PRId64
             "%s",
             run->id, geteuid(), run->workspace->id,
             backend_names[run->spec.escalation ? BACKEND_HOST : run->workspace->backend],
             run_status_names[run->status], run->outcome.exit_code, run->outcome.signal,
             json_get_int(run->record, "duration_ms", 0), run->changed_paths,
             run->spec.escalation ? " escalation" : "");
}

/* Causes that are no denial, but that a user would not guess. */
static void explain_end(struct run *run)
{
    if (run->outcome.ended_background && !run->spec.escalation)
        run_record_warning(run,
                           "the command left processes in the background, which were ended with it; "
                           "--shared-processes lets them live on, and --detach starts a run that nobody waits for");
    if (run->outcome.exit_code > 0 && strstr(run_doing(run).command, "git "))
        STRV_EACH (caution, &run->sandbox->found.run.view.git_cautions)
            run_record_warning(run, caution);
}

static void finish(struct run *run)
{
    json_set_int(run->record, "duration_ms", monotonic_ms() - run->started_ms);
    run_set_state(run, RUN_SCANNING);
    if (run->sandbox) {
        explain_end(run);
        cleanup_json struct json_object *scan = run->driver->finish(run);
        run->sandbox = NULL;
        fd_list_close(&run->unread_streams);
        run_record_scan(run, scan);
        run_limits_check_end(run);
    }
    run_set_status(run, run->outcome.signal != 0 ? STATUS_SIGNALED : STATUS_EXITED);
    run_set_state(run, RUN_STORING);
    run_dispose(run);
    run_record_outcome(run);

    struct error err;
    if (run_record_save_ended(run, &err) < 0) {
        error_prefix(&err, "the run could not be stored");
        run_record_warning(run, err.message);
        log_error("%s: %s", run->id, err.message);
    }
    log_end(run);
    user.runs_since_gc++;
    user.stored_since_gc += (int64_t)run->charged_bytes;
    condition_broadcast(&user.stored);
}

static void supervise(void *argument)
{
    cleanup_run struct run *run = argument;
    struct error err = {0};
    int r = start_command(run, &err);
    if (r < 0) {
        run->failure = err;
        run->failure.code = r;
        run->outcome.exit_code = -1;
        run_set_status(run, STATUS_LOST);
    } else if (run->sandbox) {
        run_streams_start(run);
        run_set_state(run, RUN_RUNNING);
        await_command(run);
    }
    run_streams_close(run);

    if (run_is_live(run))
        finish(run);
    else if (run->spec.owns_workspace && run->workspace->state == WORKSPACE_READY && !run->workspace->session)
        workspace_remove_later(run->workspace);

    service.report.tallies[TALLY_FAILURES] += r < 0 || run->status == STATUS_LOST;
    run_set_state(run, RUN_ENDED);
    prebuilt_replenish(run);
    if (run->spec.holds_place)
        admission_leave();
}

struct run *run_start(const struct caller *caller, struct workspace *workspace, struct run_spec *spec,
                      const struct run_driver *driver, void *driver_context)
{
    struct run *run = run_allocate();
    id_generate('r', run->id);
    run->credentials = credentials_copy(caller->credentials);
    run->workspace = workspace_ref(workspace);
    run->spec = *spec;
    *spec = (struct run_spec){0};
    run->driver = driver;
    run->driver_context = driver_context;
    run->failure_details = json_new_object();
    run->record = json_new_object();
    run->streams[0].output.cap = run->streams[1].output.cap = (size_t)run->spec.max_output_bytes;

    /* It may wait for its turn in a shell long after its request, and the charge for that, has gone. */
    user_charge(&run->charged_spec_bytes, run->spec.input.size + (run->spec.command ? strlen(run->spec.command) : 0));
    list_append(&user.runs, &run->link);
    run->task = task_start(supervise, run_ref(run));
    return run;
}
