/* The allow-list of system calls. Compiling takes milliseconds, so the launcher does it once and every init inherits
 * the result. A backend that needs more restrictions installs a second filter of its own. */
#pragma once

#include <stdbool.h>

#include "protocol/base/error.h"

/* Does nothing the second time. seccomp_filter_install() calls it. */
int seccomp_filter_compile(struct error *err);
/* Sets no-new-privs and installs the filter. With `ret_listener`, rename calls are sent to that new descriptor; it is
 * -1 if the kernel has none to give. Returns 0 without a filter where the kernel has no seccomp: the evidence tells. */
int seccomp_filter_install(int *ret_listener, struct error *err);
