/* Backend landlock: no namespaces and no privilege.
 *
 * A Landlock ruleset (rules.h) decides which files can be opened. A seccomp filter (calls.h) refuses what Landlock
 * does not cover, or holds it for a handler in init (broker.h), which makes the call itself if the target lies in the
 * workspace. The audit rests on trying each of these from inside (attempts.h). */
#pragma once

#include "backends/confine/sandbox.h"

extern const struct backend backend_landlock;
