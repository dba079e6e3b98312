/* A few threads that divide one large piece of work among them. */
#pragma once

#include <stddef.h>

#define LIMIT_PARALLEL 4
#define LIMIT_THREADS (2 * LIMIT_PARALLEL) /* for work that mostly waits for the disk */

/* One for each processor, up to LIMIT_PARALLEL. */
size_t parallel_width(void);
/* Calls `work` for each of `count` members, which lie `size` bytes apart, and waits for all. The first is the calling
 * thread's, as is in turn any that cannot have a thread. */
void parallel_run(void *(*work)(void *member), void *members, size_t size, size_t count);
