/* Becoming the caller and giving up capabilities. Every drop is read back before it counts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backends/sys/socket.h"

struct capabilities {
    uint64_t effective;
    uint64_t permitted;
    uint64_t inheritable;
};

int capabilities_read(struct capabilities *ret);
uint64_t capabilities_read_bounding_set(void);
bool capability_is_effective(int capability);
/* After privilege_assume(): switches all permitted capabilities on or off. Root's stay on. */
int capabilities_switch(bool on, struct error *err);
/* Gives up all but these for good, and switches them off. */
int capabilities_keep(uint64_t kept);

/* Takes the caller's groups, gid and uid, but keeps the permitted capabilities, switched off unless the caller is
 * root. A process that may not change its ids must have the caller's uid already, and keeps its own groups. */
int privilege_assume(const struct credentials *caller, struct error *err);
/* Empties the bounding set, where the process may. The other sets stay as they are. */
int privilege_drop_bounding_set(struct error *err);
/* Empties every capability set for good, also for root, and sets no-new-privs. */
int privilege_drop_capabilities(struct error *err);
/* Becomes the caller as a login would: only root keeps capabilities. For whatever runs unconfined. */
int privilege_become(const struct credentials *caller, struct error *err);

/* For parsing the content of a source. While this process can still raise a capability that its user lacks, `work` runs
 * in a child that has given them all up, and only its result and `err` come back. Waits for it. */
int privilege_call_without(int (*work)(const void *context, struct error *err), const void *context, struct error *err);

/* Exec makes a process dumpable, and so open to tracing by its own user until it says otherwise. But nobody may trace
 * a process that holds a capability which they lack: the first of these is privilege_become() that keeps one harmless
 * capability, and the new program calls the second to become non-dumpable and drop it. */
int privilege_become_for_exec(const struct credentials *caller, struct error *err);
int privilege_drop_after_exec(struct error *err);
/* The leak checker traces its own process at exit. This allows that in a sanitized build, and does nothing in others.
 */
void privilege_allow_leak_check(void);
