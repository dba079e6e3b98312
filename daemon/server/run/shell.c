#include "daemon/server/run/shell.h"

#include <fcntl.h>
#include <poll.h>

#include "daemon/server/service/admission.h"
#include "daemon/server/workspace/policy_compare.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/wire/shell_messages.h"

#define START_TIMEOUT_MS 60000
#define QUERY_TIMEOUT_MS 5000
#define SIGNAL_STATUS_BASE 128

/* Those that can be named. */
static struct list shells;

bool shell_take_done(struct shell *shell, const struct message *message, struct outcome *ret)
{
    if (message->type != EVENT_SHELL_DONE)
        return false;
    struct shell_done done = {0};
    struct record record = message_record(message);
    pass_shell_done(PASS_READ(&record), &done);
    shell->has_ended = record_end(&record) < 0 || !done.cwd;
    if (!shell->has_ended) {
        free(shell->cwd);
        shell->cwd = TAKE_PTR(done.cwd);
    }
    free(done.cwd);
    *ret = done.outcome;
    return true;
}

/* Whether it can still tell its state. One that stops for a new policy has not been told to end yet. */
static bool can_answer(const struct shell *shell)
{
    const struct sandbox *sandbox = shell->sandbox;
    return sandbox && !sandbox->exited && !shell->has_ended && (!sandbox->is_stopping || sandbox->tighter_key);
}

static bool is_alive(const struct shell *shell)
{
    return can_answer(shell) && !shell->sandbox->is_stopping;
}

static void set_notice(struct shell *shell, char *text)
{
    free(shell->notice);
    shell->notice = text;
}

/* Before a sandbox is ended that the user did not mean to end. */
static void prepare_to_move(struct shell *shell)
{
    if (shell->closing || !can_answer(shell))
        return;
    if (shell->sandbox->tighter_key)
        set_notice(shell, xasprintf("the shell's processes were ended: the workspace's new policy tightens %s, which "
                                    "cannot be done to live processes",
                                    shell->sandbox->tighter_key));
    shell_save_state(shell);
}

/* Waits once. Returns true with any event but the shell's own end. */
static bool next_event(struct shell *shell, int64_t deadline, struct message *ret)
{
    struct outcome ignored;
    if (!sandbox_next_event(shell->sandbox, deadline, ret))
        return false;
    shell_take_done(shell, ret, &ignored);
    return !shell->has_ended;
}

/* Nobody listens to an idle shell, so its death is learnt here. */
static void catch_up(struct shell *shell)
{
    while (is_alive(shell) && poll(&(struct pollfd){shell->sandbox->control_fd, POLLIN}, 1, 0) > 0) {
        cleanup_message struct message ignored = {0};
        next_event(shell, NEVER, &ignored);
    }
}

static bool has_jobs(struct shell *shell)
{
    catch_up(shell);
    if (!is_alive(shell))
        return false;
    (void)sandbox_send(shell->sandbox, CONTROL_SHELL_QUERY, NULL, NULL, NULL);
    for (int64_t deadline = monotonic_ms() + QUERY_TIMEOUT_MS; is_alive(shell) && monotonic_ms() < deadline;) {
        cleanup_message struct message message = {0};
        if (next_event(shell, deadline, &message) && message.type == EVENT_SHELL_JOBS) {
            struct record record = message_record(&message);
            return record_get_int(&record) != 0;
        }
    }
    return is_alive(shell);
}

/* Takes the turn if the shell has no command and no background job. */
static bool claim(void *owner)
{
    struct shell *shell = owner;
    if (!lock_is_free(&shell->turn))
        return false;
    lock_acquire(&shell->turn);
    if (!has_jobs(shell))
        return true;
    lock_release(&shell->turn);
    return false;
}

static void release(void *owner, bool end)
{
    struct shell *shell = owner;
    if (end && shell->sandbox) {
        prepare_to_move(shell);
        json_object_put(sandbox_close_locked(TAKE_PTR(shell->sandbox)));
    }
    lock_release(&shell->turn);
}

static void end_sandbox(struct shell *shell)
{
    if (shell->sandbox)
        json_object_put(sandbox_close(TAKE_PTR(shell->sandbox)));
}

