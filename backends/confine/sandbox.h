/* One sandbox as its init sees it (daemon/init/init.h), and the functions that a backend supplies to build it. */
#pragma once

#include "backends/confine/held_call.h"
#include "backends/confine/host_facts.h"
#include "backends/confine/limiter.h"
#include "protocol/wire/control.h"
#include "protocol/wire/plan.h"

#define SANDBOX_STREAMS 3

/* What the command's process becomes. */
struct command {
    struct strv argv;
    struct strv env;
    bool is_script; /* "bash", else "sh", from the command's PATH goes in front of `argv` */
    int script_fd;  /* holds a script that is too long to be an argument, else -1 */
};

struct backend {
    /* In init. Builds the sandbox, sets `paths` where they differ, and becomes the caller (privilege.h). A backend
     * that starts another init inside its sandbox hands the control socket on and does not return. */
    int (*prepare)(struct sandbox *sandbox, struct error *err);
    /* The rest may be NULL. */
    /* In the command's process: the last steps of confinement. Facts and warnings go into sandbox->ready. */
    int (*confine)(struct sandbox *sandbox, struct error *err);
    /* In init, once the command's process is confined and before EVENT_READY. */
    void (*confined)(struct sandbox *sandbox);
    /* For the calls that a filter of the backend's own holds. */
    call_handler *answer;
    /* `confine` starts no thread and makes no call that is held, and there is no `confined`. The command's process can
     * then borrow init's memory (daemon/init/command.c). */
    bool may_share_memory;
};

extern const struct backend backend_native, backend_bwrap, backend_container, backend_landlock, backend_host;

struct sandbox {
    struct plan plan;
    struct staging staging; /* empty for PLAN_ESCALATED */
    const struct backend *backend;
    void *backend_data;

    /* From the launcher. */
    struct host_facts host;
    const char *state_dir;
    const char *cgroup; /* the directory that this run's cgroup may take, or NULL */
    int lifeline_fd;    /* becomes readable when the launcher is gone; or -1 */

    int control_fd;
    int streams[SANDBOX_STREAMS]; /* init closes them after the fork */
    struct fd_list handles;       /* the session if the plan joins, else the memory store's handle if there is one */

    /* As the command sees them. sandbox_load() sets the source's own path, the view's home and "/tmp". */
    struct {
        char *source;
        char *home;
        char *tmp;
    } paths;
    /* The mount points that are meant to be writable; one that ends in '/' stands for those beneath it too. The
     * evidence names any other. */
    struct strv writable;
    int dial_fd; /* the inside end of the session's channel (protocol/wire/forward.h), which init serves; or -1 */
    int door_fd; /* the inside end of its own door (protocol/wire/door.h); or -1 */

    int ruleset_fd; /* see root_ruleset.h; or -1 */
    struct limiter limiter;
    bool found_memory_full; /* when the command began, by an earlier command's or another run's doing */
    struct ready ready;
    struct command command;
    pid_t command_pid;
    int link_fd; /* between init and the command's process, until that starts the command; else -1 */
};

void sandbox_init(struct sandbox *sandbox);
/* Takes the descriptors out of `request`: the control socket unless `control_fd` is set, the streams, and the handles.
 * Reads `host`, unless that is set already. */
int sandbox_load(struct sandbox *sandbox, struct message *request, struct error *err);
/* Whether the command has left /dev/shm or /run at their bound (memory_files.h). */
bool sandbox_has_filled_memory(const struct sandbox *sandbox);
/* Whether init, and not the command, is the leader of the terminal's session. A leader's exit sends SIGHUP to what it
 * has left in the background. */
bool sandbox_leads_terminal(const struct sandbox *sandbox);
/* The tree of a VIEW_STAGED entry. */
const struct staged_tree *sandbox_tree_at(const struct sandbox *sandbox, const char *path);
/* Where the command starts: an absolute path, as the command sees it. */
char *sandbox_working_directory(const struct sandbox *sandbox);
/* In the command's process: has init answer, from now on, the calls that this seccomp listener holds. */
int sandbox_send_listener(const struct sandbox *sandbox, int listener, struct error *err);
/* Sends EVENT_FAILED and exits. */
_Noreturn void sandbox_fail(struct sandbox *sandbox, const struct error *err);
