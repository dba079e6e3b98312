#include "backends/layers/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

#include "protocol/base/cleanup.h"

size_t parallel_width(void)
{
    cpu_set_t processors;
    return sched_getaffinity(0, sizeof(processors), &processors) < 0
               ? LIMIT_PARALLEL
               : MIN((size_t)CPU_COUNT(&processors), LIMIT_PARALLEL);
}

void parallel_run(void *(*work)(void *member), void *members, size_t size, size_t count)
{
    pthread_t threads[LIMIT_PARALLEL];
    bool has_thread[LIMIT_PARALLEL] = {false};
    for (size_t i = 1; i < count; i++)
        has_thread[i] = pthread_create(&threads[i], NULL, work, (char *)members + i * size) == 0;
    for (size_t i = 0; i < count; i++) {
        if (has_thread[i])
            pthread_join(threads[i], NULL);
        else
            work((char *)members + i * size);
    }
}
