#include "daemon/server/methods/attribute_params.h"

#include "protocol/base/alloc.h"

/* Here null is not the same as absent: it means no limit. */
static int decode_pair(struct json_object *pair, const char *name, struct optional_number *soft,
                       struct optional_number *hard, struct error *err)
{
    cleanup_free char *where = xasprintf("params.rlimits.%s", name);
    *soft = (struct optional_number){json_object_object_get_ex(pair, "soft", NULL), RLIMIT_UNLIMITED};
    *hard = (struct optional_number){json_object_object_get_ex(pair, "hard", NULL), RLIMIT_UNLIMITED};
    int r = FIELDS_DECODE(pair, where, err, FIELD_INT("soft", &soft->value, 0, INT64_MAX),
                          FIELD_INT("hard", &hard->value, 0, INT64_MAX));
    if (r == 0 && soft->is_set && soft->value > hard->value)
        return error_raise(err, ERROR_INVALID_PARAMS, "%s.soft must not be above its hard limit", where);
    return r;
}

int rlimits_decode(struct json_object *rlimits, struct attributes *out, struct error *err)
{
    if (!rlimits)
        return 0;
    struct json_object *pairs[RLIMIT_KINDS] = {0};
    struct field fields[RLIMIT_KINDS];
    for (size_t i = 0; i < RLIMIT_KINDS; i++)
        fields[i] = FIELD_OBJECT(rlimit_kinds[i].name, &pairs[i]);
    int r = fields_decode(rlimits, "params.rlimits", fields, RLIMIT_KINDS, err);
    for (size_t i = 0; r == 0 && i < RLIMIT_KINDS; i++)
        if (pairs[i])
            r = decode_pair(pairs[i], rlimit_kinds[i].name, &out->rlimits[i].soft, &out->rlimits[i].hard, err);
    return r;
}
