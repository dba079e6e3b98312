/* Evidence for what no file in /proc shows: the confined process tries each thing, in a form that would change nothing
 * and reach nobody, and notes whether it was refused. */
#pragma once

#include "backends/confine/sandbox.h"

void attempts_record(struct sandbox *sandbox, int abi);
