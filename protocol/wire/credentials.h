/* Comparing, copying and sending a caller's credentials. */
#pragma once

#include "backends/sys/socket.h"
#include "protocol/base/pass.h"

bool credentials_equal(const struct credentials *a, const struct credentials *b);
struct credentials credentials_copy(const struct credentials *credentials);
/* The database stores this encoding, and vouchers are named by it. */
void pass_credentials(struct pass pass, struct credentials *credentials);
void credentials_encode(const struct credentials *credentials, struct buffer *out);
void credentials_free(struct credentials *credentials);
