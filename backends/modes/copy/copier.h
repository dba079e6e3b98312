/* What the threads of one tree_copy() share. tree_copy.c hands out the work; entry_copy.c does it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "backends/modes/copy/tree_copy.h"

/* A directory whose entries are being copied. It gets its own mode and times when the last user lets go. */
struct directory {
    atomic_int users;
    int from_fd;
    int to_fd;
    char *path; /* "" or ending in '/' */
    struct stat status;
};

struct copier {
    const struct tree_copy_options *options;
    int from_root;
    int to_root;
    atomic_bool stop;
    atomic_int_least64_t entries;

    pthread_mutex_t lock; /* for the rest, and for options->skipped */
    pthread_cond_t work_arrived;
    pthread_cond_t work_ended;
    struct task *tasks; /* a stack, so that few directories are open at a time */
    size_t unfinished;
    void *links; /* a tsearch() tree of the files with several names */
    int result;
    struct error error;
};

/* Returns 1 for a directory, which is left to the caller; otherwise 0. */
int entry_copy(struct copier *copier, const struct directory *directory, const char *name, struct error *err);
/* For an entry that cannot be opened: 0 if it has vanished or may not be read, otherwise the error. */
int entry_give_up(struct copier *copier, const char *path, int code, struct error *err);
int entry_set_attributes(int fd, const struct stat *original);
void entry_links_free(struct copier *copier);
