/* The system calls that a command may make, as two filters. The allow-list is long and slow to load, and leaves in
 * what building a sandbox takes, so that it can be inherited; the seal is short and takes those calls away. Compiling
 * takes milliseconds, so the launcher does it once. A backend that needs more installs a filter of its own. */
#pragma once

#include "backends/confine/sandbox.h"

/* Does nothing the second time. seccomp_filter_install() calls it. */
int seccomp_filter_compile(struct error *err);
/* Sets no-new-privs and installs the allow-list alone, ahead of seccomp_filter_install(). */
int seccomp_filter_preload(struct error *err);
/* In the command's process: sets no-new-privs and installs both filters. With `holds_renames`, rename and link calls
 * wait for init, if the kernel has a listener to give. Returns 0 without a filter where the kernel has no seccomp: the
 * evidence tells. */
int seccomp_filter_install(const struct sandbox *sandbox, bool holds_renames, struct error *err);

/* Compiles a context of libseccomp into a program that kills the calls of other architectures. */
int seccomp_filter_export(void *context, struct buffer *out);
/* Installs a program, and returns the listener for the calls that it holds. A process can have only one. */
int seccomp_filter_listen(const struct buffer *program);
