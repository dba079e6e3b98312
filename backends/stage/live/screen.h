/* A watcher learns of a new directory only from its being made, and the overlay lets nobody make what the host has
 * already. So such a directory is hidden for a moment, and then carried in with all that it holds. Runs as the caller.
 */
#pragma once

#include "backends/stage/live/keeper_parts.h"

/* Hides those of the host's new `directories` that a watcher should hear of and that are worth carrying: small, and not
 * ignored by git. The overlay must forget its names afterwards. */
void screen_new_directories(struct showing *showing, const struct strv *directories, struct strv *out_hidden);
/* Hides a directory if it is small enough to be carried. */
bool screen_directory(struct showing *showing, const char *path);
/* After screen_new_directories(): uncovers those that a process had found and holds already. */
void screen_lift_held(struct showing *showing, const struct strv *hidden);
