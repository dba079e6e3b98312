/* What the server and the init of a persistent shell add to the conversation of control.h:
 *
 *     server                              init
 *     CONTROL_GO
 *                                         EVENT_SHELL_DONE    the shell is waiting for its first command
 *     CONTROL_SHELL_EXEC
 *     CONTROL_SIGNAL, CONTROL_SHELL_INTERRUPT
 *                                         EVENT_SHELL_DONE    after closing the command's streams
 *     CONTROL_SHELL_QUERY
 *                                         EVENT_SHELL_JOBS    int: how many processes live beside the shell
 *
 * When the shell ends, EVENT_SHELL_DONE says so at once, and the sandbox ends as any other does. The plan's argv
 * is empty, or names the directory in which to resume if that still exists. */
#pragma once

#include "protocol/wire/control.h"

/* A command is its text, whether it has input, and whether its stderr goes to its stdout. fds: stdin, stdout, stderr.
 */
void shell_command_encode(const char *text, bool has_input, bool merges_stderr, struct buffer *out);
int shell_command_decode(const struct message *message, char **ret_text, bool *ret_has_input, bool *ret_merges_stderr);

struct shell_done {
    struct outcome outcome; /* of this command alone */
    char *cwd;              /* NULL: the shell has ended, and EVENT_EXITED follows */
};

void pass_shell_done(struct pass pass, struct shell_done *done);
