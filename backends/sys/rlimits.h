/* The resource limits that a command can take over from its caller, by their names in the protocol. */
#pragma once

#define RLIMIT_KINDS 16
/* In place of a resource whose limit is never taken over. */
#define RLIMIT_NOT_PASSED (-1)

struct rlimit_kind {
    const char *name;
    int resource; /* for getrlimit() */
};

extern const struct rlimit_kind rlimit_kinds[RLIMIT_KINDS];
