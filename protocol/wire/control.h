/* The conversation between the server and one init, in messages of protocol/wire/message.h:
 *
 *     server                              init
 *     (through the launcher) LAUNCH_RUN
 *                                         EVENT_SPAWNED
 *                                         EVENT_READY     or EVENT_FAILED
 *     CONTROL_GO                          (the command starts)
 *     CONTROL_SIGNAL, _RESIZE, _STOP ...
 *                                         EVENT_COMMAND_ENDED   only if the command's other processes are to live on
 *     CONTROL_DRAIN
 *                                         EVENT_EXITED    once no process of the run is left
 *     closes the socket                   exits, which unmounts
 *
 * Whenever init reads the end of the socket, it ends the whole tree as for CONTROL_STOP and exits. */
#pragma once

#include "protocol/wire/evidence.h"
#include "protocol/wire/message.h"

enum control_type {
    CONTROL_GO = 1,     /* for a prebuilt sandbox: see late_command_encode() */
    CONTROL_SIGNAL,     /* int: a signal for the command's process group, or the terminal's foreground group */
    CONTROL_RESIZE,     /* int rows, int columns */
    CONTROL_STOP,       /* SIGTERM to the whole tree, then SIGKILL after KILL_GRACE_MS */
    CONTROL_SHELL_EXEC, /* this and the next two: see shell_messages.h */
    CONTROL_SHELL_INTERRUPT,
    CONTROL_SHELL_QUERY,
    CONTROL_DRAIN, /* fds: the server's ends of the output streams; see daemon/init/background/drain.h */
    /* fds: a pipe. Init writes to it how many processes it has, then the pid and the command line of each, up to
     * LIMIT_LISTED_PROCESSES, and closes it. */
    CONTROL_LIST_PROCESSES,
    CONTROL_END_ORPHANS, /* to an anchor. fds: a pipe, which it closes once the processes of killed inits are gone */
};

/* What an anchor (daemon/launcher/anchor.c) hands the server. */
enum anchor_fd {
    ANCHOR_PID_NAMESPACE,
    ANCHOR_NETWORK_NAMESPACE, /* an empty one, in which inits begin */
    ANCHOR_PROCESS,           /* its pidfd */
    ANCHOR_FD_COUNT,
};

enum event_type {
    EVENT_SPAWNED = 100, /* fds: init's pidfd */
    EVENT_FAILED,        /* an error (record_put_error); the command did not start */
    EVENT_READY,         /* a struct ready */
    EVENT_EXITED,        /* a struct outcome */
    EVENT_SHELL_DONE,
    EVENT_SHELL_JOBS,
    EVENT_COMMAND_ENDED, /* a struct outcome */
    EVENT_LISTENER,      /* only from the command's process to its init. fds: a seccomp listener */
    EVENT_REFUSALS,      /* a struct refusals, just before the end of a command */
    EVENT_SUSPENDED,     /* with `has_job_control`; not again before CONTROL_SIGNAL has brought SIGCONT */
};

struct ready {
    struct evidence evidence;
    struct strv warnings;
    bool home_is_overlay; /* one that LAUNCH_REFRESH can conceal more of */
    bool is_sealed;       /* it shares neither a directory nor a network with the host, so no descriptor can leave */
    int terminal_fd;      /* the master side, or -1 */
    int door_fd;          /* see protocol/wire/door.h; or -1. It ends when the sandbox does */
    int agent_fd;         /* with `ssh_agent`: listens where SSH_AUTH_SOCK points; else -1 */
    /* Set by the first sandbox of a session; empty or -1 in those that join. */
    struct fd_list session; /* opaque to the server, which hands it back to join or refresh the session */
    int proxy_fd;           /* with NETWORK_ALLOWLIST: listens where the proxy variables point */
    int dial_fd;            /* see protocol/wire/forward.h */
    int resolver_fd;        /* a UDP socket, for daemon/proxy/resolver.h */
};

#define READY_EMPTY \
    ((struct ready){.terminal_fd = -1, .door_fd = -1, .agent_fd = -1, .proxy_fd = -1, .dial_fd = -1, .resolver_fd = -1})

enum limit_hit {
    LIMIT_HIT_NONE,
    LIMIT_HIT_MEMORY,
    LIMIT_HIT_PROCESSES,
    LIMIT_HIT_CPU,
    LIMIT_HIT_MEMORY_FILES, /* see memory_files.h */
    LIMIT_HIT_COUNT,
};

struct outcome {
    int exit_code; /* -1 after a signal; 126 or 127, with a line on stderr, when exec failed */
    int signal;    /* 0 after an exit */
    enum limit_hit limit;
    int64_t cpu_ms;
    int64_t max_rss_bytes;
    bool ended_background; /* the command left processes, which had to be signalled */
};

int ready_send(int control_fd, const struct ready *ready);
/* Takes the descriptors out of `message`. `out` must be freed even after a failure. */
int ready_decode(struct message *message, struct ready *out, struct error *err);
/* Closes all its single descriptors but the terminal's. */
void ready_close_network(struct ready *ready);
void ready_free(struct ready *ready);

void pass_outcome(struct pass pass, struct outcome *outcome);

/* Sends EVENT_FAILED. A peer that is gone needs no answer, so this cannot fail. */
void failure_send(int socket_fd, const struct error *err);
