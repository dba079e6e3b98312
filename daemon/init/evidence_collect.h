/* Reads back, in the command's own process and just before exec, what confines it. */
#pragma once

#include "backends/confine/sandbox.h"

/* Adds to sandbox->ready.evidence. */
void evidence_collect(struct sandbox *sandbox);
