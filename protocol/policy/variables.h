/* What is known about environment variables: which ones tools need, and which ones hold secrets. */
#pragma once

#include "protocol/policy/policy.h"

/* Whether the preset lets a variable of this name through, unless its value has a credential in it. */
bool variable_is_standard(enum policy_preset preset, const char *name);
/* environment.c: whether a variable of the client's reaches the command. */
bool variable_passes(const struct policy *policy, const char *name, const char *value);
/* Whether a pattern of `env.allow` matches `name`. With '*' as the only wildcard, a pattern that matches another's text
 * matches all that the other does. */
bool variable_patterns_match(const struct strv *patterns, const char *name);
/* http_proxy and its kin, in either case. */
bool variable_is_proxy_setting(const char *name);
/* Whether the name suggests a token, a password, a key or an agent's socket. */
bool variable_name_is_secret(const char *name);
/* Whether the text holds a URL with a user or a password in it. */
bool text_holds_url_credentials(const char *text);
