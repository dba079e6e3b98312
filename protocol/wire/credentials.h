/* Comparing, copying and sending a caller's credentials. */
#pragma once

#include "backends/sys/socket.h"
#include "protocol/base/record.h"

bool credentials_equal(const struct credentials *a, const struct credentials *b);
struct credentials credentials_copy(const struct credentials *credentials);
void credentials_encode(const struct credentials *credentials, struct buffer *out);
void credentials_decode(struct record *record, struct credentials *out);
void credentials_free(struct credentials *credentials);
