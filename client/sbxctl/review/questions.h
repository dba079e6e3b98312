/* The dialogue of `sbxctl apply --patch`: a question on stdout for each hunk, and a line of stdin for each answer. It
 * changes nothing. */
#pragma once

#include "client/sbxctl/cli.h"

/* Takes ownership of `selection`, the params that say what is on offer. Gives new params for workspace.apply with what
 * was chosen, or NULL if nothing was. */
struct json_object *questions_ask(struct cli *cli, struct json_object *selection, bool offers_sensitive,
                                  bool offers_conflicts);
