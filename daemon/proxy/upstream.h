/* The proxy that the caller's own traffic goes through, as its environment describes it. Pure. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"
#include "protocol/policy/host_rule.h"

/* "[http://][user[:password]@]host[:port][/]". Appends a Proxy-Authorization line if the URL has a user. An error never
 * quotes the URL, which may hold a password. */
int upstream_parse(const char *url, struct endpoint *ret, struct buffer *headers, struct error *err);
/* The URL of the proxy that `env` (NAME=VALUE) wants for `target`, borrowed; NULL for a direct connection. */
const char *upstream_choose(const struct strv *env, const struct endpoint *target, bool is_tunnel);
