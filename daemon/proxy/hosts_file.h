/* The names that /etc/hosts gives to IPv4 addresses. A program inside finds them there too, and so never asks the
 * sandbox's resolver for them. Reading them tells no name server anything. Safe from several threads at once. */
#pragma once

#include "daemon/proxy/address.h"

#define LIMIT_NAMES_OF_ADDRESS 64

void hosts_file_names_of(const union address *address, struct strv *out);
/* The first address of `name`, with its port. False if the file has none. */
bool hosts_file_address_of(const struct endpoint *name, union address *ret);
