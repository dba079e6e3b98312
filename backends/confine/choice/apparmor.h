/* AppArmor's restriction of user namespaces, which Ubuntu has had on since 24.04. Runs in the launcher, as the daemon.
 */
#pragma once

#include "protocol/base/error.h"

/* Sets the hint to one line of shell that gives this very launcher a profile, and stops the daemon so that the next
 * one has it. */
void apparmor_advise(struct error *finding);
