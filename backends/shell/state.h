/* Hands a shell's state to its replacement, as script text. Pure. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/strv.h"

/* A command for a persistent shell that changes nothing there, and prints a command that gives a new shell of the same
 * dialect its variables, aliases, options and umask, and in bash its functions too. Left out are the variables that the
 * shell or the sandbox manages. Read-only ones are passed on as ordinary ones, which can be withheld. Variables that
 * the new shell has of its own stay. The output holds the values of all variables, secrets included. */
extern const char shell_state_dump_script[];
/* To go before it: makes the dump unset those of `env`, a list of NAME=VALUE, that the shell no longer has. */
void shell_state_note_unset(const struct strv *env, struct buffer *out);
bool shell_state_is_whole(const struct buffer *dump);
/* A command for the new shell that runs the dump which is its input. */
extern const char shell_state_restore_script[];

/* Each appends a line. A NULL `value` unsets the variable, and a name that no shell variable can have is left out. */
void shell_state_set_variable(const char *name, const char *value, struct buffer *out);
/* Sets $?, and does not trip `set -e`. */
void shell_state_set_status(int status, struct buffer *out);