/* `complaints_fd` has what the shell printed while it started. */
static int await_prompt(struct shell *shell, int complaints_fd, struct error *err)
{
    int64_t deadline = monotonic_ms() + START_TIMEOUT_MS;
    int r = sandbox_send(shell->sandbox, CONTROL_GO, NULL, NULL, err);
    if (r < 0)
        return r;
    while (is_alive(shell) && !task_is_interrupted() && monotonic_ms() < deadline) {
        cleanup_message struct message message = {0};
        if (next_event(shell, deadline, &message) && message.type == EVENT_SHELL_DONE)
            return 0;
    }

    if (shell->sandbox->is_stopping || task_is_interrupted())
        return error_raise(err, ERROR_IO, "the request was cancelled while the shell was starting");
    char complaint[256] = "";
    bool complained = read(complaints_fd, complaint, sizeof(complaint) - 1) > 0;
    complaint[strcspn(complaint, "\n")] = '\0';
    error_raise(err, ERROR_IO, "the shell did not start%s%s", complained ? ": " : "", complaint);
    return error_hint(err, "the sandbox needs bash or sh, and BASH_ENV must not end it; the next call tries again");
}

/* Starts in `cwd`, and then goes on to the shell's last directory if it has one that still exists. */
static int start_sandbox(struct shell *shell, const struct caller *caller, const struct policy *policy, const char *cwd,
                         struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_set(err, -errno, "the daemon cannot make a pipe");
    cleanup_fd int complaints_fd = ends[0];
    cleanup_fd int output_fd = ends[1];
    cleanup_strv struct strv resume = {0};
    if (shell->cwd)
        strv_add(&resume, shell->cwd);

    const struct doing doing = shell->run ? run_doing(shell->run) : (struct doing){0};
    const struct sandbox_spec spec = {
        .kind = PLAN_SHELL,
        .id = shell->id,
        .doing = &doing,
        .policy = policy,
        .argv = &resume,
        .inherit_env = &shell->inherit_env,
        .env = &shell->env,
        .cwd = cwd,
        .attributes = shell->attributes,
        .stdio = {output_fd, output_fd, output_fd},
        .has_no_input = true,
    };
    int r = sandbox_open(caller, shell->workspace, &spec, &shell->sandbox, err);
    if (r < 0)
        return r;
    shell->has_ended = false;
    shell->is_new = true;
    shell->sandbox->claim = claim;
    shell->sandbox->release = release;
    shell->sandbox->owner = shell;
    shell->knows_proxy = policy->network == NETWORK_ALLOWLIST;

    r = await_prompt(shell, complaints_fd, err);
    if (r < 0) {
        end_sandbox(shell);
    } else if (resume.count > 0 && !string_equal(shell->cwd, resume.items[0])) {
        cleanup_free char *warning =
            xasprintf("the shell's directory %s is gone, so it restarted in %s", resume.items[0], shell->cwd);
        json_append(shell->sandbox->warnings, json_new_text(warning));
    }
    return r;
}

/* Whether the sandbox, and the evidence in its audit, is what would be built for `policy` now. */
static bool is_up_to_date(const struct shell *shell, const struct policy *policy)
{
    return string_equal(shell->sandbox->policy.hash, policy->hash) && shell->built_with.network == policy->network &&
           shell->built_with.limits.layer_bytes == policy->limits.layer_bytes;
}

/* Whether live runs would keep a new sandbox under `policy` out of the session. */
static bool would_be_shut_out(const struct shell *shell, const struct policy *policy)
{
    const struct workspace *workspace = shell->workspace;
    if (!policy_unshared_key(&workspace->session->policy, policy, workspace->backend))
        return false;
    LIST_EACH (struct sandbox, member, &workspace->session->members, link)
        if (member->kind != PLAN_SHELL && member->kind != PLAN_FILE_CALL && !member->exited && !member->is_stopping)
            return true;
    return false;
}

/* A sandbox that is out of date stays while replacing it would cost something, if it allows nothing that `policy`
 * forbids. */
static bool can_stay(struct shell *shell, const struct policy *policy)
{
    if (!is_alive(shell) || is_up_to_date(shell, policy))
        return is_alive(shell);
    if (policy_tighter_key(&shell->sandbox->policy, policy, shell->workspace->backend))
        return false;
    return would_be_shut_out(shell, policy) || has_jobs(shell);
}

