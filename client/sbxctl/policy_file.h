/* The argument of --policy. */
#pragma once

#include "client/sbxctl/cli.h"

/* A preset's name, or a JSON file in UTF-8 or UTF-16, as a policy object. The daemon judges its keys. */
struct json_object *policy_file_load(struct cli *cli, const char *argument);
