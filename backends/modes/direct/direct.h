/* Mode direct: commands write the source itself, and a walk before and after each run tells what changed. */
#pragma once

#include "backends/modes/mode.h"

extern const struct stage_mode_ops direct_mode;