/* Returns 1 if the command can run in the sandbox that the shell has. */
static int reuse_sandbox(struct shell *shell, const struct policy *policy, struct error *err)
{
    if (!can_stay(shell, policy))
        return 0;
    /* A copy, since set_policy may replace the sandbox's while this waits. */
    cleanup_policy struct policy held = policy_copy(&shell->sandbox->policy);
    if (held.network == NETWORK_ALLOWLIST && !shell->knows_proxy && !shell_point_at_proxy(shell)) {
        end_sandbox(shell);
        return 0;
    }
    bool has_other_masks = false;
    const struct doing doing = run_doing(shell->run);
    int r = sandbox_begin_command(shell->sandbox, &doing, &held, &has_other_masks, err);
    if (r < 0)
        return r;
    catch_up(shell);
    if (has_other_masks || !is_alive(shell))
        return 0;
    if (policy_tighter_key(policy, &held, shell->workspace->backend))
        set_notice(
            shell,
            xstrdup("the shell stays under an earlier, tighter policy until its jobs and the workspace's runs end"));
    return 1;
}

/* Sets `lost_state` unless the new shell has the state of the old. */
static int replace_sandbox(struct shell *shell, const struct caller *caller, const struct policy *policy,
                           bool *lost_state, struct error *err)
{
    if (has_jobs(shell))
        set_notice(shell, xstrdup("the shell's background jobs were ended: its policy is tighter now, or other files "
                                  "are masked"));
    prepare_to_move(shell);
    for (;;) {
        end_sandbox(shell);
        int r = start_sandbox(shell, caller, policy, NULL, err);
        if (r < 0)
            return r;
        if (shell->state.size == 0) {
            *lost_state = true;
            shell->last_status = 0;
            break;
        }
        /* A failure uses the state up, so the next turn is the last. */
        if (shell_restore_state(shell, policy))
            break;
    }
    policy_free(&shell->built_with);
    shell->built_with = policy_copy(policy);
    return 0;
}

int shell_prepare(struct shell *shell, const struct caller *caller, struct policy *policy, bool *ret_restarted,
                  struct error *err)
{
    *ret_restarted = false;
    for (;;) {
        int r = reuse_sandbox(shell, policy, err);
        if (r == 0)
            r = replace_sandbox(shell, caller, policy, ret_restarted, err);

        struct policy current = {0};
        int resolved = workspace_run_policy(shell->workspace, NULL, &current, err);
        if (resolved < 0)
            return resolved;
        bool has_changed = !string_equal(current.hash, policy->hash);
        policy_free(policy);
        *policy = current;
        if (has_changed)
            continue;
        if (r < 0)
            return r;
        if (shell->notice)
            json_append(shell->sandbox->warnings, json_new_text(shell->notice));
        set_notice(shell, NULL);
        return 0;
    }
}

struct json_object *shell_end_command(struct shell *shell, const struct outcome *outcome)
{
    shell->last_status = outcome->signal != 0 ? SIGNAL_STATUS_BASE + outcome->signal : MAX(outcome->exit_code, 0);
    if (is_alive(shell))
        return sandbox_end_command(shell->sandbox);
    prepare_to_move(shell);
    return sandbox_close(TAKE_PTR(shell->sandbox));
}

static void shell_free(struct shell *shell)
{
    user_charge(&shell->charged_bytes, 0);
    shell_drop_state(shell);
    policy_free(&shell->built_with);
    free(shell->notice);
    admission_leave();
    workspace_release(&shell->workspace);
    strv_free(&shell->inherit_env);
    strv_free(&shell->env);
    free(shell->cwd);
    free(shell);
}

static void stop_listing(struct shell *shell)
{
    if (!shell->closing)
        list_remove(&shells, &shell->link);
    shell->closing = true;
}

void shell_close(struct shell *shell)
{
    stop_listing(shell);
    if (shell->run)
        run_stop(shell->run, STATUS_CANCELLED);
    /* Nobody can find it any more, so this is the last turn. */
    lock_acquire(&shell->turn);
    end_sandbox(shell);
    shell->closed = true;
    task_wake(shell->keeper);
}

