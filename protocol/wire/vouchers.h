/* Which credentials root's launcher may assume. Its requests come from a server that is not trusted, and name groups.
 * So for each set that the kernel has reported of a client, the gate leaves an empty file in STATE/vouchers, named by
 * the uid and a hash of the set. The files outlast the daemon, whose recovery acts for clients that are long gone. */
#pragma once

#include "protocol/wire/credentials.h"

#define VOUCHER_DIRECTORY "vouchers"

/* Makes sure that there is one, durably. */
int voucher_issue(const char *state_dir, const struct credentials *credentials, struct error *err);
bool voucher_exists(const char *state_dir, const struct credentials *credentials);
