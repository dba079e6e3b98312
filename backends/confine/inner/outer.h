/* The init outside a sandbox that another program builds: see inner.h. Runs as the caller. */
#pragma once

#include "backends/confine/inner/mounts.h"
#include "backends/confine/inner/terminal_relay.h"

/* bubblewrap, or a container engine's client. */
struct tool {
    struct sandbox *sandbox; /* NULL for a program that builds none */
    struct mounts mounts;
    const char *name;
    const char *hint; /* for when it fails to start the sandbox */
    struct strv argv;
    struct strv env;
    struct fd_list inherited; /* these keep their numbers */
    /* One of the two: our end of a pair, or a socket that the inner init will connect to. */
    int channel_fd;
    int listener_fd;
    /* May be NULL. Called in the tool's process before exec; returns a negative errno on failure. */
    int (*enter)(const struct tool *tool);
    /* May be NULL. Called once a session's first sandbox stands, before its command starts. May add warnings. */
    void (*complete)(const struct tool *tool, struct strv *warnings);
    /* May be NULL. Called before each command of a shell. */
    void (*refresh)(const struct tool *tool);
    struct fd_list session; /* for these three: what the session's first inner init offered */
    struct strv session_masks;
    /* May be NULL. Removes what a tool that has failed or was killed may have left. The run of such a tool is over only
     * when the tool has ended. */
    void (*remove)(const struct tool *tool);
    char *instance; /* for `remove` */

    pid_t pid;
    int pid_fd;
    int output_fd;        /* its stdout and stderr */
    struct buffer output; /* the last of them */
    struct terminal_relay terminal;
    bool answered; /* the server has had EVENT_READY or EVENT_FAILED */
};

#define ADD_ARGUMENTS(argv, ...) add_arguments(argv, (const char *const[]){__VA_ARGS__, NULL})

static inline void add_arguments(struct strv *argv, const char *const *arguments)
{
    while (*arguments)
        strv_add(argv, *arguments++);
}

/* Becomes the caller. Returns this executable, opened while init still had the launcher's right to reach it. */
int outer_become_caller(const struct sandbox *sandbox, struct error *err);
/* Adds the variables of a test build's switches, and of the sanitizers. */
void outer_add_test_environment(struct strv *env);
/* Starts the program in tool->argv, which dies with this process. */
int tool_start(struct tool *tool, struct error *err);
void tool_read_output(struct tool *tool);
/* Waits for it to end, and kills it if it does not. Returns whether it succeeded. */
bool tool_finish(struct tool *tool, int64_t timeout_ms);

/* Starts the tool and stands between the server and the inner init until either is done. Returns only on a failure. */
int outer_run(struct tool *tool, struct error *err);
