/* What a local process would have inherited from its caller: the umask, the niceness, the resource limits, and one
 * place for both output streams. Zero-initialised, it asks for nothing. */
#pragma once

#include "backends/sys/rlimits.h"
#include "protocol/base/pass.h"

#define UMASK_HIGHEST 0777
#define NICE_LOWEST (-20)
#define NICE_HIGHEST 19
#define RLIMIT_UNLIMITED INT64_MAX

struct optional_number {
    bool is_set;
    int64_t value;
};

struct attributes {
    struct optional_number umask;
    struct optional_number nice;
    struct {
        struct optional_number soft;
        struct optional_number hard;
    } rlimits[RLIMIT_KINDS]; /* in the order of rlimit_kinds */
    bool merges_stderr;
};

void pass_attributes(struct pass pass, struct attributes *attributes);
