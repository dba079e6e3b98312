/* The argument of --policy. */
#pragma once

#include "protocol/json.h"

/* A preset's name, or a JSON file in UTF-8 or UTF-16, as a policy object. The daemon judges its keys. */
int policy_file_load(const char *argument, struct json_object **ret, struct error *err);
/* Sets `section`.`key`. */
int policy_file_amend(struct json_object *policy, const char *section, const char *key, const char *value,
                      struct error *err);
