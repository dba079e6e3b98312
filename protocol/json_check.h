/* The gate before json-c, which even in its strict mode accepts NaN, single quotes and overlong UTF-8, cuts keys at
 * NUL and lets the last of two equal keys win. A text passes when it is one document of RFC 8259 in UTF-8, within
 * the bounds, with no lone surrogate, no repeated key and no NUL in a key. */
#pragma once

#include <stddef.h>

#include "protocol/base/error.h"

struct json_bounds {
    size_t depth;
    size_t values;
};

/* The error names the line and the column. */
int json_check(const char *text, size_t size, const struct json_bounds *bounds, struct error *err);