void shells_close_all(void)
{
    while (shells.first)
        shell_close(LINK_OWNER(shells.first, struct shell, link));
}

/* Under the workspace's lock, or an apply would take the claim for a command in progress. */
static void expire(struct shell *shell)
{
    lock_acquire(&shell->workspace->lock);
    bool claimed = !shell->closing && claim(shell);
    bool ends = claimed && !shell->closing && !shell->turn.queue.waiters.first;
    if (ends)
        stop_listing(shell);
    if (claimed)
        release(shell, ends);
    lock_release(&shell->workspace->lock);

    shell->used_ms = monotonic_ms();
    if (ends)
        shell_close(shell);
}

static bool is_stopping(const struct shell *shell)
{
    return shell->sandbox && shell->sandbox->is_stopping;
}

/* For workspace.stop and a tighter policy. The shell stays open, and its next command gets a new sandbox. */
static void end_stopped_sandbox(struct shell *shell)
{
    LOCK_HOLD(&shell->turn);
    if (is_stopping(shell)) {
        prepare_to_move(shell);
        end_sandbox(shell);
    }
}

static void keep(void *argument)
{
    struct shell *shell = argument;
    while (!shell->closed) {
        int64_t deadline = shell->used_ms + service.config.shell_idle_ms;
        if (shell->closing)
            task_park(NEVER);
        else if (shell->workspace->state != WORKSPACE_READY || (service.stopping && !shell->run))
            shell_close(shell);
        else if (is_stopping(shell))
            end_stopped_sandbox(shell);
        else if (monotonic_ms() >= deadline)
            expire(shell);
        else
            condition_wait(&shell->workspace->changed, deadline);
    }
    shell_free(shell);
}

static size_t strv_bytes(const struct strv *strv)
{
    size_t bytes = 0;
    STRV_EACH (item, strv)
        bytes += strlen(item) + 1;
    return bytes;
}

static int start_first(struct shell *shell, const struct caller *caller, const char *cwd, struct error *err)
{
    user_charge(&shell->charged_bytes, strv_bytes(&shell->inherit_env) + strv_bytes(&shell->env));
    if (user_is_over_memory())
        return error_raise(err, ERROR_BUSY,
                           "your shells, runs and requests hold all the memory that your quota allows");

    cleanup_policy struct policy policy = {0};
    int r = workspace_run_policy(shell->workspace, NULL, &policy, err);
    if (r < 0)
        return r;
    LOCK_HOLD(&shell->turn);
    r = start_sandbox(shell, caller, &policy, cwd, err);
    shell->built_with = policy_copy(&policy);
    return r;
}

int shell_open(const struct caller *caller, struct workspace *workspace, struct strv *inherit_env, struct strv *env,
               const char *cwd, const struct attributes *attributes, struct shell **ret, struct error *err)
{
    int r = admission_enter(err);
    if (r < 0)
        return r;

    struct shell *shell = xmalloc(sizeof(*shell));
    *shell = (struct shell){
        .workspace = workspace_ref(workspace), .inherit_env = *inherit_env, .env = *env, .attributes = *attributes};
    *inherit_env = *env = (struct strv){0};
    /* The workspace's may be replaced, and what a later policy withholds is judged by what this shell was given. */
    if (shell->inherit_env.count == 0)
        strv_extend(&shell->inherit_env, &workspace->inherit_env);
    id_generate('s', shell->id);
    r = start_first(shell, caller, cwd, err);
    if (r < 0) {
        shell_free(shell);
        return r;
    }

    shell->used_ms = monotonic_ms();
    list_append(&shells, &shell->link);
    shell->keeper = task_start(keep, shell);
    *ret = shell;
    return 0;
}

int shell_find(const char *id, struct shell **ret, struct error *err)
{
    LIST_EACH (struct shell, shell, &shells, link) {
        if (shell->workspace->state == WORKSPACE_READY && string_equal(shell->id, id)) {
            *ret = shell;
            return 0;
        }
    }
    error_raise(err, ERROR_NOT_FOUND, "there is no shell %.64s", id);
    return error_hint(
        err, "a shell ends when it is closed or long idle, and with its workspace or the daemon; open another");
}
