/* The one loop that answers the system calls that the command's seccomp filter holds (backends/confine/held_call.h).
 * Each call goes to the backend's handler, and then to init's own. Runs as the caller.
 *
 * Most commands make no such call. So init polls the listener until the first one, and only then starts a thread. */
#pragma once

#include <poll.h>

#include "backends/confine/sandbox.h"

/* Takes the listener. An init has one command, and so at most one. */
void notifier_open(const struct sandbox *sandbox, int listener);
/* What init must poll for; the descriptor is -1 when there is nothing. */
struct pollfd notifier_watch(void);
/* After each such poll. */
void notifier_woken(const struct pollfd *watch);
/* Once the command's processes are gone: waits until a call under way is complete or undone. */
void notifier_finish(void);
