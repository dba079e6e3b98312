/* Turns evidence into the verdict for each dimension. Pure: it sees facts, never the plan. */
#pragma once

#include "protocol/wire/evidence.h"

enum audit_state {
    AUDIT_NONE,
    AUDIT_PARTIAL,
    AUDIT_ENFORCED,
};

/* The public names, indexed by the enum; ends with NULL. */
extern const char *const audit_state_names[];

struct verdict {
    enum audit_state state;
    struct strv mechanisms;
    struct strv gaps;
};

struct audit {
    struct verdict dimensions[DIMENSION_COUNT];
    bool full;
};

void audit_compute(const struct evidence *evidence, struct audit *ret);
/* Whether Landlock refuses the host's Unix sockets by path. */
bool audit_closes_host_sockets(const struct evidence *evidence);
void audit_free(struct audit *audit);
