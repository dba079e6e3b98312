/* The options of sbxctl that take a mask or a protection off a path, for the `allow` of a denial. Pure. */
#pragma once

#include <sys/types.h>

#include "protocol/policy/policy.h"

/* `path` is relative to the source. `is_concealed` says that it has a mask now which is not MASK_READONLY. Returns a
 * new string, or NULL where no option would do. */
char *mask_lifting_options(const struct policy *policy, const char *path, mode_t type, bool is_concealed);
