/* The overlay layer that conceals, in a home directory, what a view does not borrow, and has the copies of its
 * settings. Runs as the caller, with no capability. Errors are negative errno. */
#pragma once

#include "protocol/wire/view.h"

/* Makes the empty directory `layer_fd` a layer. This adds a file beside it. */
int home_masks_begin(int layer_fd);
/* Only ever conceals more, so it can be repeated with later views while the overlay is mounted. The directories
 * that an earlier view has borrowed stay. */
int home_masks_render(int layer_fd, int home_fd, const struct view *view);
