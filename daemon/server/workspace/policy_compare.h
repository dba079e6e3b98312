/* What a change of policy means for a sandbox that has been built already. Pure. Keys are named as in a policy's JSON.
 */
#pragma once

#include "protocol/policy/policy.h"
#include "protocol/wire/plan.h"

/* The policy that holds for a sandbox built with `built`, once all that can change live has been set as in `wanted`:
 * the proxy's list, layer_bytes, and the keys that are not built into a sandbox. With `can_add_doors`, a proxy and
 * published ports can also come and go. */
struct policy policy_with_live_parts(const struct policy *built, const struct policy *wanted, bool can_add_doors);

/* The first key in which `wanted` forbids something that a sandbox under `held` can do, or NULL. Where that cannot be
 * told from the two policies alone, the key counts as tighter. */
const char *policy_tighter_key(const struct policy *held, const struct policy *wanted, enum backend_id backend);

/* The first key that keeps a sandbox under `wanted` from sharing the mounts and the network of one under `held`, or
 * NULL. */
const char *policy_unshared_key(const struct policy *held, const struct policy *wanted, enum backend_id backend);
