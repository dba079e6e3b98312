/* The system calls that a command may make, as two filters. The allow-list is long and slow to load, and leaves in
 * what building a sandbox takes, so that it can be inherited; the seal is short and takes those calls away. Compiling
 * takes milliseconds, so the launcher does it once. A backend that needs more installs a filter of its own. */
#pragma once

#include <stdbool.h>

#include "protocol/base/error.h"

/* Does nothing the second time. seccomp_filter_install() calls it. */
int seccomp_filter_compile(struct error *err);
/* Sets no-new-privs and installs the allow-list alone, ahead of seccomp_filter_install(). */
int seccomp_filter_preload(struct error *err);
/* Sets no-new-privs and installs both filters. With `ret_listener`, rename and link calls are sent to that new
 * descriptor; it is -1 if the kernel has none to give. Returns 0 without a filter where the kernel has no seccomp: the
 * evidence tells. */
int seccomp_filter_install(int *ret_listener, struct error *err);
