#include "protocol/base/thread.h"

#include <pthread.h>

int thread_start_detached(void *(*function)(void *), void *argument, size_t stack_bytes)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_t thread;
    int r = pthread_create(&thread, &attributes, function, argument);
    pthread_attr_destroy(&attributes);
    return -r;
}
