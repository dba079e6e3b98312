/* Switches that take a mechanism away or inject a fault. They exist only in builds with -Dtest_hooks=true, where
 * test_hook("X") is the variable SANDBOXD_TEST_X of the daemon's environment; elsewhere it is always NULL. */
#pragma once

#include <stdlib.h>

#ifdef SANDBOXD_TEST_HOOKS
#define test_hook(name) ((const char *)getenv("SANDBOXD_TEST_" name))
#else
static inline const char *test_hook(const char *name)
{
    (void)name;
    return NULL;
}
#endif
