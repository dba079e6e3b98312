/* Places for live sandboxes: so many for each user, and so many in all. A server asks for one before it starts a
 * sandbox, and a place that comes free goes to the waiting user who holds the fewest. The answers also carry the
 * totals of all users' counters. */
#pragma once

#include "daemon/gate/tenant.h"

uint64_t places_held(const struct tenant *tenant);
/* Before `report` replaces the tenant's last one. False if it cannot be true. */
bool places_take_report(struct tenant *tenant, const struct server_report *report);
/* Once nothing is left of a tenant's server and runs. */
void places_forget(struct tenant *tenant);
/* Grants what has come free, and sends the standings that are owed. */
void places_grant(void);
