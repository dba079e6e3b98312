/* The text that init feeds to the shell. The shell reads it as a script from a FIFO, and between commands holds no
 * other descriptor: each command's streams, and the report that follows it, are FIFOs that it opens by name. So there
 * is nothing for a command to inherit, close or write a false marker to. Pure. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "protocol/base/buffer.h"

/* Makes the shell drop the rest of its command. Nothing else uses it, and without a trap it does nothing. */
#define SCRIPT_ABANDON_SIGNAL SIGURG

/* The names in the FIFOs' directory. The script's name opens the shell's error messages. */
#define NAME_BASH_SCRIPT "bash"
#define NAME_SH_SCRIPT "sh"
#define NAME_COMMAND "c"
#define NAME_ASIDE "nowhere"
#define NAME_REPORT "report"
#define NAME_STDIN "0"
#define NAME_STDOUT "1"
#define NAME_STDERR "2"

/* A report is a number, a space, the shell's directory and a NUL. The number is the dialect in the first report, and
 * the command's status in the others. */
enum dialect {
    DIALECT_POSIX,
    DIALECT_BASH,
};

/* The shell's variables that are set while a command runs. This one is empty then, holds the command's status until
 * that is reported, and is unset otherwise. */
#define VARIABLE_STATUS "_sandboxd_status"
/* Set if the shell's directory is gone; to "cd" while the function of that name is ours. */
#define VARIABLE_GONE "_sandboxd_gone"

/* A directory of an overlay that the host replaces lists as empty for as long as any process stands in it. So with
 * a `cwd_link`, the shell waits for its next command in the empty directory NAME_ASIDE, and goes back by path. If that
 * path is gone, the command runs where the shell waited. */
struct script {
    enum dialect dialect;
    const char *directory; /* of the FIFOs */
    const char *cwd_link;  /* a path that leads each process to its own directory, or NULL */
};

/* Appends `text` as one word that stands for itself. */
void script_append_quoted(struct buffer *out, const char *text);

/* For `bash -c` or `sh -c`: becomes the same shell, reading its script from `directory`. */
void script_bootstrap(const char *directory, struct buffer *out);
/* The first lines, which both dialects understand. `resume` may be NULL. */
void script_greeting(const struct script *script, const char *resume, struct buffer *out);
void script_setup(enum dialect dialect, struct buffer *out);

struct script_command {
    const char *text;
    const char *cwd; /* as last reported */
    bool has_input;
    bool merges_stderr;
    int last_status; /* what $? reads at first */
};

void script_command(const struct script *script, const struct script_command *command, struct buffer *out);
/* The rest is for bash. An open "$( leaves the parser of 5.2 in a state that corrupts memory at the next quote; a
 * plain syntax error clears it. */
void script_reset_parser(int last_status, struct buffer *out);
/* Bash reads a FIFO one byte at a time, so this runs what script_command() gave from the file NAME_COMMAND. */
void script_run_stored(const char *directory, struct buffer *out);
/* Asks again for a report that did not come. */
void script_report_again(const struct script *script, struct buffer *out);
