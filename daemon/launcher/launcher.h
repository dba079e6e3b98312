/* The launcher's state. It works for one user, but runs with the daemon's credentials, usually root's. It has one
 * thread, and does all that could block in a child. */
#pragma once

#include "daemon/init/init.h"
#include "daemon/launcher/blanks.h"
#include "daemon/launcher/children.h"
#include "protocol/wire/launch_requests.h"

struct launcher {
    uid_t uid;
    const char *state_dir;
    struct host_facts host;
    int lifeline_fd; /* reads as closed once the launcher is gone */
    struct children children;
    struct blanks blanks;
};

/* Each answers on the request's first descriptor, or returns an error for the launcher to send there. */
int launch_worker(struct launcher *launcher, struct message *request, struct error *err);
int launch_run(struct launcher *launcher, struct message *request, struct error *err);
int launch_refresh(struct launcher *launcher, struct message *request, struct error *err);
int launch_memory_store(struct launcher *launcher, struct message *request, struct error *err);
int launch_mount_helper(struct launcher *launcher, struct message *request, struct error *err);
int launch_anchor(struct launcher *launcher, struct message *request, struct error *err);

/* In a new child: closes every descriptor but the standard three and `keep`, and unblocks signals. */
void launcher_leave(const struct fd_list *keep);
/* In a new child that is to be an init. `serial` names its cgroup; with 0 it has none. */
void launcher_begin_init(const struct launcher *launcher, uint64_t serial, const struct fd_list *keep,
                         struct sandbox *sandbox);
/* Announces this init on the request's control socket, and runs it. `failure` is NULL or why it cannot. */
_Noreturn void launcher_run_init(struct sandbox *sandbox, struct message *request, const struct error *failure);
