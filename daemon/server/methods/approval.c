/* Requests to run a command unconfined, while they wait for a person. Each lives on the stack of its own `execute`,
 * so what is shown is what will run, and a decision can be used only once. */

#include "daemon/server/methods/approval.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/text.h"

#define LIMIT_APPROVALS 64 /* waiting at once */
#define LIMIT_REASON_BYTES 4096
/* More than a person can check. It also bounds the reply of approval.list. */
#define LIMIT_SHOWN_BYTES (256 * KIB_BYTES)

enum decision {
    DECISION_NONE,
    DECISION_APPROVED,
    DECISION_DENIED,
    DECISION_EXPIRED,
    DECISION_WITHDRAWN,
};

static const struct {
    const char *name;
    const char *why;
    const char *hint;
} decisions[] = {
    [DECISION_APPROVED] = {"approved"},
    [DECISION_DENIED] = {"denied", "was denied", "do the work inside the sandbox, or ask the person what they prefer"},
    [DECISION_EXPIRED] = {"expired", "expired before anybody decided", "ask again, and have 'sbxctl approve' run"},
    [DECISION_WITHDRAWN] = {"withdrawn", "was withdrawn before anybody decided", "ask again"},
};

struct approval {
    struct link link;
    char id[ID_BYTES];
    struct task *task;
    char *shown; /* its entry in approval.list, as text */
    enum decision decision;
};

/* The oldest first. */
static struct list approvals;

static void decide(struct approval *approval, enum decision decision)
{
    list_remove(&approvals, &approval->link);
    approval->decision = decision;
    task_wake(approval->task);
    log_info("approval %s uid=%u decision=%s", approval->id, geteuid(), decisions[decision].name);
}

void approvals_withdraw_all(void)
{
    LIST_EACH (struct approval, approval, &approvals, link)
        decide(approval, DECISION_WITHDRAWN);
}

static int check_switch(struct error *err)
{
    if (service.config.escalation)
        return 0;
    error_raise(err, ERROR_POLICY_DENIED, "the administrator has switched escalation off");
    return error_hint(err, "run the command without escalate, or by hand; 'escalation' in sandboxd.conf is the switch");
}

static int check_request(const char *reason, struct error *err)
{
    if (!reason[0] || strlen(reason) > LIMIT_REASON_BYTES)
        return error_raise(err, ERROR_INVALID_PARAMS, "params.escalate must give a reason, of at most %d bytes",
                           LIMIT_REASON_BYTES);
    if (service.stopping)
        return error_raise(err, ERROR_BUSY, "the daemon is stopping and starts no more runs");
    if (approvals.count >= LIMIT_APPROVALS)
        return error_raise(err, ERROR_BUSY, "%d of your requests are waiting for 'sbxctl approve' already",
                           LIMIT_APPROVALS);
    return check_switch(err);
}

static void add_names(const struct strv *env, struct strv *out)
{
    STRV_EACH (variable, env)
        strv_take(out, xmemdup(variable, strcspn(variable, "=")));
}

/* Input is shown too: to an interpreter it is the program. */
static char *describe(const char *id, const struct workspace *workspace, const struct run_spec *spec,
                      const char *reason, int64_t requested_at)
{
    cleanup_json struct json_object *out = json_new_object_with("approval", id);
    if (spec->command)
        json_set_string(out, "command", spec->command);
    else
        json_set_strv(out, "argv", &spec->argv);
    json_set_string(out, "cwd", spec->cwd);
    json_set_string(out, "source", workspace->source);
    json_set_string(out, "reason", reason);
    json_set_bytes(out, "stdin", buffer_string(&spec->input), spec->input.size);
    json_set_bool(out, "open_stdin", spec->open_stdin || spec->tty_rows > 0);

    cleanup_strv struct strv names = {0};
    add_names(&spec->inherit_env, &names);
    add_names(&spec->env, &names);
    strv_sort_unique(&names);
    json_set_strv(out, "env_names", &names);
    json_set_int(out, "requested_at", requested_at);
    json_set_int(out, "expires_at", requested_at + service.config.approval_timeout_ms);
    return json_to_text(out);
}

/* Settles what would otherwise be looked up after the person has seen the request. */
static void pin(const struct workspace *workspace, struct run_spec *spec)
{
    cleanup_free char *cwd = TAKE_PTR(spec->cwd);
    if (!cwd || !cwd[0] || string_equal(cwd, "."))
        spec->cwd = xstrdup(workspace->source);
    else
        spec->cwd = cwd[0] == '/' ? TAKE_PTR(cwd) : xasprintf("%s/%s", workspace->source, cwd);
    if (spec->inherit_env.count == 0)
        strv_extend(&spec->inherit_env, &workspace->inherit_env);
}

