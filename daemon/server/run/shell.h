/* A persistent shell as the server knows it: an id, an environment, a last directory and a saved state, which outlive
 * the sandboxes that come and go beneath them (protocol/wire/shell_messages.h). It holds one place (admission.h)
 * while it is open.
 *
 * Only the holder of `turn` touches the sandbox. The turn is taken before the workspace's lock, or without waiting. */
#pragma once

#include "daemon/server/run/run.h"

struct shell {
    struct link link;
    char id[ID_BYTES];
    struct workspace *workspace;
    struct strv inherit_env;
    struct strv env;
    struct attributes attributes;
    size_t charged_bytes;

    struct lock turn;
    struct run *run;          /* the command that holds the turn, if one does */
    struct sandbox *sandbox;  /* NULL until the next command needs one */
    bool has_ended;           /* the process in that sandbox has */
    bool is_new;              /* it has run no command yet */
    struct policy built_with; /* of its latest sandbox; set_policy may have changed the sandbox's own since */
    bool knows_proxy;         /* it has the variables that lead to the proxy */
    int last_status;          /* its $? */
    struct buffer state;      /* between two sandboxes, what restores its variables; never stored or logged */
    size_t charged_state_bytes;
    char *notice; /* a warning for its next command, or NULL */
    char *cwd;
    int64_t used_ms;

    bool closing;
    bool closed;
    struct task *keeper; /* expires it, and frees it once it is closed */
};

/* Takes the content of both lists. `cwd` may be NULL. Waits until the shell is ready for a command. */
int shell_open(const struct caller *caller, struct workspace *workspace, struct strv *inherit_env, struct strv *env,
               const char *cwd, const struct attributes *attributes, struct shell **ret, struct error *err);
/* Borrowed: valid until the next wait, or for as long as the task holds the turn or waits for it. */
int shell_find(const char *id, struct shell **ret, struct error *err);
/* Cancels its command, ends its background jobs, and waits for both. */
void shell_close(struct shell *shell);
void shells_close_all(void);

/* With the turn held: gets the shell ready for a command under `policy`, in a new sandbox if it must. If the workspace
 * gets another policy meanwhile, that takes the place of `policy`. `ret_restarted` says that its state was lost. */
int shell_prepare(struct shell *shell, const struct caller *caller, struct policy *policy, bool *ret_restarted,
                  struct error *err);
/* With the turn held: returns true, with the command's outcome, for an EVENT_SHELL_DONE. */
bool shell_take_done(struct shell *shell, const struct message *message, struct outcome *ret);
/* With the turn held: returns the scan of the command that has just ended. */
struct json_object *shell_end_command(struct shell *shell, const struct outcome *outcome);

/* shell_state.c. These run commands that no client sees, with the turn held and the shell idle, and wait for them.
 * After a failure the sandbox must be ended. */

/* Fills `state`, or leaves it empty if the shell does not answer or holds too much. */
void shell_save_state(struct shell *shell);
/* Gives `state` to a new sandbox under `policy`, less what that withholds and `built_with` did not, and empties it. */
bool shell_restore_state(struct shell *shell, const struct policy *policy);
void shell_drop_state(struct shell *shell);
/* For a shell that was started before its session had a proxy. */
bool shell_point_at_proxy(struct shell *shell);
