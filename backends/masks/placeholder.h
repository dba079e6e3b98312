/* What a MASK_PLACEHOLDER file holds. Pure. */
#pragma once

#include "protocol/base/buffer.h"

#define PLACEHOLDER_VALUE "sandboxd-placeholder"
#define LIMIT_PLACEHOLDER_BYTES (1024L * 1024) /* a bigger file is not searched for names */

/* For a file of NAME=VALUE lines, appends each name with a dummy value; comments and values are dropped. For any
 * other file, or when in doubt, appends one line that says the file is masked. A NUL must follow the content. */
void placeholder_render(const char *content, size_t size, struct buffer *out);
