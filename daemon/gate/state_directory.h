/* The state directory, down to where each user's part of it begins. */
#pragma once

#include "protocol/wire/message.h"

/* Makes what is missing of `path` and returns a handle of it, with its canonical name. */
int directory_open_or_make(const char *path, mode_t mode, char **ret_canonical, struct error *err);

/* Prepares and locks it, and sets gate.state_dir and gate.state_fd. ERROR_BUSY when another daemon has it. */
int state_directory_open(const char *path, struct error *err);
/* Adds a tenant for each user who has a database there. */
int state_directory_find_users(struct error *err);
/* Makes and opens the directories of enum user_directory. */
int state_directory_open_user(uid_t uid, struct fd_list *out, struct error *err);
