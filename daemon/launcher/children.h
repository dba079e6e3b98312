/* The launcher's children. As a subreaper it also inherits whatever a killed init leaves behind, and ends that. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "protocol/base/strv.h"

struct child {
    pid_t pid;
    uint64_t serial; /* of an init, whose cgroup it names; else 0 */
};

struct children {
    struct child *items;
    size_t count;
    size_t capacity;
    uint64_t last_serial;
    char *cgroup_prefix;
    struct strv dying_cgroups; /* killed, but not yet empty */
    bool has_strays;           /* some were killed, and may leave more */
};

void children_add(struct children *children, pid_t pid, uint64_t serial);
/* Reaps all that have ended, and cleans up after them. */
void children_reap(struct children *children);
/* For when the launcher ends: kills every stray, and `by_force` the others too. Returns whether nothing is left. */
bool children_end(struct children *children, bool by_force);
/* Whether children_reap() should be called again soon, with no signal to ask for it. */
bool children_are_unsettled(const struct children *children);

/* NULL without a delegated cgroup. Each init has a name that no other has had, as a cgroup that was killed must not be
 * used again. */
char *cgroup_path(const struct children *children, uint64_t serial);
/* Ends what this user's last launcher left there. */
void cgroups_take_over(struct children *children, const char *cgroup_dir, uid_t uid);
