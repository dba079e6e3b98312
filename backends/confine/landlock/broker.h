/* What the handlers of backend landlock share. They make, in init, the calls that Landlock cannot judge. */
#pragma once

#include <stdatomic.h>

#include "backends/confine/landlock/proxy_door.h"
#include "backends/confine/landlock/rules.h"

struct broker {
    struct grants grants;
    enum network_mode network;
    struct proxy_door proxy;
    int shm_fd; /* the directory that stands in for /dev/shm */
    atomic_int connecting;
};

static inline struct broker *broker_of(const struct held_call *held)
{
    return held->sandbox->backend_data;
}

/* held_call_open() that gives -EACCES unless the command may write there. */
int broker_open_writable(const struct held_call *held, int dir_fd, const char *path, bool follow);
