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

/* A request of protocol/wire/launch_requests.h that the launcher has checked against its table. */
struct helper_request {
    const struct launcher *launcher;
    struct credentials caller;
    int64_t number; /* for the types that have one */
    int socket_fd;  /* the first of `fds` */
    struct fd_list fds;
};

/* Each runs in a new child, and answers on the request's socket or returns an error to be sent there. */
typedef int helper_function(struct helper_request *request, struct error *err);
helper_function become_worker, become_refresher, make_memory_store, become_anchor, become_mount_helper;

/* Init answers on the request's first descriptor; an error is for the launcher to send there. */
int launch_run(struct launcher *launcher, struct message *request, struct error *err);
/* Returns the launcher's end of the zygote's socket, which does not block, or a negative errno. */
int zygote_start(struct launcher *launcher, const struct plan *model);
/* Enters the mount namespace that holds a store in memory. */
int memory_store_enter(int namespace_fd, struct error *err);

/* In a new child: closes every descriptor but the standard three and `keep`, and unblocks signals. */
void launcher_leave(const struct fd_list *keep);
/* In a go-between that has started `child`: holds nothing, and exits when that has. */
_Noreturn void launcher_stay_as_parent(pid_t child);
/* In a new child that is to be an init. `serial` names its cgroup; with 0 it has none. */
void launcher_begin_init(const struct launcher *launcher, uint64_t serial, const struct fd_list *keep,
                         struct sandbox *sandbox);
/* Announces this init on the request's control socket, and runs it. `failure` is NULL or why it cannot. */
_Noreturn void launcher_run_init(struct sandbox *sandbox, struct message *request, const struct error *failure);
