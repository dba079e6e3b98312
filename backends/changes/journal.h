/* The journal that makes an apply or an undo all or nothing. Runs as the caller. */
#pragma once

#include <stdbool.h>

/* Whether the apply called `name` went through, as opposed to having been, or waiting to be, rolled back. */
bool journal_succeeded(int durable_fd, const char *name);
