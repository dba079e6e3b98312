/* A store in memory: a tmpfs in a mount namespace of its own, which lives as long as a descriptor of it. An init
 * enters that namespace before it makes its own, and so finds the tmpfs at memory_store_path(). */
#pragma once

#include "protocol/wire/credentials.h"
#include "protocol/wire/message.h"

/* Changes the calling process for good. Adds the root directory and then the namespace to `out`. */
int memory_store_create(const char *state_dir, const struct credentials *owner, int64_t bytes, struct fd_list *out,
                        struct error *err);
int memory_store_enter(int namespace_fd, struct error *err);
char *memory_store_path(const char *state_dir);
