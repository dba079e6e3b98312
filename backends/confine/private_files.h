/* What lies under /etc that not everybody may read. A root caller owns these even without capabilities. */
#pragma once

#include <stdint.h>

#include "protocol/base/strv.h"

/* Walks /etc again if the last walk is old or /etc itself has changed. The launcher calls this before it forks for a
 * root caller, so that init finds the answer ready. */
const struct strv *private_files_get(void);
/* When the last walk will be old, by monotonic_ms(). */
int64_t private_files_expiry_ms(void);
