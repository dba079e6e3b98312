/* Makes rename(2) of a directory work on an overlay, which by itself answers EXDEV for one that has a part in a lower
 * layer. Every rename of the command arrives here by seccomp notification. Anything but a directory on an overlay is
 * handed back to the kernel; a directory is renamed by init, which sees the same mounts with the same credentials.
 * Links arrive too, for the sake of git, which insists that a link keeps the inode number; a copy-up changes it.
 * This is a convenience and checks nothing. */
#pragma once

#include <pthread.h>

#include "backends/confine/sandbox.h"

/* Zero-initialised is not started. */
struct rename_service {
    pthread_t thread;
    bool running;
};

/* Called when sandbox->rename_fd first has a notification, since most commands rename nothing. Returns whether a
 * thread has taken the descriptor over; if not, one notification has been served. */
bool rename_service_start(struct rename_service *service, struct sandbox *sandbox);
/* Once the command's processes are gone: waits until a rename under way is complete or undone. */
void rename_service_stop(struct rename_service *service);
