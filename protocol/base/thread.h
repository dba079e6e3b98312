/* Threads that nobody waits for. */
#pragma once

#include <stddef.h>

/* Returns a negative errno if there is no room for it. */
int thread_start_detached(void *(*function)(void *), void *argument, size_t stack_bytes);
