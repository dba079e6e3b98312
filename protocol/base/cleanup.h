/* Scope cleanup and the few macros that every layer uses. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Unlike those of <sys/param.h>, these evaluate each argument once. */
#undef MIN
#undef MAX
#define MIN(a, b) PICK_(a, <, b, __COUNTER__)
#define MAX(a, b) PICK_(a, >, b, __COUNTER__)
#define PICK_(a, comparison, b, unique) PICK_NAMED_(a, comparison, b, unique)
#define PICK_NAMED_(a, comparison, b, unique) \
    ({ \
        __typeof__((a) + (b)) left_##unique = (a); \
        __typeof__((a) + (b)) right_##unique = (b); \
        left_##unique comparison right_##unique ? left_##unique : right_##unique; \
    })

#define PRINTF_LIKE(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
#define CLEANUP(function) __attribute__((cleanup(function)))

/* Moves ownership out of a variable that has a cleanup attribute. */
#define TAKE_PTR(variable) \
    ({ \
        __auto_type taken_ = (variable); \
        (variable) = NULL; \
        taken_; \
    })

#define TAKE_FD(variable) \
    ({ \
        int taken_fd_ = (variable); \
        (variable) = -1; \
        taken_fd_; \
    })

/* The result of a system call, with a negative errno in place of -1. */
#define or_errno(call) \
    ({ \
        __auto_type result_ = (call); \
        result_ < 0 ? -errno : result_; \
    })

/* Closes *fd if it is open and marks it closed. Keeps errno. */
static inline void fd_close(int *fd)
{
    if (*fd < 0)
        return;
    int saved = errno;
    close(*fd);
    errno = saved;
    *fd = -1;
}

static inline void pointer_free(void *pointer)
{
    free(*(void **)pointer);
}

static inline void dir_close(DIR **dir)
{
    if (*dir)
        closedir(*dir);
    *dir = NULL;
}

static inline void mutex_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Locks the mutex until the end of the scope. */
#define HOLD(mutex) CLEANUP(mutex_unlock) pthread_mutex_t *held_ = (pthread_mutex_lock(mutex), (mutex))

#define cleanup_fd CLEANUP(fd_close)
#define cleanup_free CLEANUP(pointer_free)
#define cleanup_dir CLEANUP(dir_close)
