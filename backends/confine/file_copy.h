/* The files that stand in for the host's where a view's entry has `content`. The text is only written, never parsed.
 * Runs as the caller. Errors are negative errno. */
#pragma once

#include "protocol/wire/view.h"

/* In the workspace's home, for backends that have no layer there. */
#define FILE_COPIES_DIRECTORY ".sandboxd-copies"

/* Whether `entry` has a copy that lies among what the home borrows, where a command may write. */
bool file_copy_is_writable(const struct view *view, const struct view_entry *entry);
/* Makes the new file `name`. */
int file_copy_write(const struct view_entry *entry, int dir_fd, const char *name);
/* Gives the path of the entry's file in FILE_COPIES_DIRECTORY of `directory`, and makes it if it is missing. Its name
 * follows from the text, so what a command writes to it lasts until the host's file changes. */
int file_copy_keep(const struct view_entry *entry, const char *directory, char **ret_path);
/* A number that stands for the text, for names. Start with a `seed` of 0. */
uint64_t name_hash(uint64_t seed, const char *text);
