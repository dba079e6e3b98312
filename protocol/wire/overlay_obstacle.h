/* The sentence in which a worker tells its server why a source cannot have an overlay. One that begins as below is only
 * a drawback: mode `auto` avoids the overlay, and a request that names it still gets it. */
#pragma once

#include "protocol/base/text.h"

#define OVERLAY_DRAWBACK "not all of the source can be written through an overlay: "

static inline bool overlay_obstacle_is_firm(const char *obstacle)
{
    return obstacle && !string_starts_with(obstacle, OVERLAY_DRAWBACK);
}