static void await_decision(struct request *request, struct approval *approval, bool notifies)
{
    int64_t deadline = monotonic_ms() + service.config.approval_timeout_ms;
    list_append(&approvals, &approval->link);
    log_info("approval %s uid=%u is waiting", approval->id, geteuid());
    if (notifies) {
        struct json_object *params = json_new_object_with("approval", approval->id);
        request_notify(request, "approval.pending", params);
    }
    while (approval->decision == DECISION_NONE) {
        if (task_is_interrupted())
            decide(approval, DECISION_WITHDRAWN);
        else if (monotonic_ms() >= deadline)
            decide(approval, DECISION_EXPIRED);
        else
            task_park(deadline);
    }
}

static int start_refused(struct run *run, const int stdio[3], struct error *err)
{
    (void)stdio;
    (void)err;
    cleanup_free char *reason = xasprintf("the request to run unconfined %s", (const char *)run->driver_context);
    run_refuse(run, "escalate", reason, "sbxctl approve");
    return 0;
}

/* What was refused is a run too, so that the log and the audit chain have it. */
static int refuse(struct request *request, struct workspace *workspace, struct run_spec *spec,
                  const struct approval *approval, struct error *err)
{
    static const struct run_driver driver = {.start = start_refused};
    spec->on_exit = ON_EXIT_KEEP;
    const char *why = decisions[approval->decision].why;
    cleanup_run struct run *run = run_start(&request->caller, workspace, spec, &driver, (void *)why);
    if (run_await_end(run, NEVER) && run->failure.code == 0)
        json_set_string(request->caller.details, "run", run->id);

    json_set_string(request->caller.details, "approval", approval->id);
    json_set_string(request->caller.details, "decision", decisions[approval->decision].name);
    error_raise(err, ERROR_POLICY_DENIED, "the request to run unconfined %s", why);
    return error_hint(err, "%s", decisions[approval->decision].hint);
}

int approval_obtain(struct request *request, struct workspace *workspace, struct run_request *asked, const char *reason,
                    struct error *err)
{
    struct run_spec *spec = &asked->spec;
    int r = check_request(reason, err);
    if (r < 0)
        return r;

    int64_t requested_at = realtime_ms();
    struct approval approval = {.task = task_current()};
    id_generate('a', approval.id);
    pin(workspace, spec);
    cleanup_free char *shown = approval.shown = describe(approval.id, workspace, spec, reason, requested_at);
    if (strlen(shown) > LIMIT_SHOWN_BYTES)
        return error_raise(err, ERROR_LIMIT_EXCEEDED,
                           "the command and its input are over the %ld bytes that a person can be asked to approve",
                           LIMIT_SHOWN_BYTES);
    await_decision(request, &approval, asked->stream);

    spec->escalation = json_new_object_with("approval", approval.id);
    json_set_string(spec->escalation, "reason", reason);
    json_set_int(spec->escalation, "requested_at", requested_at);
    json_set_int(spec->escalation, "decided_at", realtime_ms());
    json_set_string(spec->escalation, "decision", decisions[approval.decision].name);
    spec->requested_us = monotonic_us();
    return approval.decision == DECISION_APPROVED ? check_switch(err)
                                                  : refuse(request, workspace, spec, &approval, err);
}

static int method_approval_list(struct request *request, struct error *err)
{
    (void)err;
    struct json_object *list = json_set_array(request->result, "approvals");
    LIST_EACH (struct approval, approval, &approvals, link)
        json_append(list, json_new_verbatim(approval->shown));
    return 0;
}

static int method_approval_decide(struct request *request, struct error *err)
{
    const char *id = NULL;
    bool allow = false;
    int r = REQUEST_DECODE(request, err, FIELD_STRING("approval", &id, .required = true),
                           FIELD_BOOL("allow", &allow, .required = true));
    if (r < 0)
        return r;
    LIST_EACH (struct approval, approval, &approvals, link) {
        if (string_equal(approval->id, id)) {
            decide(approval, allow ? DECISION_APPROVED : DECISION_DENIED);
            json_set_string(request->result, "approval", id);
            json_set_bool(request->result, "allow", allow);
            return 0;
        }
    }
    error_raise(err, ERROR_NOT_FOUND, "no request %.64s is waiting", id);
    return error_hint(err,
                      "it may have been decided, withdrawn or left too long; 'sbxctl approve' lists those that wait");
}

const struct method approval_methods[] = {
    {"approval.list", method_approval_list, .has_no_params = true},
    {"approval.decide", method_approval_decide},
    {0},
};
