/* A persistent shell as the daemon knows it: an id, an environment and a last directory, which outlive the sandboxes
 * that come and go beneath them (backends/confine/shell/protocol.h). It holds one place (admission.h) while it is open.
 *
 * Only the holder of `turn` touches the sandbox. The turn is taken before the workspace's lock, or without waiting. */
#pragma once

#include "daemon/core/run.h"

struct shell {
    struct link link;
    char id[ID_BYTES];
    struct workspace *workspace;
    struct strv inherit_env;
    struct strv env;
    size_t charged_bytes;

    struct lock turn;
    struct run *run;         /* the command that holds the turn, if one does */
    struct sandbox *sandbox; /* NULL until the next command needs one */
    bool has_ended;          /* the process in that sandbox has */
    bool is_new;             /* it has run no command yet */
    char policy_hash[POLICY_HASH_CHARS + 1];
    char *cwd;
    int64_t used_ms;

    bool closing;
    bool closed;
    struct task *keeper; /* expires it, and frees it once it is closed */
};

/* Takes the content of both lists. `cwd` may be NULL. Waits until the shell is ready for a command. */
int shell_open(const struct caller *caller, struct workspace *workspace, struct strv *inherit_env, struct strv *env,
               const char *cwd, struct shell **ret, struct error *err);
/* Borrowed: valid until the next wait, or for as long as the task holds the turn or waits for it. */
int shell_find(const struct user *user, const char *id, struct shell **ret, struct error *err);
/* Cancels its command, ends its background jobs, and waits for both. */
void shell_close(struct shell *shell);
void shells_close_all(void);

/* With the turn held: gets the shell ready for a command under `policy`, in a new sandbox if it must. */
int shell_prepare(struct shell *shell, const struct caller *caller, const struct policy *policy, bool *ret_restarted,
                  struct error *err);
/* With the turn held: returns true, with the command's outcome, for an EVENT_SHELL_DONE. */
bool shell_take_done(struct shell *shell, const struct message *message, struct outcome *ret);
/* With the turn held: returns the scan of the command that has just ended. */
struct json_object *shell_end_command(struct shell *shell);
