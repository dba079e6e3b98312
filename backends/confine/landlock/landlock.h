/* Backend landlock: no namespaces and no privilege.
 *
 * A Landlock ruleset (rules.h) decides which files can be opened. A seccomp filter (broker.h) refuses what Landlock
 * does not cover, or holds it for a handler in init, which makes the call itself if the target lies in the
 * workspace. The audit rests on trying each of these from inside (attempts.h). */
#pragma once

#include "backends/confine/sandbox.h"

extern const struct backend backend_landlock;
