/* The variables that send a command's tools to the allow-list proxy. */
#pragma once

#include <stdint.h>

#include "protocol/base/strv.h"

/* On a sandbox's private loopback. Above the ports that the kernel hands out, and fixed, so that all sandboxes of a
 * session agree on it. */
#define PROXY_PORT 61080

/* Points the proxy variables of `env` at 127.0.0.1:`port`. Loopback is not exempt: the proxy tells the
 * sandbox's own servers from the host's. */
void proxy_env_set(struct strv *env, uint16_t port);
