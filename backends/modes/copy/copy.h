/* Mode copy: a snapshot of the source, on any file system. */
#pragma once

#include "backends/modes/mode.h"

extern const struct stage_mode_ops copy_mode;
