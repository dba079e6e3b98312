/* Whether a connection may be served, from what the kernel says of its peer. Not a byte of it is read. */
#pragma once

#include "protocol/wire/gate_messages.h"

/* Under root's daemon this also issues the voucher for the peer's credentials. */
enum admittance admittance_of(int fd);
