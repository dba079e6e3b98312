/* What the host looks like, read outside any sandbox, for the evidence to be compared with. Plain data. */
#pragma once

#include <stdint.h>

enum namespace_kind {
    NAMESPACE_MOUNT,
    NAMESPACE_PID,
    NAMESPACE_NETWORK,
    NAMESPACE_IPC,
    NAMESPACE_UTS,
    NAMESPACE_USER,
    NAMESPACE_COUNT,
};

struct host_facts {
    int64_t namespaces[NAMESPACE_COUNT]; /* inode numbers; 0 when unknown */
    uint64_t root_device;
    uint64_t root_inode;
    int64_t descriptor_slots; /* every open descriptor is below this; 0 if it is unknown */
    int64_t seccomp_filters;  /* those that the daemon itself runs under */
};

void host_facts_read(struct host_facts *ret);
