/* Carries a shell's variables, functions, aliases and options from one sandbox to the next.
 *
 * The state holds every value, secrets included. It stays in memory, and reaches the new shell as a command's input
 * because the text of a command may pass through a file. */

#include <fcntl.h>

#include "backends/shell/state.h"
#include "backends/sys/fd.h"
#include "daemon/server/run/shell.h"
#include "daemon/server/workspace/sandbox_parts.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"
#include "protocol/policy/proxy_env.h"
#include "protocol/wire/shell_messages.h"

#define LIMIT_STATE_BYTES (4 * MIB_BYTES)
#define SAVE_TIMEOUT_MS 5000
#define RESTORE_TIMEOUT_MS 30000

/* `input_fd` and `output_fd` may be -1. Returns the command's status, or -1 if the shell did not come back. */
static int run_unseen(struct shell *shell, const char *script, int input_fd, int output_fd, int64_t timeout_ms)
{
    struct sandbox *sandbox = shell->sandbox;
    cleanup_fd int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    cleanup_buffer struct buffer payload = {0};
    shell_command_encode(script, input_fd >= 0, false, &payload);
    const struct fd_list fds = {{input_fd >= 0 ? input_fd : null_fd, output_fd >= 0 ? output_fd : null_fd, null_fd}, 3};
    if (null_fd < 0 || sandbox_send(sandbox, CONTROL_SHELL_EXEC, &payload, &fds, NULL) < 0)
        return -1;

    for (int64_t deadline = monotonic_ms() + timeout_ms; !sandbox->exited && monotonic_ms() < deadline;) {
        cleanup_message struct message message = {0};
        struct outcome outcome;
        if (sandbox_next_event(sandbox, deadline, &message) && shell_take_done(shell, &message, &outcome))
            return shell->has_ended ? -1 : outcome.exit_code;
    }
    return -1;
}

static void environment_under(const struct shell *shell, const struct policy *policy, struct strv *out)
{
    const struct sandbox_spec spec = {
        .kind = PLAN_SHELL,
        .policy = policy,
        .inherit_env = &shell->inherit_env,
        .env = &shell->env,
    };
    sandbox_environment(shell->workspace->source, &spec, out);
}

void shell_drop_state(struct shell *shell)
{
    buffer_free(&shell->state);
    user_charge(&shell->charged_state_bytes, 0);
}

void shell_save_state(struct shell *shell)
{
    cleanup_strv struct strv given = {0};
    environment_under(shell, &shell->built_with, &given);
    cleanup_buffer struct buffer script = {0};
    shell_state_note_unset(&given, &script);
    buffer_append_string(&script, shell_state_dump_script);

    shell_drop_state(shell);
    cleanup_fd int fd = memory_file_new_capped("shell-state", LIMIT_STATE_BYTES);
    if (fd < 0 || run_unseen(shell, script.data, -1, fd, SAVE_TIMEOUT_MS) != 0)
        return;
    off_t size = lseek(fd, 0, SEEK_CUR);
    if (size < 0 || ftruncate(fd, size) < 0 || lseek(fd, 0, SEEK_SET) < 0 ||
        read_all(fd, LIMIT_STATE_BYTES, &shell->state) < 0 || !shell_state_is_whole(&shell->state)) {
        shell_drop_state(shell);
        return;
    }
    user_charge(&shell->charged_state_bytes, shell->state.size);
}

/* Where the two policies give a variable different values, the new one's prevails over what the shell had. */
static void append_corrections(const struct shell *shell, const struct policy *policy, struct buffer *out)
{
    cleanup_strv struct strv before = {0};
    cleanup_strv struct strv after = {0};
    environment_under(shell, &shell->built_with, &before);
    environment_under(shell, policy, &after);
    if (policy->network == NETWORK_ALLOWLIST) {
        /* These are not in the state, and the sandbox sets them itself. */
        proxy_env_set(&before, PROXY_PORT);
        proxy_env_set(&after, PROXY_PORT);
    }
    STRV_EACH (entry, &before) {
        cleanup_free char *name = xmemdup(entry, strcspn(entry, "="));
        const char *value = strv_getenv(&after, name);
        if (!value || !string_equal(value, entry + strlen(name) + 1))
            shell_state_set_variable(name, value, out);
    }
    if (policy->node_permissions)
        shell_state_set_variable("NODE_OPTIONS", strv_getenv(&after, "NODE_OPTIONS"), out);
}

bool shell_restore_state(struct shell *shell, const struct policy *policy)
{
    append_corrections(shell, policy, &shell->state);
    cleanup_fd int fd = memory_file_new("shell-state", shell->state.data, shell->state.size);
    shell_drop_state(shell);

    cleanup_buffer struct buffer script = {0};
    buffer_append_string(&script, shell_state_restore_script);
    shell_state_set_status(shell->last_status, &script);
    return fd >= 0 && run_unseen(shell, script.data, fd, -1, RESTORE_TIMEOUT_MS) == shell->last_status;
}

bool shell_point_at_proxy(struct shell *shell)
{
    cleanup_strv struct strv variables = {0};
    proxy_env_set(&variables, PROXY_PORT);
    cleanup_buffer struct buffer script = {0};
    STRV_EACH (entry, &variables) {
        cleanup_free char *name = xmemdup(entry, strcspn(entry, "="));
        shell_state_set_variable(name, entry + strlen(name) + 1, &script);
    }
    shell_state_set_status(shell->last_status, &script);
    shell->knows_proxy = true;
    return run_unseen(shell, script.data, -1, -1, RESTORE_TIMEOUT_MS) >= 0;
}
