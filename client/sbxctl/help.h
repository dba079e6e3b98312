/* What --help prints. */
#pragma once

#include "client/sbxctl/options.h"

/* With no verb, the list of verbs. */
void help_print(const struct verb *verb, const struct option_spec *specs, size_t count);
