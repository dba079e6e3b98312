#include "protocol/wire/refusal.h"

static void pass_refusal(struct pass pass, void *item)
{
    struct refusal *refusal = item;
    pass_string(pass, &refusal->target);
    PASS_RANGE(pass, &refusal->kind, 0, REFUSED_KIND_COUNT - 1);
    PASS_RANGE(pass, &refusal->reason, 0, REASON_COUNT);
    pass_string(pass, &refusal->place);
    PASS_BOOL(pass, &refusal->is_read_only);
    PASS_BOOL(pass, &refusal->went_astray);
    if (pass.in &&
        (!refusal->target || !refusal->place || (refusal->kind < REFUSED_NAMESPACE_CALL && refusal->target[0] != '/')))
        pass.in->failed = true;
}

void pass_refusals(struct pass pass, struct refusals *refusals)
{
    PASS_ARRAY(pass, &refusals->items, &refusals->count, LIMIT_REFUSALS, pass_refusal);
}

void refusals_free(struct refusals *refusals)
{
    pass_refusals(PASS_FREE, refusals);
    *refusals = (struct refusals){0};
}
