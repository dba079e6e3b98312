/* A workspace's live processes, as people read them. */
#pragma once

#include "protocol/json.h"

/* How many a result with `processes` and `processes_omitted` stands for. */
int64_t processes_count(struct json_object *result);
/* On stdout: a table of at most `limit` of them, and a line that counts the rest. */
void processes_print(struct json_object *result, size_t limit);
