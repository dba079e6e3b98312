/* Hands a shell's state to its replacement, as script text. Pure. */
#pragma once

/* A command for a persistent shell that changes nothing there, and prints a command that gives a new shell of the same
 * dialect its variables, aliases, options and umask, and in bash its functions too. Left out are the variables that the
 * shell or the sandbox manages, and in bash the read-only ones; dash passes those on as ordinary ones. Variables that
 * the new shell has of its own stay. The output holds the values of all variables, secrets included. */
const char *shell_state_dump_script(void);
