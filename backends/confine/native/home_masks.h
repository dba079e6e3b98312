/* The overlay layer that conceals parts of a home directory. Paths are relative to the home and free of links; each
 * function returns a negative errno on failure. */
#pragma once

#include "protocol/base/strv.h"

/* Conceals the credential stores at the top of any home, so that one which appears later is hidden too. */
int home_masks_add_stores(int layer_fd);

/* Makes a layer for the functions below in the empty directory `parent_fd`, and returns it. */
int home_masks_new(int parent_fd);
int home_masks_add(int layer_fd, int home_fd, const char *path);
/* Notes that the entry `name`, although it is no dot-entry, is to stay visible. */
int home_masks_spare(int layer_fd, const char *name);
/* Conceals each of the home's entries that is neither a dot-entry nor spared. */
int home_masks_add_entries(int layer_fd, const struct strv *names);
/* While the overlay is mounted: conceals the entries and credential stores that the home has gained. */
int home_masks_update(int layer_fd, int home_fd);

/* Whether a home with these entries can hold `path`. */
bool home_masks_may_exist(const struct strv *names, const char *path);
