/* The params `umask`, `nice` and `rlimits`, which `execute` and `shell.open` share. */
#pragma once

#include "protocol/fields.h"
#include "protocol/wire/attributes.h"

/* The fields to put among the method's own. `rlimits` is a `struct json_object **`, for rlimits_decode(). */
#define ATTRIBUTE_FIELDS(attributes, rlimits) \
    FIELD_INT("umask", &(attributes)->umask.value, 0, UMASK_HIGHEST, .present = &(attributes)->umask.is_set), \
        FIELD_INT("nice", &(attributes)->nice.value, NICE_LOWEST, NICE_HIGHEST, \
                  .present = &(attributes)->nice.is_set), \
        FIELD_OBJECT("rlimits", rlimits)

/* `rlimits` may be NULL. */
int rlimits_decode(struct json_object *rlimits, struct attributes *out, struct error *err);
