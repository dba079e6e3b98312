/* What a command has tried, and its sandbox has kept from it. Init reports these without knowing the host, so a path
 * here may be one that the host lacks too. The worker turns those that matter into denials. */
#pragma once

#include "protocol/wire/view.h"

#define LIMIT_REFUSALS 4096 /* of one command; later ones are not reported */

enum refusal_kind {
    REFUSED_READ,
    REFUSED_WRITE, /* of a file, which may be new */
    REFUSED_MKDIR,
    REFUSED_REMOVE,
    REFUSED_NAMESPACE_CALL, /* one that `process.nested` allows */
    REFUSED_OTHER_CALL,
    REFUSED_KIND_COUNT,
};

struct refusal {
    char *target; /* an absolute path, as the host spells it; or the name of a call */
    enum refusal_kind kind;
    enum view_reason reason; /* of the view's entry that decides for the path; REASON_COUNT if there is none */
    char *place;             /* that entry's path; in the source, that of the mask, relative to the source */
    bool is_read_only;       /* the mask only forbids writing */
    bool went_astray;        /* the write succeeded, in the workspace's own home or /tmp */
};

struct refusals {
    struct refusal *items;
    size_t count;
};

void pass_refusals(struct pass pass, struct refusals *refusals);
void refusals_free(struct refusals *refusals);
