#include "backends/layers/fs/parallel.h"

#include <assert.h>
#include <pthread.h>
#include <stdbool.h>

#include "backends/sys/process.h"
#include "protocol/base/cleanup.h"

size_t parallel_width(void)
{
    return MIN(processor_count(), LIMIT_PARALLEL);
}

void parallel_run(void *(*work)(void *member), void *members, size_t size, size_t count)
{
    assert(count <= LIMIT_THREADS);
    pthread_t threads[LIMIT_THREADS];
    bool has_thread[LIMIT_THREADS] = {false};
    for (size_t i = 1; i < count; i++)
        has_thread[i] = pthread_create(&threads[i], NULL, work, (char *)members + i * size) == 0;
    for (size_t i = 0; i < count; i++) {
        if (has_thread[i])
            pthread_join(threads[i], NULL);
        else
            work((char *)members + i * size);
    }
}
